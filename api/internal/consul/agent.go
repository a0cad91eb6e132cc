package consul

import (
	"net/netip"

	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/model"
	"caravan/store"
)

// member is a node as `consul members` reads it.
type member struct {
	Name   string
	Addr   netip.Addr
	Port   uint16
	Tags   map[string]string
	Status memberStatus
}

// memberStatus has the numbers of Consul's gossip.
type memberStatus int

const (
	alive  memberStatus = 1
	failed memberStatus = 4
)

func (n *node) member() member {
	gossip := n.state.GossipAddr
	m := member{Name: n.Node, Addr: gossip.Addr(), Port: gossip.Port(), Status: alive, Tags: map[string]string{
		"id": string(n.ID), "dc": n.Datacenter, "build": n.state.Version, "role": "consul", // which is to say a server
	}}
	if !n.reachable() {
		m.Status = failed
	}
	return m
}

func (a *API) ownNode() *node {
	return newNode(store.Get(a.store, func(v *store.View) *model.NodeState { return v.Node(a.self) }))
}

// agentSelf is where Prometheus and Fabio learn the datacenter. Consul's client needs each member to be an object.
func (a *API) agentSelf(c *call.Call) error {
	type config struct {
		Datacenter, NodeName string
		NodeID               model.NodeID
		Revision, Version    string
		Server               bool
	}
	self := a.ownNode()
	return c.Reply(struct {
		Config config
		Member member
		Meta   map[string]string
	}{
		config{Datacenter: self.Datacenter, NodeName: self.Node, NodeID: self.ID, Version: self.state.Version, Server: true},
		self.member(), self.Meta,
	})
}

func (a *API) agentMembers(c *call.Call) error {
	nodes, err := a.listNodes(c)
	if err != nil {
		return err
	}
	return replyFiltered(c, render.Each(nodes, (*node).member))
}

func (a *API) agentServices(c *call.Call) error {
	return replyOwn(a, c, listing.services, serviceID)
}

func (a *API) agentChecks(c *call.Call) error {
	return replyOwn(a, c, listing.serviceChecks, func(of check) string { return of.CheckID })
}

// replyOwn answers with things on this node, by their IDs.
func replyOwn[T any](a *API, c *call.Call, items func(listing) []T, id func(T) string) error {
	found, err := a.listOn(c, string(a.self))
	if err != nil {
		return err
	}
	byID, err := filteredByID(c, items(found), id)
	if err != nil {
		return err
	}
	return c.Reply(byID)
}

// leader names this node. There is none, but scripts wait for one before they go on.
func (a *API) leader(c *call.Call) error { return c.Reply(a.ownNode().state.PeerAddr) }

func (a *API) peers(c *call.Call) error {
	nodes, err := a.listNodes(c)
	if err != nil {
		return err
	}
	return call.ReplyList(c, nodes, func(n *node) netip.AddrPort { return n.state.PeerAddr })
}
