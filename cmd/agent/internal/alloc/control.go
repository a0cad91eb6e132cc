package alloc

import (
	"cmp"
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/monitor"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
)

func signalCommand() *cli.Command {
	return verb.Verb{
		Name: "signal", Args: "ALLOC [TASK]", Summary: "Send a signal to a task, or to all of an alloc's",
		Examples: []string{"alloc signal -s SIGHUP 8d3a nginx"},
		Flags:    []cli.Flag{verb.String("s", "the signal (default SIGKILL)"), taskFlag(), verb.Verbose()},
		Run: onAlloc(func(ctx context.Context, c *verb.Call, a *wire.Alloc) error {
			task, err := namedTask(c, a, c.Arg(1))
			if err != nil {
				return err
			}
			signal := cmp.Or(c.String("s"), "SIGKILL")
			if err := c.API.Allocations().Signal(&a.Allocation, client.Query(ctx), task, signal); err != nil {
				return err
			}
			c.Out.Printf("Sent %s to %s\n", signal, subject(c, a, task))
			return nil
		}),
	}.Command()
}

func subject(c *verb.Call, a *wire.Alloc, task string) string {
	return screen.If(task != "", "task "+task+" of ") + "alloc " + c.ID(a.ID)
}

func restartCommand() *cli.Command {
	return verb.Verb{
		Name: "restart", Args: "ALLOC [TASK]", Summary: "Restart a task, or an alloc's running tasks, and wait until they run again",
		Examples: []string{"alloc restart 8d3a"},
		Flags:    []cli.Flag{taskFlag(), verb.Bool("all-tasks", "also run again the tasks that have ended, such as prestart ones"), verb.Verbose()},
		Run: onAlloc(func(ctx context.Context, c *verb.Call, a *wire.Alloc) error {
			task, err := namedTask(c, a, c.Arg(1))
			restart := monitor.Restart{FromTheTop: c.Bool("all-tasks")}
			if err == nil && task != "" {
				restart.Tasks, err = []string{task}, c.Unused("with the name of a task", "all-tasks")
			}
			if err != nil {
				return err
			}
			if err := restart.Do(ctx, c, a); err != nil {
				return fmt.Errorf("%s is not restarted: %w", subject(c, a, task), err)
			}
			c.Out.Printf("Restarted %s\n", subject(c, a, task))
			return nil
		}),
	}.Command()
}

func stopCommand() *cli.Command {
	return verb.Verb{
		Name: "stop", Args: "ALLOC", Summary: "Stop an alloc, so that a new one takes its place",
		Examples: []string{"alloc stop 8d3a"},
		Flags:    monitor.Flags(verb.Bool("no-shutdown-delay", "skip shutdown_delay, at the cost of requests in flight")),
		Run:      onAlloc(stop),
	}.Command()
}

func stop(ctx context.Context, c *verb.Call, a *wire.Alloc) error {
	evalID, err := c.API.StopAlloc(ctx, a.ID, c.Bool("no-shutdown-delay"))
	if err != nil {
		return err
	}
	c.Out.Printf("Alloc %s is told to stop\n", c.ID(a.ID))
	if !c.Bool("detach") {
		ended, err := monitor.Ended(ctx, c, a.ID)
		if err != nil {
			return err
		}
		c.Out.Printf("Alloc %s is %s\n", c.ID(a.ID), screen.State(ended.ClientStatus))
	}
	return monitor.Placement(ctx, c, evalID)
}
