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
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
)

func restartCommand() *cli.Command {
	return verb.Verb{
		Name: "restart", Args: "JOB", Summary: "Restart a job's allocs, a batch at a time",
		Examples: []string{"job restart web", "job restart -reschedule -batch-size 25% -batch-wait 30s web"},
		Flags: []cli.Flag{
			verb.Strings("group", "restart only this group"),
			verb.Strings("task", "restart only this task"),
			verb.Bool("all-tasks", "also run again the tasks that have ended, such as prestart ones"),
			verb.Bool("reschedule", "replace the allocs instead of restarting them in place"),
			verb.Bool("no-shutdown-delay", "with -reschedule, skip shutdown_delay"),
			verb.String("batch-size", "how many allocs at once, as a number or a percentage (default 1)"),
			verb.String("batch-wait", `the pause between batches, as a duration or "ask"`),
			verb.String("on-error", `after a batch with an error, "ask" whether to go on (the default) or "fail"`),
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
		if err != nil && (c.String("on-error") == "fail" || c.Confirm(ctx, "Go on with the other allocs?") != nil) {
			return err
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
	return failure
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
	return func(ctx context.Context) error {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
		return ctx.Err()
	}, nil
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

func restartOne(ctx context.Context, c *verb.Call, a *wire.AllocStub) (screen.Styled, error) {
	target, restarted := &nomad.Allocation{ID: a.ID}, screen.Green.Paint("restarted")
	switch {
	case c.Bool("reschedule"):
		successor, err := replace(ctx, c, a)
		return screen.Green.Paint("replaced by " + successor), err
	case c.Bool("all-tasks"):
		return restarted, c.API.Allocations().RestartAllTasks(target, client.Query(ctx))
	case !c.IsSet("task"):
		return restarted, c.API.Allocations().Restart(target, "", client.Query(ctx))
	}
	for _, task := range c.StringSlice("task") {
		if a.TaskStates[task] == nil {
			continue
		}
		if err := c.API.Allocations().Restart(target, task, client.Query(ctx)); err != nil {
			return restarted, err
		}
	}
	return restarted, nil
}

// replace stops an alloc, waits until its successor has started, and says which that is.
func replace(ctx context.Context, c *verb.Call, a *wire.AllocStub) (string, error) {
	if _, err := c.API.StopAlloc(ctx, a.ID, c.Bool("no-shutdown-delay")); err != nil {
		return "", err
	}
	old, err := c.API.Alloc(a.ID).Until(ctx, func(a *wire.Alloc) bool { return a.NextAllocation != "" })
	if err != nil {
		return "", err
	}
	next, err := c.API.Alloc(old.NextAllocation).Until(ctx, func(a *wire.Alloc) bool {
		return a.ClientStatus != nomad.AllocClientStatusPending
	})
	if err != nil {
		return "", err
	}
	if next.ClientStatus != nomad.AllocClientStatusRunning && next.ClientStatus != nomad.AllocClientStatusComplete {
		return "", fmt.Errorf("its replacement %s is %s", c.ID(next.ID), next.ClientStatus)
	}
	return c.ID(next.ID) + " on " + next.NodeName, nil
}
