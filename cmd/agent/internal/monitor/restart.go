package monitor

import (
	"context"
	"fmt"
	"slices"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/verb"
	"caravan/model"
)

// Restart is a restart of some or all of an alloc's tasks, in place.
type Restart struct {
	// Tasks names the tasks. With none, it is for all that are running.
	Tasks []string
	// FromTheTop also runs again the tasks that have ended.
	FromTheTop bool
	// UntilHealthy waits for more than that the tasks are up: for their checks, and for min_healthy_time.
	UntilHealthy bool
}

// Do restarts the tasks of an alloc, and waits until they are back. The API answers as soon as a restart has begun.
func (r Restart) Do(ctx context.Context, c *verb.Call, before *wire.Alloc) error {
	target, q := &nomad.Allocation{ID: before.ID}, client.Query(ctx)
	var err error
	switch {
	case r.FromTheTop:
		err = c.API.Allocations().RestartAllTasks(target, q)
	case len(r.Tasks) == 0:
		err = c.API.Allocations().Restart(target, "", q)
	}
	for _, task := range r.Tasks {
		if err == nil {
			err = c.API.Allocations().Restart(target, task, q)
		}
	}
	if err != nil {
		return err
	}
	rule := healthRuleOf(before.GetTaskGroup())
	if !r.UntilHealthy {
		rule.checks, rule.minTime = false, 0
	}
	return rule.within(ctx, func(ctx context.Context) error { return rule.await(ctx, c, before.ID, r.lastStarts(before)) })
}

// lastStarts returns when each task that is to come back last started.
func (r Restart) lastStarts(a *wire.Alloc) starts {
	last := starts{}
	if r.FromTheTop {
		last = mainTasks(a)
	}
	for name, state := range a.TaskStates {
		_, isMain := last[name]
		if isMain || len(r.Tasks) == 0 && state.State == string(model.TaskRunning) || slices.Contains(r.Tasks, name) {
			last[name] = state.StartedAt
		}
	}
	return last
}

// Replace stops an alloc, and waits until it has ended and its successor, which it returns, is healthy.
func Replace(ctx context.Context, c *verb.Call, old *wire.Alloc, noShutdownDelay bool) (next *wire.Alloc, err error) {
	if _, err := c.API.StopAlloc(ctx, old.ID, noShutdownDelay); err != nil {
		return nil, err
	}
	rule := healthRuleOf(old.GetTaskGroup())
	err = rule.within(ctx, func(ctx context.Context) error {
		old, err := c.API.Alloc(old.ID).Until(ctx, func(a *wire.Alloc) bool { return a.NextAllocation != "" && !live(a) })
		if err != nil {
			return err
		}
		next, err = c.API.Alloc(old.NextAllocation).Get(ctx)
		if err != nil {
			return err
		}
		if err := rule.await(ctx, c, next.ID, mainTasks(next)); err != nil {
			return fmt.Errorf("its replacement %s: %w", c.ID(next.ID), err)
		}
		return nil
	})
	return next, err
}

// Ended waits until an alloc is no longer known to run, and returns it.
func Ended(ctx context.Context, c *verb.Call, id string) (*wire.Alloc, error) {
	return c.API.Alloc(id).Until(ctx, func(a *wire.Alloc) bool { return !live(a) })
}

func live(a *wire.Alloc) bool {
	return a.ClientStatus == nomad.AllocClientStatusPending || a.ClientStatus == nomad.AllocClientStatusRunning
}
