package job

import (
	"context"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/monitor"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
	"caravan/model"
	"caravan/scheduler"
)

func runCommand() *cli.Command {
	counts := new(preserved)
	return verb.Verb{
		Name: "run", Args: "FILE", Summary: "Run a job, or update it, and follow its rollout",
		Details: `FILE is HCL or JSON; "-" reads the standard input. The exit code is 0 once the work is placed and any
deployment is successful, 2 if some work cannot be placed, and 1 if the deployment fails or on any other error.
With -wait it is 0 only if the work of a batch job has succeeded, now or when this version ran before.`,
		Examples: []string{"job run web.nomad.hcl", "job run -wait migrate.nomad.hcl", "job run -var image=web:2 -preserve-counts=app web.nomad.hcl"},
		Flags: monitor.Flags(fileFlags(append(counts.flags(),
			verb.Number("check-index", "submit only if the job is still at this index, which job plan prints; 0 if it must be new"),
			waitFlag(),
			verb.Bool("preserve-resources", "keep the resources that the job's tasks have now"),
			verb.Bool("output", "print the job as the API's JSON instead of running it; needs no agent"))...)...),
		Exclusive:    [][]string{{"preserve-counts", "reset-counts"}, {"wait", "detach"}},
		AnyNamespace: true,
		Run: func(ctx context.Context, c *verb.Call) error {
			if c.Bool("output") {
				return output(ctx, c)
			}
			return run(ctx, c, counts)
		},
	}.Command()
}

// wrapped is a job as the body of a request to register it.
type wrapped struct{ Job *nomad.Job }

func output(ctx context.Context, c *verb.Call) error {
	if err := c.Unused("with -output, which submits nothing", "check-index", "preserve-counts", "reset-counts", "preserve-resources", "wait"); err != nil {
		return err
	}
	file, err := readFile(ctx, c)
	if err != nil {
		return err
	}
	if c.IsSet("namespace") && !c.API.AllNamespaces() && value(file.Job.Namespace) == "" {
		file.Job.Namespace = new(c.API.Namespace())
	}
	return c.Out.JSON(wrapped{file.Job})
}

func run(ctx context.Context, c *verb.Call, counts *preserved) error {
	file, err := readFileToSend(ctx, c)
	if err != nil {
		return err
	}
	if job := file.Job; c.Bool("wait") && (!model.JobType(value(job.Type)).Finishes() || job.IsPeriodic() || job.IsParameterized()) {
		return c.Misusef("-wait is for a batch or sysbatch job that runs at once; to wait for a launch, give it to `job dispatch` or " +
			"`job periodic force`. A service's deployment is followed without it")
	}
	reply, err := client.Put[wire.RegisterResponse](ctx, c.API, "/v1/jobs", wire.RegisterRequest{
		JobRegisterRequest: nomad.JobRegisterRequest{
			Job: file.Job, Submission: file.Submission, PreserveCounts: counts.all, PreserveResources: c.Bool("preserve-resources"),
			EnforceIndex: c.IsSet("check-index"), JobModifyIndex: c.Uint64("check-index"),
		},
		CountRules: counts.rules(c),
	})
	if err != nil {
		return err
	}
	c.Err.Warn(reply.Warnings)
	job := file.Job
	job.Canonicalize()
	c.Out.Printf("Job %q is registered%s\n", *job.ID, view.InNamespace(c.API.Namespace()))
	printCounts(c, reply.Counts)
	switch {
	case job.IsParameterized():
		c.Out.Printf("To launch it: %s\n", c.API.JobCommand("dispatch", *job.ID))
	case job.IsPeriodic():
		if next := nextLaunch(job); next != "" {
			c.Out.Printf("Next launch: %s\n", next)
		}
	case model.JobType(*job.Type).Finishes():
		err := followBatch(ctx, c, *job.ID, reply.EvalID)
		if err != nil || c.Bool("detach") || c.Bool("wait") {
			return err
		}
		return noteFinished(ctx, c, *job.ID, reply.EvalID)
	default:
		return monitor.Eval(ctx, c, reply.EvalID)
	}
	return nil
}

// noteFinished says so if a submit started nothing because the job's work was done already.
func noteFinished(ctx context.Context, c *verb.Call, jobID, evalID string) error {
	job, err := client.Of(c.API.Jobs().Info, jobID).Get(ctx)
	if err != nil || value(job.Status) != "dead" || value(job.Stop) {
		return err
	}
	placed, err := c.API.AllocsOf(client.OfEval, evalID).Get(ctx)
	if err == nil && len(placed) == 0 {
		c.Out.Printf("It has no work left. To do finished work again, change the job, or first run: %s\n", c.API.JobCommand("stop", jobID))
	}
	return err
}

// nextLaunch says when a periodic job is next due, or nothing if it never is.
func nextLaunch(job *nomad.Job) string {
	if !job.IsPeriodic() || job.IsParameterized() || value(job.Stop) || !value(job.Periodic.Enabled) {
		return ""
	}
	schedule := &model.Periodic{Enabled: true, Crons: job.Periodic.Specs, TimeZone: value(job.Periodic.TimeZone)}
	if len(schedule.Crons) == 0 {
		schedule.Crons = []string{value(job.Periodic.Spec)}
	}
	// Nomad's api package has other rules for daylight saving.
	now := time.Now()
	_, next, err := scheduler.Ticks(&model.Job{Periodic: schedule}, now, now, false)
	if err != nil {
		return "" // this machine does not know the zone
	}
	return screen.When(next)
}
