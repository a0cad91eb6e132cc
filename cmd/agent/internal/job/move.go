package job

import (
	"cmp"
	"context"
	"fmt"
	"math"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/monitor"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/model"
)

func moveCommand() *cli.Command {
	return verb.Verb{
		Name: "move", Args: "JOB", Summary: "Take a job's work to another node, with its data or without",
		Details: "Sticky disks and volumes are copied while the work runs. It then stops, the last changes follow, and it starts " +
			"on the new node.\nWith -without-data it starts afresh, as when its node is gone. The data that it leaves is not deleted.",
		Examples: []string{"job move -node n2 db", "job move -without-data -group main -index 1 db"},
		Flags: monitor.Flags(
			verb.String("node", "go to this `NODE`; to call a move off, name the one that has the data"),
			verb.Bool("without-data", "leave the data behind"),
			verb.String("group", "move only this group"),
			verb.Number("index", "move only the alloc with this index"),
			verb.Yes()),
		Run: onJob(move),
	}.Command()
}

func move(ctx context.Context, c *verb.Call, job *nomad.Job) error {
	request := wire.MoveRequest{Group: c.String("group"), WithoutData: c.Bool("without-data"), DryRun: true}
	if c.IsSet("index") {
		request.Index = new(int(min(c.Uint64("index"), math.MaxInt32)))
	}
	var target string
	if c.IsSet("node") {
		node, err := c.API.FindNode(ctx, c.String("node"))
		if err != nil {
			return err
		}
		request.NodeID, target = model.NodeID(node.ID), node.Name
	}
	path := wire.Path(wire.MovePath, *job.ID)
	plan, err := client.Put[wire.MoveResponse](ctx, c.API, path, request)
	if err != nil {
		return err
	}
	for _, step := range plan.Steps {
		c.Out.Printf("%s\n", describeStep(step, target, request.WithoutData))
	}
	if request.WithoutData {
		if err := c.Confirm(ctx, "Let it go on without its data?"); err != nil {
			return err
		}
	}
	before, err := c.API.AllocsOf(client.OfJob, *job.ID).Get(ctx)
	if err != nil {
		return err
	}
	request.DryRun = false
	if plan, err = client.Put[wire.MoveResponse](ctx, c.API, path, request); err != nil {
		return err
	}
	if plan.Cancelled > 0 {
		c.Out.Printf("The data that is on node %s stays there: its move is called off\n", target)
	}
	switch {
	case len(plan.Steps) == 0 || c.Bool("detach") && !value(job.Stop):
		return nil
	case value(job.Stop):
		c.Out.Printf("Job %q is stopped, so this waits for its next start: %s\n", *job.ID, c.API.JobCommand("start", *job.ID))
		return nil
	default:
		return monitor.Moved(ctx, c, *job.ID, plan.Steps, before)
	}
}

func describeStep(step wire.MoveStep, target string, withoutData bool) string {
	to := cmp.Or(screen.If(target != "", "node "+target), "another node")
	if !withoutData {
		return fmt.Sprintf("%s moves from node %s to %s with %s", step.Name, step.From, to, step.Data)
	}
	how := "empty"
	switch {
	case !step.OlderCopy.IsZero():
		how = "on the older copy that is there, last used " + screen.When(step.OlderCopy)
	case step.InPlace:
		how = "on whatever is there"
	}
	return fmt.Sprintf("%s leaves %s on node %s, where it is kept, and starts on %s, %s", step.Name, step.Data, step.From, to, how)
}
