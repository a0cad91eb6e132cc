package job

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
)

func allocsCommand() *cli.Command {
	return verb.Verb{
		Name: "allocs", Args: "JOB", Summary: "List a job's allocs",
		Examples: []string{"job allocs web", "job allocs -t '{{range .}}{{println .ID}}{{end}}' web"},
		Flags:    verb.Reads(earlierJobsFlag("all")),
		Run: onJob(func(ctx context.Context, c *verb.Call, job *nomad.Job) error {
			allocs, err := allocsOf(ctx, c, job)
			if err != nil {
				return err
			}
			view.SortAllocs(allocs)
			return c.Show(allocs, func() { view.Allocs(c, allocs).PrintOr("No allocs") })
		}),
	}.Command()
}

// earlierJobsFlag returns a flag of Nomad's that scripts pass, and that has nothing to add here.
func earlierJobsFlag(name string) cli.Flag {
	return verb.Bool(name, "the same as without it: a purge leaves nothing of an earlier job of the same ID")
}

func allocsOf(ctx context.Context, c *verb.Call, job *nomad.Job) ([]*wire.AllocStub, error) {
	return c.API.AllocsOf(client.OfJob, *job.ID).Get(ctx)
}

func deploymentsCommand() *cli.Command {
	return verb.Verb{
		Name: "deployments", Args: "JOB", Summary: "List a job's deployments",
		Examples: []string{"job deployments -latest web"},
		Flags: verb.Reads(
			verb.Bool("latest", "show only the latest, in full"),
			earlierJobsFlag("all")),
		Run: onJob(func(ctx context.Context, c *verb.Call, job *nomad.Job) error {
			if c.Bool("latest") {
				latest, err := latestDeployment(ctx, c, job)
				if err != nil {
					return err
				}
				return c.Show(latest, func() { view.Deployment(c, latest) })
			}
			deployments, _, err := c.API.Jobs().Deployments(*job.ID, false, client.Query(ctx))
			if err != nil {
				return err
			}
			return c.Show(deployments, func() { view.Deployments(c, deployments) })
		}),
	}.Command()
}

func latestDeployment(ctx context.Context, c *verb.Call, job *nomad.Job) (*nomad.Deployment, error) {
	latest, err := client.Of(c.API.Jobs().LatestDeployment, *job.ID).Get(ctx)
	if err == nil && latest == nil {
		err = fmt.Errorf("job %q has no deployment", *job.ID)
	}
	return latest, err
}

// scalingEvent is an event together with its group.
type scalingEvent struct {
	Group string
	nomad.ScalingEvent
}

func scalingEventsCommand() *cli.Command {
	return verb.Verb{
		Name: "scaling-events", Args: "JOB", Summary: "List the latest changes of a job's counts",
		Examples: []string{"job scaling-events web"},
		Flags:    verb.Reads(),
		Run: onJob(func(ctx context.Context, c *verb.Call, job *nomad.Job) error {
			scale, err := client.Of(c.API.Jobs().ScaleStatus, *job.ID).Get(ctx)
			if err != nil {
				return err
			}
			events := []scalingEvent{}
			for name, group := range scale.TaskGroups {
				for _, event := range group.Events {
					events = append(events, scalingEvent{name, event})
				}
			}
			slices.SortFunc(events, func(a, b scalingEvent) int { return cmp.Compare(b.Time, a.Time) })
			return c.Show(events, func() { printScalingEvents(c, events) })
		}),
	}.Command()
}

func printScalingEvents(c *verb.Call, events []scalingEvent) {
	table := c.Out.Table("Date", "Group", "From", "To", "Error", "Message", "Evaluation", "Meta")
	for _, e := range events {
		meta, _ := json.Marshal(e.Meta) // it was decoded from JSON
		table.Row(screen.Date(view.Time(int64(e.Time))), e.Group, e.PreviousCount, screen.If(e.Count != nil, fmt.Sprint(value(e.Count))),
			screen.If(e.Error, "true"), e.Message,
			screen.If(c.Bool("verbose"), value(e.EvalID)), screen.If(c.Bool("verbose") && len(e.Meta) > 0, string(meta)))
	}
	table.PrintOr("No scaling events")
}
