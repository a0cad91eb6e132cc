package install

import (
	"context"
	"net/netip"
	"path/filepath"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/agent/config"
	"caravan/api"
	"caravan/api/wire"
	"caravan/cluster"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
)

// admissionPatience is how long a new node is waited for to be put on the roster.
const admissionPatience = 15 * time.Second

// connect points the call at the installed agent, and returns the read of its status.
func connect(c *verb.Call, cfg *config.Config) (status client.Reader[*wire.Status], err error) {
	c.API, err = client.Local(filepath.Join(cfg.DataDir, api.SocketName))
	return c.API.Status(), err
}

// awaitAdmission waits until the node is on the roster and, unless it is alone there, has met a peer. A node that
// is still looking after a while has not failed.
func awaitAdmission(ctx context.Context, read client.Reader[*wire.Status]) error {
	patient, cancel := context.WithTimeout(ctx, admissionPatience)
	defer cancel()
	_, err := read.Until(patient, func(s *wire.Status) bool {
		return s.Node.OnRoster && s.Roster.Reachable >= min(s.Roster.Members, 2)
	})
	if patient.Err() != nil {
		return ctx.Err()
	}
	return err
}

// welcome says how the node stands and what to do next. A node that is entering service is also rid of the drain
// with which an uninstall left it.
func welcome(ctx context.Context, c *verb.Call, read client.Reader[*wire.Status], cfg *config.Config, entering bool) error {
	status, err := read.Get(ctx)
	if err != nil {
		return err
	}
	node := status.Node
	if entering && !node.Eligible {
		_, err := c.API.Nodes().UpdateDrainOpts(string(node.ID), &nomad.DrainOptions{MarkEligible: true}, client.Write(ctx))
		if err != nil {
			return err
		}
	}
	if !node.OnRoster {
		c.Err.Warn("The node runs, but no cluster has admitted it yet. It keeps trying; `agent status` says what is in the way.")
		return nil
	}
	c.Out.Printf("\nNode %s is ready, in a cluster of %s. See it with:  sudo agent status\n", node.Name, screen.Count(status.Roster.Members, "node"))
	if peer, err := netip.ParseAddrPort(node.Address); err == nil && !peer.Addr().IsLoopback() && cfg.Ports.Gossip != 0 {
		c.Out.Printf("\nTo add a machine, run this there:\n\n  sudo agent install -join %s\n\n"+
			"It asks for the cluster key, which this shows here:  sudo cat %s\n", joinAddress(peer.Addr(), cfg.Ports.Gossip), cfg.Cluster.KeyFile)
	}
	return nil
}

func joinAddress(ip netip.Addr, port uint16) string {
	if port == cluster.DefaultGossipPort {
		return ip.String()
	}
	return screen.ShellWord(netip.AddrPortFrom(ip, port).String())
}
