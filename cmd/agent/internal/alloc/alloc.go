// Package alloc holds the commands of "agent alloc".
package alloc

import (
	"cmp"
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/verb"
)

// Command returns "agent alloc".
func Command() *cli.Command {
	return verb.Group("alloc", "Look inside allocs, the running copies of a job's groups",
		statusCommand(), checksCommand(), logsCommand(), execCommand(), fsCommand(),
		signalCommand(), restartCommand(), stopCommand())
}

// onAlloc adapts a command whose first argument names an alloc or, with the flags of byJob, a job.
func onAlloc(run func(context.Context, *verb.Call, *wire.Alloc) error) func(context.Context, *verb.Call) error {
	return func(ctx context.Context, c *verb.Call) error {
		alloc, err := find(ctx, c)
		if err != nil {
			return err
		}
		return run(ctx, c, alloc)
	}
}

// byJob adds to a command's own flags those that let the user name a job in place of an alloc.
func byJob(flags ...cli.Flag) []cli.Flag {
	return append(flags,
		verb.Bool("job", "take ALLOC as the name of a job, and use its latest running alloc"),
		verb.String("group", "with -job, use an alloc of this group"))
}

func find(ctx context.Context, c *verb.Call) (*wire.Alloc, error) {
	if !c.Bool("job") {
		if c.IsSet("group") {
			return nil, c.Misusef("-group needs -job")
		}
		return c.API.FindAlloc(ctx, c.Arg(0))
	}
	job, err := c.API.FindJob(ctx, c.Arg(0))
	if err != nil {
		return nil, err
	}
	return c.API.AllocOfJob(ctx, job, c.String("group"))
}

func taskFlag() cli.Flag { return verb.String("task", "the task") }

func taskNames(a *wire.Alloc) (names []string) {
	for _, task := range a.GetTaskGroup().Tasks {
		names = append(names, task.Name)
	}
	return names
}

// namedTask returns the task that -task or an argument names, or "" if neither does.
func namedTask(c *verb.Call, a *wire.Alloc, argument string) (string, error) {
	task := cmp.Or(c.String("task"), argument)
	switch {
	case task == "":
		return "", nil
	case argument != "" && argument != task:
		return "", c.Misusef("-task names %q and the argument %q; give one of them", task, argument)
	}
	return task, client.CheckName("task", task, taskNames(a))
}

// oneTask is namedTask for a command that needs a task. It takes the only one, or the only main one, unasked.
func oneTask(c *verb.Call, a *wire.Alloc, argument string) (string, error) {
	if task, err := namedTask(c, a, argument); task != "" {
		return task, err
	}
	var main []string
	for _, task := range a.GetTaskGroup().Tasks {
		if task.Lifecycle == nil {
			main = append(main, task.Name)
		}
	}
	if len(main) != 1 {
		return "", fmt.Errorf("say which task with -task: the alloc has %q", taskNames(a))
	}
	return main[0], nil
}
