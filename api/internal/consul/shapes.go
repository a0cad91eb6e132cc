package consul

import (
	"maps"
	"net/netip"
	"strconv"
	"strings"

	"caravan/catalog"
	"caravan/internal/redact"
	"caravan/model"
)

// The types here have Consul's JSON. None embeds another, because a filter names fields as Go sees them.
// Anyone who can reach the port reads them, so secrets in the URLs of meta are masked, as for a read-only token.

type node struct {
	ID                        model.NodeID
	Node, Address, Datacenter string
	TaggedAddresses, Meta     map[string]string
	CreateIndex, ModifyIndex  model.Index

	state *model.NodeState
}

func newNode(n *model.NodeState) *node {
	address, tagged := catalog.ConsulAddresses(n.Node)
	return &node{
		ID: n.ID, Node: n.Name, Address: address, Datacenter: n.Datacenter, TaggedAddresses: tagged, Meta: shownMeta(n.EffectiveMeta()),
		CreateIndex: n.CreateIndex, ModifyIndex: max(n.ModifyIndex, n.Control.ModifyIndex), state: n,
	}
}

// shownMeta is never nil.
func shownMeta(meta map[string]string) map[string]string {
	shown := make(map[string]string, len(meta))
	maps.Copy(shown, redact.Copy(meta))
	return shown
}

// hasMeta takes pairs of the form KEY:VALUE.
func (n *node) hasMeta(pairs []string) bool {
	for _, pair := range pairs {
		key, wanted, _ := strings.Cut(pair, ":")
		if value, ok := n.Meta[key]; !ok || value != wanted {
			return false
		}
	}
	return true
}

func (n *node) reachable() bool { return n.state.Liveness != model.Unreachable }

type check struct {
	Node, CheckID, Name, Status, Notes, Output string
	ServiceID, ServiceName                     string
	ServiceTags                                []string
	Type                                       string
	Definition                                 struct{}
	CreateIndex, ModifyIndex                   model.Index
}

// check returns the one that Consul gives every node. Fabio knows it by its ID.
func (n *node) check() check {
	c := check{
		Node: n.Node, CheckID: "serfHealth", Name: "Serf Health Status", Status: catalog.ConsulPassing, Output: "Agent alive and reachable",
		ServiceTags: []string{}, CreateIndex: n.CreateIndex, ModifyIndex: n.ModifyIndex,
	}
	if !n.reachable() {
		c.Status, c.Output = catalog.ConsulCritical, "The node cannot be reached"
	}
	return c
}

// checks have no output. That is whatever a task answered or a script printed, which is not for callers without a token.
func (i instance) checks() []check {
	checks := make([]check, len(i.Checks))
	for place, result := range i.Checks {
		id := "service:" + i.ID
		if len(i.Checks) > 1 {
			id += ":" + strconv.Itoa(place+1)
		}
		checks[place] = check{
			Node: i.node.Node, CheckID: id, Name: result.Name, Status: catalog.ConsulStatus(result),
			ServiceID: i.ID, ServiceName: i.Name, ServiceTags: i.tags(),
			CreateIndex: i.Alloc.Report.CreateIndex, ModifyIndex: i.Alloc.Report.ModifyIndex,
		}
	}
	return checks
}

func (i instance) tags() []string { return append([]string{}, i.Tags...) }

type (
	serviceAddress struct {
		Address string
		Port    int
	}
	weights struct{ Passing, Warning int }
	// proxy is what Consul shows for a service that is no part of its mesh.
	proxy struct{ MeshGateway, Expose struct{} }
)

type service struct {
	ID, Service              string
	Kind                     string `json:",omitempty"`
	Tags                     []string
	Address                  string
	TaggedAddresses          map[string]serviceAddress `json:",omitempty"`
	Meta                     map[string]string
	Port                     int
	Weights                  weights
	EnableTagOverride        bool
	Proxy                    proxy
	Connect                  struct{}
	CreateIndex, ModifyIndex model.Index
}

func (i instance) service() service {
	s := service{
		ID: i.ID, Service: i.Name, Tags: i.tags(), Address: i.Address, Meta: shownMeta(i.Meta), Port: i.Port, Weights: weights{1, 1},
		CreateIndex: i.Alloc.Report.CreateIndex, ModifyIndex: i.Alloc.Report.ModifyIndex,
	}
	if ip, err := netip.ParseAddr(i.Address); err == nil {
		family, address := catalog.ConsulFamily(ip), serviceAddress{i.Address, i.Port}
		s.TaggedAddresses = map[string]serviceAddress{"lan" + family: address, "wan" + family: address}
	}
	// Nomad sets this on all that it registers, and Prometheus' relabelling rules use it to pick those services.
	s.Meta["external-source"] = "nomad"
	return s
}

func serviceID(s service) string { return s.ID }

// catalogEntry is a service and its node in one.
type catalogEntry struct {
	ID                                  model.NodeID
	Node, Address, Datacenter           string
	TaggedAddresses, NodeMeta           map[string]string
	ServiceKind, ServiceID, ServiceName string
	ServiceTags                         []string
	ServiceAddress                      string
	ServiceTaggedAddresses              map[string]serviceAddress `json:",omitempty"`
	ServiceWeights                      weights
	ServiceMeta                         map[string]string
	ServicePort                         int
	ServiceEnableTagOverride            bool
	ServiceProxy                        proxy
	ServiceConnect                      struct{}
	CreateIndex, ModifyIndex            model.Index
}

func (i instance) catalogEntry() catalogEntry {
	n, s := i.node, i.service()
	return catalogEntry{
		ID: n.ID, Node: n.Node, Address: n.Address, Datacenter: n.Datacenter, TaggedAddresses: n.TaggedAddresses, NodeMeta: n.Meta,
		ServiceID: s.ID, ServiceName: s.Service, ServiceTags: s.Tags, ServiceAddress: s.Address, ServiceTaggedAddresses: s.TaggedAddresses,
		ServiceWeights: s.Weights, ServiceMeta: s.Meta, ServicePort: s.Port, CreateIndex: s.CreateIndex, ModifyIndex: s.ModifyIndex,
	}
}

type healthEntry struct {
	Node    *node
	Service service
	Checks  []check
}

func (i instance) healthEntry() healthEntry {
	return healthEntry{i.node, i.service(), append([]check{i.node.check()}, i.checks()...)}
}
