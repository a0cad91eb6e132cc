package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"
	"golang.org/x/sync/errgroup"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/monitor"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
	"caravan/internal/retry"
)

func restartCommand() *cli.Command {
	return verb.Verb{
		Name: "restart", Args: "JOB", Summary: "Restart a job's allocs, a batch at a time",
		Details: `A batch is done when its allocs are healthy again by the group's update block: their tasks have run and their
checks have passed for min_healthy_time. One that is not by healthy_deadline is an error.`,
		Examples: []string{"job restart web", "job restart -reschedule -batch-size 25% -batch-wait 30s web"},
		Flags: []cli.Flag{
			verb.Strings("group", "restart only this group"),
			verb.Strings("task", "restart only this task"),
			verb.Bool("all-tasks", "also run again the tasks that have ended, such as prestart ones"),
			verb.Bool("reschedule", "replace the allocs instead of restarting them in place"),
			verb.Bool("no-shutdown-delay", "with -reschedule, skip shutdown_delay"),
			verb.String("batch-size", "how many allocs at once, as a number or a percentage (default 1)"),
			verb.String("batch-wait", `the pause between batches, as a duration or "ask"`),
			verb.String("on-error", `after a batch with an error, "ask" whether to go on, or "fail" (the default with -yes)`),
			verb.Yes(), verb.Verbose(),
		},
		Exclusive: [][]string{{"task", "all-tasks", "reschedule"}},
		Run:       onJob(restart),
	}.Command()
}

func restart(ctx context.Context, c *verb.Call, job *nomad.Job) error {
	allocs, err := restartTargets(ctx, c, job)
	if err != nil {
		return err
	}
	size, sizeErr := batchSize(cmp.Or(c.String("batch-size"), "1"), len(allocs))
	pause, pauseErr := batchPause(c)
	if err := cmp.Or(sizeErr, pauseErr, checkRestartFlags(c)); err != nil {
		return verb.Misuse(c.Command, err)
	}
	var failure error
	for len(allocs) > 0 {
		batch := allocs[:min(size, len(allocs))]
		allocs = allocs[len(batch):]
		err := restartBatch(ctx, c, job, batch)
		failure = cmp.Or(failure, err)
		if len(allocs) == 0 {
			break
		}
		if err != nil && !goesOn(ctx, c) {
			return err
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
	return failure
}

// goesOn reports whether the user wants the other allocs restarted after an error. -yes alone does not say so: what
// keeps one replica from coming back, such as a bad secret, would then take down all the others in turn.
func goesOn(ctx context.Context, c *verb.Call) bool {
	if c.String("on-error") == "fail" || c.Bool("yes") && !c.IsSet("on-error") {
		return false
	}
	return c.Confirm(ctx, "Go on with the other allocs?") == nil
}

func checkRestartFlags(c *verb.Call) error {
	switch onError := c.String("on-error"); {
	case onError != "" && onError != "ask" && onError != "fail":
		return fmt.Errorf(`-on-error is "ask" or "fail", not %q`, onError)
	case c.Bool("no-shutdown-delay") && !c.Bool("reschedule"):
		return errors.New("-no-shutdown-delay needs -reschedule")
	default:
		return nil
	}
}

func restartTargets(ctx context.Context, c *verb.Call, job *nomad.Job) ([]*wire.AllocStub, error) {
	chosen, err := chooseTasks(c, job)
	if err != nil {
		return nil, err
	}
	allocs, err := allocsOf(ctx, c, job)
	if err != nil {
		return nil, err
	}
	allocs = slices.DeleteFunc(allocs, func(a *wire.AllocStub) bool {
		return !client.Running(a) || len(chosen[a.TaskGroup]) == 0
	})
	if len(allocs) == 0 {
		return nil, fmt.Errorf("job %q has no such running alloc", *job.ID)
	}
	view.SortAllocs(allocs)
	return allocs, nil
}

func batchSize(text string, allocs int) (int, error) {
	digits, percent := strings.CutSuffix(text, "%")
	n, err := strconv.Atoi(digits)
	switch {
	case err != nil || n < 1 || percent && n > 100:
		return 0, fmt.Errorf("-batch-size is a number from 1 up, or a percentage, not %q", text)
	case percent:
		return (allocs*n + 99) / 100, nil
	default:
		return n, nil
	}
}

func batchPause(c *verb.Call) (func(context.Context) error, error) {
	text := cmp.Or(c.String("batch-wait"), "0")
	if text == "ask" {
		return func(ctx context.Context) error { return c.Confirm(ctx, "Go on with the next batch?") }, nil
	}
	wait, err := time.ParseDuration(text)
	if err != nil {
		return nil, fmt.Errorf(`-batch-wait is a duration such as 30s, or "ask", not %q`, text)
	}
	return func(ctx context.Context) error { return retry.Sleep(ctx, wait) }, nil
}

func restartBatch(ctx context.Context, c *verb.Call, job *nomad.Job, batch []*wire.AllocStub) error {
	var group errgroup.Group
	for _, a := range batch {
		group.Go(func() error {
			outcome, err := restartOne(ctx, c, a)
			if err != nil {
				outcome = screen.Red.Paint(c.API.Explain(err).Error())
			}
			c.Out.Printf("%s %s on %s: %s\n", c.ID(a.ID), a.Name, a.NodeName, outcome)
			return err
		})
	}
	if group.Wait() != nil {
		return fmt.Errorf("some allocs of job %q were not restarted", *job.ID)
	}
	return nil
}

func restartOne(ctx context.Context, c *verb.Call, stub *wire.AllocStub) (outcome screen.Styled, err error) {
	a, err := c.API.Alloc(stub.ID).Get(ctx) // the list is as old as the first batch
	if err != nil {
		return outcome, err
	}
	if c.Bool("reschedule") {
		next, err := monitor.Replace(ctx, c, a, c.Bool("no-shutdown-delay"))
		if err != nil {
			return outcome, err
		}
		return screen.Green.Paint("replaced by " + c.ID(next.ID) + " on " + next.NodeName), nil
	}
	restart := monitor.Restart{FromTheTop: c.Bool("all-tasks"), UntilHealthy: true}
	for task := range a.TaskStates {
		if slices.Contains(c.StringSlice("task"), task) {
			restart.Tasks = append(restart.Tasks, task)
		}
	}
	if c.IsSet("task") && len(restart.Tasks) == 0 { // it runs an earlier version
		return outcome, errors.New("it has no such task")
	}
	return screen.Green.Paint("restarted"), restart.Do(ctx, c, a)
}
