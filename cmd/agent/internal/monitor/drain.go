package monitor

import (
	"context"
	"fmt"
	"slices"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/verb"
)

// Drained reports on a node's allocs until its drain is over and those that were told to stop have ended, since the
// user's next command may well be poweroff.
func Drained(ctx context.Context, c *verb.Call, nodeID string, tracker *Tracker) error {
	var node *nomad.Node
	allocs := c.API.AllocsOf(client.OfNode, nodeID)
	err := during(ctx, allocs, tracker.Changes, func() (err error) {
		node, err = client.Of(c.API.Nodes().Info, nodeID).Until(ctx, func(n *nomad.Node) bool { return n.DrainStrategy == nil })
		if err == nil {
			_, err = allocs.Until(ctx, func(all []*wire.AllocStub) bool { return !slices.ContainsFunc(all, client.Stopping) })
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case node.LastDrain == nil:
		return fmt.Errorf("node %q has never been drained", node.Name)
	case node.LastDrain.Status == nomad.DrainStatusCanceled:
		return fmt.Errorf("the drain of node %q was cancelled", node.Name)
	default:
		return nil
	}
}
