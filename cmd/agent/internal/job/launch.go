package job

import (
	"context"
	"fmt"
	"math"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/monitor"
	"caravan/cmd/agent/internal/verb"
	"caravan/jobspec"
)

func dispatchCommand() *cli.Command {
	return verb.Verb{
		Name: "dispatch", Args: "JOB [PAYLOAD-FILE]", Summary: "Launch a parameterized job",
		Details:  `A PAYLOAD-FILE of "-" reads the standard input.`,
		Examples: []string{"job dispatch -meta size=large resize photo.json"},
		Flags: monitor.Flags(
			waitFlag(),
			verb.Strings("meta", "give the launch a KEY=VALUE"),
			verb.String("idempotency-token", "launch nothing if a launch with this token exists"),
			verb.Number("priority", "give the launch this priority, from 1 to 100, in place of the job's"),
			verb.String("id-prefix-template", "put this into the launch's ID")),
		Exclusive: [][]string{{"wait", "detach"}},
		Run:       onJob(dispatch),
	}.Command()
}

func dispatch(ctx context.Context, c *verb.Call, job *nomad.Job) (err error) {
	if c.Bool("wait") && job.IsPeriodic() {
		return c.Misusef("-wait: a dispatch of job %q only starts a schedule, which has no result", *job.ID)
	}
	options := &nomad.DispatchOptions{JobID: *job.ID, IdPrefixTemplate: c.String("id-prefix-template")}
	options.Priority = int(min(c.Uint64("priority"), math.MaxInt32))
	options.Meta, err = verb.Pairs(c.StringSlice("meta"))
	if err != nil {
		return c.Misusef("-meta: %w", err)
	}
	if path := c.Arg(1); path != "" {
		options.Payload, err = c.Input(ctx, path, jobspec.MaxFileSize)
		if err != nil {
			return err
		}
	}
	write := client.Write(ctx)
	write.IdempotencyToken = c.String("idempotency-token")
	reply, _, err := c.API.Jobs().DispatchOpts(options, write)
	if err != nil {
		return err
	}
	c.Out.Printf("Dispatched Job ID = %s\n", reply.DispatchedJobID) // scripts for Nomad look for these words
	return followBatch(ctx, c, reply.DispatchedJobID, reply.EvalID)
}

func periodicCommand() *cli.Command {
	force := verb.Verb{
		Name: "force", Args: "JOB", Summary: "Launch a periodic job now",
		Examples:  []string{"job periodic force backup"},
		Flags:     monitor.Flags(waitFlag()),
		Exclusive: [][]string{{"wait", "detach"}},
		Run: onJob(func(ctx context.Context, c *verb.Call, job *nomad.Job) error {
			if !job.IsPeriodic() {
				return fmt.Errorf("job %q is not periodic", *job.ID)
			}
			evalID, _, err := c.API.Jobs().PeriodicForce(*job.ID, client.Write(ctx))
			if err != nil {
				return err
			}
			c.Out.Printf("Job %q is launched\n", *job.ID)
			eval, err := client.Of(c.API.Evaluations().Info, evalID).Get(ctx)
			if err != nil {
				return err
			}
			return followBatch(ctx, c, eval.JobID, evalID)
		}),
	}
	return &cli.Command{Name: "periodic", Usage: "Launch a periodic job out of turn", Commands: []*cli.Command{force.Command()}}
}
