package node

import (
	"context"
	"fmt"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/monitor"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
)

func drainCommand() *cli.Command {
	return verb.Verb{
		Name: "drain", Args: "[NODE]", Summary: "Move a node's allocs elsewhere, and wait until they are gone",
		Examples: []string{"node drain -enable -deadline 10m n2", "node drain -disable -self"},
		Flags: monitor.Flags(
			verb.Bool("enable", "start a drain"),
			verb.Bool("disable", "end a drain, and make the node eligible again"),
			verb.Bool("monitor", "only follow a drain that is under way"),
			&cli.DurationFlag{Name: "deadline", Value: time.Hour, Usage: "stop what is left after this long (default 1h)"},
			verb.Bool("no-deadline", "wait for as long as it takes"),
			verb.Bool("force", "stop every alloc at once"),
			verb.Bool("ignore-system", "leave system jobs running"),
			verb.Bool("keep-ineligible", "with -disable, leave the node ineligible"),
			verb.String("m", "record this message with the drain"),
			verb.Strings("meta", "record a KEY=VALUE with the drain"),
			selfFlag(), verb.Yes()),
		Exclusive: [][]string{
			{"enable", "disable", "monitor"},
			{"deadline", "no-deadline", "force", "disable", "monitor"},
			{"ignore-system", "disable"}, {"keep-ineligible", "enable", "monitor"}, {"detach", "monitor"}, {"m", "monitor"}, {"meta", "monitor"},
		},
		Run: onNode(drain),
	}.Command()
}

func drain(ctx context.Context, c *verb.Call, node *nomad.NodeListStub) error {
	if c.Bool("monitor") {
		return follow(ctx, c, node, monitor.NewTracker(c))
	}
	options, err := drainOptions(c)
	if err != nil {
		return err
	}
	if c.Bool("enable") && c.Args().Present() && c.Arg(0) != node.ID && c.Arg(0) != node.Name {
		if err := c.Confirm(ctx, fmt.Sprintf("Drain node %q?", node.Name)); err != nil {
			return err
		}
	}
	tracker, err := monitor.TrackFrom(ctx, c, c.API.AllocsOf(client.OfNode, node.ID))
	if err != nil {
		return err
	}
	homes, err := c.API.Homes(node.ID).Get(ctx)
	if err != nil {
		return err
	}
	if _, err := c.API.Nodes().UpdateDrainOpts(node.ID, options, client.Write(ctx)); err != nil {
		return err
	}
	if c.Bool("disable") {
		c.Out.Printf("Node %q is not draining, and is %s\n", node.Name, eligibility(options.MarkEligible))
		return nil
	}
	c.Out.Printf("Node %q is draining\n", node.Name)
	if staying := view.Staying(homes); staying != nil {
		c.Out.Printf("This data stays on it:\n")
		for _, stay := range staying {
			c.Out.Printf("  %s\n", stay.String())
		}
	}
	if node.Status != nomad.NodeStatusReady {
		c.Err.Warn("it cannot be reached, and stops nothing until it hears of this; if it is gone for good, run `agent node forget " +
			screen.ShellWord(node.Name) + "`")
	}
	if c.Bool("detach") {
		return nil
	}
	return follow(ctx, c, node, tracker)
}

func drainOptions(c *verb.Call) (*nomad.DrainOptions, error) {
	meta, err := verb.Pairs(c.StringSlice("meta"))
	if err != nil {
		return nil, c.Misusef("-meta: %w", err)
	}
	if c.IsSet("m") {
		meta["message"] = c.String("m")
	}
	spec := &nomad.DrainSpec{Deadline: c.Duration("deadline"), IgnoreSystemJobs: c.Bool("ignore-system")}
	switch {
	case c.Bool("disable"):
		return &nomad.DrainOptions{MarkEligible: !c.Bool("keep-ineligible"), Meta: meta}, nil
	case !c.Bool("enable"):
		return nil, c.Misusef("give one of -enable, -disable and -monitor")
	case spec.Deadline <= 0:
		return nil, c.Misusef("-deadline must be above zero; for the extremes there are -force and -no-deadline")
	case c.Bool("force"):
		spec.Deadline = -1
	case c.Bool("no-deadline"):
		spec.Deadline = 0
	}
	return &nomad.DrainOptions{DrainSpec: spec, Meta: meta}, nil
}

func follow(ctx context.Context, c *verb.Call, node *nomad.NodeListStub, tracker *monitor.Tracker) error {
	if err := monitor.Drained(ctx, c, node.ID, tracker); err != nil {
		return err
	}
	c.Out.Printf("Node %q is drained. To give it work again: agent node eligibility -enable %s\n", node.Name, node.Name)
	homes, err := c.API.Homes(node.ID).Get(ctx)
	if len(homes) > 0 {
		c.Err.Warn("it still has data, and the work that needs it can run nowhere else; see `agent volume status -node " +
			screen.ShellWord(node.Name) + "`")
	}
	return err
}
