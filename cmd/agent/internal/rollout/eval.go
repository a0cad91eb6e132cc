package rollout

import (
	"context"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/monitor"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
)

// EvalCommand returns "agent eval".
func EvalCommand() *cli.Command {
	return verb.Group("eval", "Look at evaluations, the receipts for changes to jobs",
		verb.Verb{
			Name: "list", Summary: "List the evaluations",
			Examples: []string{"eval list -job web"},
			Flags: verb.Lists(
				verb.String("job", "list only those of this job"),
				verb.String("status", "list only those with this status")),
			Run: listEvals,
		}.Command(),
		verb.Verb{
			Name: "status", Args: "EVALUATION", Summary: "Show an evaluation, and what it placed",
			Examples:  []string{"eval status 9b2e"},
			Flags:     verb.Reads(verb.Bool("monitor", "follow it as job run does, with the same exit codes")),
			Exclusive: [][]string{{"monitor", "json", "t"}},
			Run:       EvalStatus,
		}.Command())
}

func listEvals(ctx context.Context, c *verb.Call) error {
	evals, err := verb.List(ctx, c, func(q *nomad.QueryOptions) ([]*nomad.Evaluation, *nomad.QueryMeta, error) {
		for _, flag := range []string{"job", "status"} {
			if c.IsSet(flag) {
				q.Params[flag] = c.String(flag)
			}
		}
		return c.API.Evaluations().List(q)
	})
	if err != nil {
		return err
	}
	return c.Show(evals, func() { view.Evals(c, evals).PrintOr("No evaluations") })
}

// EvalStatus shows the evaluation that the first argument names.
func EvalStatus(ctx context.Context, c *verb.Call) error {
	e, err := c.API.FindEval(ctx, c.Arg(0))
	switch {
	case err != nil:
		return err
	case c.Bool("monitor"):
		return monitor.Eval(ctx, c, e.ID)
	case c.WantsData():
		return c.Data(e)
	}
	allocs, err := c.API.AllocsOf(client.OfEval, e.ID).Get(ctx)
	if err != nil {
		return err
	}
	c.Out.Table().
		Field("ID", c.ID(e.ID)).
		Field("Job", e.JobID).
		Field("Namespace", e.Namespace).
		Field("Triggered By", e.TriggeredBy).
		Field("Status", screen.State(e.Status)).
		Field("Description", e.StatusDescription).
		Field("Deployment", c.ID(e.DeploymentID)).
		Field("Created", screen.When(view.Time(e.CreateTime))).
		Print()
	view.Allocs(c, allocs).PrintUnder("Placed")
	if len(e.FailedTGAllocs) > 0 {
		c.Out.Heading("Not placed")
		view.Unplaced(c.Out, e.FailedTGAllocs)
	}
	return nil
}
