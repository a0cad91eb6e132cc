// Package job holds the commands of "agent job".
package job

import (
	"context"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/verb"
)

// Command returns "agent job".
func Command() *cli.Command {
	return verb.Group("job", "Run, change and look at jobs",
		initCommand(), validateCommand(), planCommand(), runCommand(),
		statusCommand(), whyCommand(), logsCommand(),
		stopCommand(), startCommand(), restartCommand(), scaleCommand(), rebalanceCommand(), moveCommand(),
		promoteCommand(), revertCommand(), evalCommand(),
		dispatchCommand(), periodicCommand(), actionCommand(),
		inspectCommand(), historyCommand(), tagCommand(),
		allocsCommand(), deploymentsCommand(), scalingEventsCommand())
}

// onJob adapts a command whose first argument names a job.
func onJob(run func(context.Context, *verb.Call, *nomad.Job) error) func(context.Context, *verb.Call) error {
	return func(ctx context.Context, c *verb.Call) error {
		job, err := c.API.FindJob(ctx, c.Arg(0))
		if err != nil {
			return err
		}
		return run(ctx, c, job)
	}
}

// value returns what an optional field of Nomad's API holds, or else the zero value.
func value[T any](field *T) (v T) {
	if field != nil {
		v = *field
	}
	return v
}
