package api

import (
	"cmp"
	"net/http"
	"runtime"
	"slices"
	"strconv"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/call"
	"caravan/api/internal/overview"
	"caravan/api/internal/render"
	"caravan/model"
)

// agentHandlers answer what Nomad's clients ask of an agent and its servers.
type agentHandlers struct{ *backend }

func (h agentHandlers) nodesByName(c *call.Call) []*model.NodeState {
	nodes := call.Read(c, h.store, nodeTopics(), render.Nodes)
	slices.SortFunc(nodes, func(a, b *model.NodeState) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}

func (h agentHandlers) agentSelf(c *call.Call) error {
	self, roster := h.self(), overview.Roster(h.agent.Cluster().Standing())
	c.SetIndex(h.index())
	return c.Reply(nomad.AgentSelf{
		Config: map[string]any{
			"NodeName": self.Name, "Datacenter": self.Datacenter, "Region": model.Region,
			"Version": map[string]string{"Version": self.Version},
			"Server":  map[string]bool{"Enabled": true}, "Client": map[string]bool{"Enabled": true},
		},
		Member: *render.Member(self),
		Stats: map[string]map[string]string{
			"client": {"node_id": string(self.ID), "num_allocations": strconv.Itoa(self.Usage.Allocs)},
			"caravan": {
				"version": self.Version, "pressure": self.Health.Pressure.String(), "majority": strconv.FormatBool(roster.Majority),
				"roster_members": strconv.Itoa(roster.Members), "roster_reachable": strconv.Itoa(roster.Reachable),
			},
			"runtime": {
				"kernel.name": runtime.GOOS, "arch": runtime.GOARCH, "version": runtime.Version(),
				"cpu_count": strconv.Itoa(runtime.NumCPU()), "goroutines": strconv.Itoa(runtime.NumGoroutine()),
			},
		},
	})
}

func (h agentHandlers) agentMembers(c *call.Call) error {
	self := h.self()
	return c.Reply(nomad.ServerMembers{
		ServerName: self.Name, ServerRegion: model.Region, ServerDC: self.Datacenter,
		Members: render.Each(h.nodesByName(c), render.Member),
	})
}

// agentHealth fails the client half while the node refuses work. The server half needs no peer, so an answer proves it.
func (h agentHandlers) agentHealth(c *call.Call) error {
	ok := &nomad.AgentHealth{Ok: true, Message: "ok"}
	status, reply := http.StatusOK, nomad.AgentHealthResponse{Client: ok, Server: ok}
	if health := c.Caller.ShownNode(h.self()).Health; health.Pressure == model.Critical {
		reply.Client = &nomad.AgentHealth{Message: health.Reason()}
	}
	switch half := c.Text("type"); half {
	case "client":
		reply.Server = nil
	case "server":
		reply.Client = nil
	case "":
	default:
		return model.Invalid.Errorf("the parameter type must be client or server, not %q", half)
	}
	if reply.Client != nil && !reply.Client.Ok {
		status = http.StatusInternalServerError
	}
	return c.ReplyAs(status, reply)
}

// leader names this node: there is no leader, and whichever node is asked takes writes.
func (h agentHandlers) leader(c *call.Call) error {
	c.SetIndex(h.index())
	return c.Reply(h.self().PeerAddr)
}

func (h agentHandlers) peers(c *call.Call) error {
	return c.Reply(render.Each(h.nodesByName(c), func(n *model.NodeState) string { return n.PeerAddr.String() }))
}

func regions(c *call.Call) error {
	c.SetIndex(1)
	return c.Reply([]string{model.Region})
}
