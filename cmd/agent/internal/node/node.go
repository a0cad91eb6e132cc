// Package node holds the commands of "agent node".
package node

import (
	"context"
	"fmt"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/verb"
)

// Command returns "agent node".
func Command() *cli.Command {
	return verb.ClusterGroup("node", "Look at nodes, drain them and forget them",
		statusCommand(), drainCommand(), eligibilityCommand(), metaCommand(), poolCommand(), forgetCommand())
}

func selfFlag() cli.Flag { return verb.Bool("self", "act on the agent's own node") }

// onNode adapts a command that takes either a node's name or -self.
func onNode(run func(context.Context, *verb.Call, *nomad.NodeListStub) error) func(context.Context, *verb.Call) error {
	return func(ctx context.Context, c *verb.Call) error {
		if c.Bool("self") == (c.Arg(0) != "") {
			return c.Misusef("give either a NODE or -self")
		}
		node, err := namedOrSelf(ctx, c, c.Arg(0))
		if err != nil {
			return err
		}
		return run(ctx, c, node)
	}
}

func namedOrSelf(ctx context.Context, c *verb.Call, name string) (*nomad.NodeListStub, error) {
	if name == "" {
		status, err := c.API.Status().Get(ctx)
		if err != nil {
			return nil, err
		}
		name = string(status.Node.ID)
	}
	return c.API.FindNode(ctx, name)
}

func eligibilityCommand() *cli.Command {
	return verb.Verb{
		Name: "eligibility", Args: "[NODE]", Summary: "Let a node take new allocs, or keep it from that",
		Examples: []string{"node eligibility -disable n2"},
		Flags: []cli.Flag{
			verb.Bool("enable", "let it take new allocs"),
			verb.Bool("disable", "give it no new allocs; those that it has go on"),
			selfFlag(),
		},
		Run: onNode(func(ctx context.Context, c *verb.Call, node *nomad.NodeListStub) error {
			if c.Bool("enable") == c.Bool("disable") {
				return c.Misusef("give either -enable or -disable")
			}
			if _, err := c.API.Nodes().ToggleEligibility(node.ID, c.Bool("enable"), client.Write(ctx)); err != nil {
				return err
			}
			c.Out.Printf("Node %q is %s\n", node.Name, eligibility(c.Bool("enable")))
			return nil
		}),
	}.Command()
}

func eligibility(eligible bool) string {
	if eligible {
		return nomad.NodeSchedulingEligible
	}
	return nomad.NodeSchedulingIneligible
}

func forgetCommand() *cli.Command {
	return verb.Verb{
		Name: "forget", Args: "NODE", Summary: "Vouch that an unreachable node runs nothing, which frees held work",
		Details: `Caravan cannot tell a dead node from a cut cable, so without a majority it holds back work that must not run
twice. If the node is in fact alive, that work runs twice until the two sides meet again.`,
		Examples: []string{"node forget n2"},
		Run: func(ctx context.Context, c *verb.Call) error {
			node, err := c.API.FindNode(ctx, c.Arg(0))
			if err != nil {
				return err
			}
			if _, err := client.Put[struct{}](ctx, c.API, wire.Path(wire.ForgetPath, node.ID), struct{}{}); err != nil {
				return fmt.Errorf("node %q is not forgotten: %w", node.Name, err)
			}
			c.Out.Printf("Node %q is forgotten\n", node.Name)
			return nil
		},
	}.Command()
}
