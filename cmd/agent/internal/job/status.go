package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
)

// briefRows is how many allocs or children a job's status lists without -verbose.
const briefRows = 50

func statusCommand() *cli.Command {
	return verb.Verb{
		Name: "status", Aliases: []string{"list"}, Args: "[JOB]", Summary: "List the jobs, or show one",
		Examples: []string{"job status", "job status -json web"},
		Flags: verb.Lists(
			verb.Bool("short", "show only the job's own fields"),
			verb.Bool("evals", "show its evaluations too"),
			earlierJobsFlag("all-allocs")),
		Run: func(ctx context.Context, c *verb.Call) error {
			if c.Args().Present() {
				return Status(ctx, c)
			}
			if err := c.Unused("without a JOB", "evals"); err != nil {
				return err
			}
			jobs, err := verb.List(ctx, c, c.API.Jobs().List)
			if err != nil {
				return err
			}
			return c.Show(jobs, func() { jobTable(c, jobs).PrintOr("No jobs. To write a first one: agent job init") })
		},
	}.Command()
}

// Status shows the job that the first argument names.
func Status(ctx context.Context, c *verb.Call) error {
	if err := c.Unused("for one job", verb.PageFlags()...); err != nil {
		return err
	}
	return onJob(status)(ctx, c)
}

func jobTable(c *verb.Call, jobs []*nomad.JobListStub) *screen.Table {
	table := c.Out.Table("ID", "Namespace", "Type", "Priority", "Status", "Running", "Queued", "Submitted")
	for _, j := range jobs {
		var running, queued int
		for _, group := range value(j.JobSummary).Summary {
			running, queued = running+group.Running, queued+group.Queued
		}
		kind := j.Type + screen.If(j.Periodic, "/periodic") + screen.If(j.ParameterizedJob, "/parameterized")
		table.Row(j.ID, view.Namespace(c, j.Namespace), kind, j.Priority, view.JobState(j.Status, j.Stop), running,
			screen.If(queued > 0, fmt.Sprint(queued)), screen.Ago(view.Time(j.SubmitTime)))
	}
	return table
}

// detail is all that is shown of one job. Its JSON is that of Nomad's command, which wraps it in a list.
type detail struct {
	Summary          *nomad.JobSummary
	Allocations      []*wire.AllocStub
	LatestDeployment *nomad.Deployment
	Evaluations      []*nomad.Evaluation
}

func status(ctx context.Context, c *verb.Call, job *nomad.Job) error {
	var d detail
	var errs [4]error
	d.Summary, errs[0] = client.Of(c.API.Jobs().Summary, *job.ID).Get(ctx)
	d.Allocations, errs[1] = allocsOf(ctx, c, job)
	d.LatestDeployment, errs[2] = client.Of(c.API.Jobs().LatestDeployment, *job.ID).Get(ctx)
	d.Evaluations, errs[3] = client.Of(c.API.Jobs().Evaluations, *job.ID).Get(ctx)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	if c.WantsData() {
		return c.Data([]detail{d})
	}
	printFields(c, job)
	if c.Bool("short") {
		return nil
	}
	problems, err := c.API.Problems(*job.ID).Get(ctx)
	if err != nil && !client.IsNotFound(err) { // a node that has yet to be upgraded has no such list
		return err
	}
	view.Problems(ctx, c, problems)
	if job.IsPeriodic() || job.IsParameterized() {
		return printChildren(ctx, c, job)
	}
	d.print(c, job)
	return nil
}

func printFields(c *verb.Call, job *nomad.Job) {
	table := c.Out.Table().
		Field("ID", *job.ID).
		Field("Name", screen.If(value(job.Name) != *job.ID, value(job.Name))).
		Field("Namespace", value(job.Namespace)).
		Field("Type", value(job.Type)).
		Field("Status", view.JobState(value(job.Status), value(job.Stop))).
		Field("Version", value(job.Version)).
		Field("Submitted", screen.When(view.Time(value(job.SubmitTime)))).
		Field("Priority", value(job.Priority)).
		Field("Datacenters", strings.Join(job.Datacenters, ", ")).
		Field("Node Pool", value(job.NodePool)).
		Field("Parent", value(job.ParentID))
	if p := job.Periodic; p != nil {
		crons := slices.DeleteFunc(append([]string{value(p.Spec)}, p.Specs...), func(cron string) bool { return cron == "" })
		table.Field("Schedule", strings.Join(crons, "; ")).Field("Time Zone", value(p.TimeZone)).Field("Next Launch", nextLaunch(job))
	}
	if job.IsParameterized() {
		p := job.ParameterizedJob
		table.Field("Payload", p.Payload).
			Field("Required Meta", strings.Join(p.MetaRequired, ", ")).
			Field("Optional Meta", strings.Join(p.MetaOptional, ", "))
	}
	table.Print()
}

