package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/agent/config"
	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/monitor"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/model"
	"caravan/systemd"
)

func uninstall(ctx context.Context, c *verb.Call) error {
	if c.Duration("deadline") <= 0 {
		return c.Misusef("-deadline must be above zero")
	}
	if c.Bool("delete-data") && !c.Bool("purge") {
		return c.Misusef("-delete-data needs -purge")
	}
	unit, err := inspect(ctx, c)
	if err != nil {
		return err
	}
	cfg := config.Default()
	if exists(config.DefaultPath) {
		cfg, err = config.Load(config.DefaultPath)
		if err != nil {
			return fmt.Errorf("%w\n  Mend %s first: it says where the node's data is", err, config.DefaultPath)
		}
	}
	var steps plan
	if unit.Enabled || unit.Ready || unit.Processes || exists(localUnit) {
		steps, err = leaveSteps(ctx, c, cfg, unit)
		if err != nil {
			return err
		}
		steps = append(steps, dismantleSteps(cfg)...)
	}
	steps = append(steps, andRestartResolved(removal(resolvedDropIn))...)
	if c.Bool("purge") {
		if err := checkPurge(c, cfg, unit.Ready && !c.Bool("force") && !c.Bool("leave-data")); err != nil {
			return err
		}
		steps = append(steps, purgeSteps(cfg)...)
	}
	if len(steps) == 0 {
		c.Out.Printf("Caravan is not installed as a service here.\n")
		return nil
	}
	if c.Bool("purge") && !c.Bool("dry-run") {
		if err := c.Confirm(ctx, fmt.Sprintf("Delete %s, with every alloc's files, and the cluster key?", cfg.DataDir)); err != nil {
			return err
		}
	}
	if err := steps.carryOut(ctx, c); err != nil || c.Bool("dry-run") {
		return err
	}
	c.Out.Printf("\nThe service is gone.\n")
	if !c.Bool("purge") {
		c.Out.Printf("%s and %s are kept: `agent install` brings this node back, and `agent uninstall -purge` deletes them.\n",
			cfg.DataDir, config.DefaultPath)
	}
	if c.Bool("force") {
		c.Out.Printf("If it had peers, run this on one of them:  agent node forget %s\n", cfg.Name)
	}
	return nil
}

// leaveSteps empties the node and takes it off the roster, so that the others need not wonder where it went.
func leaveSteps(ctx context.Context, c *verb.Call, cfg *config.Config, unit systemd.State) (plan, error) {
	if c.Bool("force") {
		return nil, nil
	}
	if !unit.Ready {
		return nil, errors.New("the agent does not run, so it can neither move its work nor leave the cluster\n" +
			"  Start it first:       sudo systemctl start caravan\n" +
			"  Or kill its tasks:    sudo agent uninstall -force")
	}
	read, err := connect(c, cfg)
	if err != nil {
		return nil, err
	}
	status, err := read.Get(ctx)
	if err != nil {
		return nil, err
	}
	id, allocs, deadline := string(status.Node.ID), screen.Count(status.Node.Allocs, "alloc"), c.Duration("deadline")
	what := fmt.Sprintf("Drain this node's %s, for up to %s", allocs, deadline)
	hasTakers := slices.ContainsFunc(status.Peers, takesWork)
	if err := checkStranded(ctx, c, id, hasTakers); err != nil {
		return nil, err
	}
	if !hasTakers && !c.IsSet("deadline") {
		what, deadline = fmt.Sprintf("Stop this node's %s, which no other node can take", allocs), -1
	}
	return plan{
		{what: what, do: func(ctx context.Context) error {
			if err := drain(ctx, c, id, deadline); err != nil {
				return err
			}
			return cmp.Or(checkStranded(ctx, c, id, false), checkPurge(c, cfg, false)) // a move may have failed
		}},
		{what: "Leave the cluster", do: func(ctx context.Context) error {
			_, err := client.Put[struct{}](ctx, c.API, wire.Path(wire.ForgetPath, id), struct{}{})
			return err
		}},
	}, nil
}

func takesWork(n wire.Node) bool {
	return n.Liveness != wire.Unreachable && n.Eligible && n.Phase != model.ShuttingDown
}

// drain reports on the node's allocs until none is live.
func drain(ctx context.Context, c *verb.Call, id string, deadline time.Duration) error {
	tracker, err := monitor.TrackFrom(ctx, c, c.API.AllocsOf(client.OfNode, id))
	if err != nil {
		return err
	}
	options := &nomad.DrainOptions{DrainSpec: &nomad.DrainSpec{Deadline: deadline}, Meta: map[string]string{"message": "agent uninstall"}}
	if _, err := c.API.Nodes().UpdateDrainOpts(id, options, client.Write(ctx)); err != nil {
		return err
	}
	return monitor.Drained(ctx, c, id, tracker)
}
