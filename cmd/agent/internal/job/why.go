package job

import (
	"context"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
)

func whyCommand() *cli.Command {
	return verb.Verb{
		Name: "why", Args: "JOB", Summary: "Say why a job's allocs wait, moved or ended",
		Examples: []string{"job why web"},
		Flags:    verb.Reads(),
		Run: onJob(func(ctx context.Context, c *verb.Call, job *nomad.Job) error {
			why, err := client.At[*wire.Why](c.API, wire.Path(wire.WhyPath, *job.ID)).Get(ctx)
			if err != nil {
				return err
			}
			return c.Show(why, func() { printWhy(ctx, c, why) })
		}),
	}.Command()
}

func printWhy(ctx context.Context, c *verb.Call, why *wire.Why) {
	c.Out.Printf("%s\n", why.Summary)
	view.Problems(ctx, c, why.Problems)
	for _, u := range why.Unplaced {
		c.Out.Printf("\nGroup %q: %s\n", u.Group, screen.Yellow.Paint(screen.Count(u.Count, "alloc")+" not placed"))
		if u.Held != "" {
			c.Out.Printf("%s\n", u.Held)
		}
		refusals := c.Out.Table()
		for _, r := range u.Refusals {
			refusals.Row(r.Node, r.Reason, r.Detail)
		}
		refusals.Print()
	}
	view.PassedOver(c.Out, why.PassedOver)

	allocs := why.Allocs
	if !c.Bool("verbose") {
		allocs = allocs[:min(len(allocs), briefRows)]
	}
	table := c.Out.Table("ID", "Name", "Node", "Status", "Why")
	for _, a := range allocs {
		table.Row(c.ID(string(a.ID)), a.Name, a.Node, screen.State(a.Status), a.Sentence)
	}
	table.PrintUnder("Allocs")
	if more := why.AllocsTotal - len(allocs); more > 0 {
		c.Out.Printf("and %d earlier\n", more)
	}
}