func (d detail) print(c *verb.Call, job *nomad.Job) {
	summary := c.Out.Table("Group", "Queued", "Starting", "Running", "Failed", "Complete", "Lost", "Unknown")
	queued := 0
	for _, name := range screen.Keys(d.Summary.Summary) {
		g := d.Summary.Summary[name]
		summary.Row(name, g.Queued, g.Starting, g.Running, g.Failed, g.Complete, g.Lost, g.Unknown)
		queued += g.Queued
	}
	summary.PrintUnder("Summary")
	if queued > 0 {
		c.Out.Printf("%s For the reason: %s\n", screen.Yellow.Paint(screen.Count(queued, "alloc")+" cannot be placed yet."),
			c.API.JobCommand("why", *job.ID))
	}
	for _, e := range d.Evaluations {
		if e.Status == nomad.EvalStatusBlocked {
			view.Unplaced(c.Out, nil, view.Held(e)...)
		}
	}
	for _, a := range d.Allocations {
		if a.Waiting != nil && client.Live(a) {
			c.Out.Printf("%s on %s %s: %s%s\n", a.Name, a.NodeName, screen.Yellow.Paint("waits for its data"), a.Waiting.Reason,
				view.Progress(a.Waiting.Transfer))
		}
	}
	if c.Bool("evals") || c.Bool("verbose") {
		view.Evals(c, d.Evaluations).PrintUnder("Evaluations")
	}
	if d.LatestDeployment != nil {
		c.Out.Heading("Latest deployment")
		view.Deployment(c, d.LatestDeployment)
	}
	view.SortAllocs(d.Allocations)
	c.Out.Heading("Allocs")
	printSome(c, len(d.Allocations), func(n int) *screen.Table { return view.Allocs(c, d.Allocations[:n]) }, "None")
}

// launches returns the jobs that a periodic or parameterized one has launched, the latest first.
func launches(ctx context.Context, c *verb.Call, job *nomad.Job) ([]*nomad.JobListStub, error) {
	q := client.Query(ctx)
	q.Prefix = *job.ID + "/"
	children, _, err := c.API.Jobs().List(q)
	children = slices.DeleteFunc(children, func(j *nomad.JobListStub) bool { return j.ParentID != *job.ID })
	slices.SortFunc(children, func(a, b *nomad.JobListStub) int { return cmp.Compare(b.CreateIndex, a.CreateIndex) })
	return children, err
}

func printChildren(ctx context.Context, c *verb.Call, job *nomad.Job) error {
	children, err := launches(ctx, c, job)
	if err != nil {
		return err
	}
	q := client.Query(ctx)
	q.Params["parent"] = *job.ID
	latest, _, err := client.At[wire.JobPage](c.API, wire.JobsPath)(q)
	if err != nil {
		return err
	}
	// Nomad's word for a launch that has ended is "dead", however it went.
	for _, row := range latest.Jobs {
		at := slices.IndexFunc(children, func(child *nomad.JobListStub) bool { return child.ID == row.ID })
		if at >= 0 && row.Outcome != "" && row.Outcome != wire.OutcomeLive && !row.Stopped {
			children[at].Status += " (" + string(row.Outcome) + ")"
		}
	}
	c.Out.Heading("Launches")
	printSome(c, len(children), func(n int) *screen.Table { return jobTable(c, children[:n]) }, "None yet")
	return nil
}

// printSome prints a table of the first few of some rows, or with -verbose of all.
func printSome(c *verb.Call, rows int, first func(n int) *screen.Table, empty string) {
	shown := rows
	if !c.Bool("verbose") {
		shown = min(rows, briefRows)
	}
	first(shown).PrintOr(empty)
	if shown < rows {
		c.Out.Printf("and %d more, which -verbose shows\n", rows-shown)
	}
}
