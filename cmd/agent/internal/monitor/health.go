package monitor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/model"
)

// lookEvery is how often an alloc that is up is read again. Its checks are asked of its node, which cannot block.
const lookEvery = 200 * time.Millisecond

// healthRule says when an alloc that has started, or started again, is healthy. A node judges an alloc only once,
// so after a restart the command line has to.
type healthRule struct {
	checks   bool
	minTime  time.Duration
	deadline time.Duration // counted from when the old tasks are told to end
}

// healthRuleOf returns the rule of a group's update block or, lacking one, of its migrate block.
func healthRuleOf(group *nomad.TaskGroup) healthRule {
	given := nomad.DefaultUpdateStrategy()
	switch {
	case group.Update != nil:
		given = group.Update
	case group.Migrate != nil:
		m := group.Migrate
		given.HealthCheck, given.MinHealthyTime, given.HealthyDeadline = m.HealthCheck, m.MinHealthyTime, m.HealthyDeadline
	default:
		given.MinHealthyTime = new(time.Duration)
	}
	rule := healthRule{*given.HealthCheck != string(model.HealthByTaskStates), *given.MinHealthyTime, *given.HealthyDeadline}
	if group.ShutdownDelay != nil {
		rule.deadline += *group.ShutdownDelay
	}
	for _, task := range group.Tasks {
		rule.deadline += task.ShutdownDelay + *task.KillTimeout
	}
	return rule
}

// within runs a wait until the rule's deadline.
func (r healthRule) within(ctx context.Context, wait func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, r.deadline)
	defer cancel()
	err := wait(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("it is not back and healthy after %s, which includes its healthy_deadline", screen.Span(r.deadline))
	}
	return err
}

// starts holds when each of some tasks last started, by its node's clock.
type starts map[string]time.Time

// mainTasks returns the tasks of an alloc that have no lifecycle hook, as if none had ever started.
func mainTasks(a *wire.Alloc) starts {
	never := starts{}
	for _, task := range a.GetTaskGroup().Tasks {
		if task.Lifecycle == nil {
			never[task.Name] = time.Time{}
		}
	}
	return never
}

// since returns when the tasks have started again, or nil unless they all have, and still run or have succeeded.
func (s starts) since(a *wire.Alloc) starts {
	now := starts{}
	for name, before := range s {
		state := a.TaskStates[name]
		if state == nil || state.StartedAt.Equal(before) || state.Failed || state.State == string(model.TaskPending) {
			return nil
		}
		now[name] = state.StartedAt
	}
	return now
}

// await waits until some tasks of an alloc have started again, and the alloc has been well for the rule's minimum time.
func (r healthRule) await(ctx context.Context, c *verb.Call, id string, before starts) error {
	over := func(a *wire.Alloc) bool { return !live(a) || a.DesiredStatus != nomad.AllocDesiredStatusRun }
	var seen starts
	var wellSince time.Time
	for {
		a, err := c.API.Alloc(id).Until(ctx, func(a *wire.Alloc) bool { return over(a) || before.since(a) != nil })
		switch {
		case err != nil:
			return err
		case a.DesiredStatus != nomad.AllocDesiredStatusRun && a.ClientStatus != nomad.AllocClientStatusFailed:
			return errors.New("it was stopped meanwhile")
		case a.ClientStatus == nomad.AllocClientStatusComplete && before.since(a) != nil:
			return nil // batch work that is done
		case over(a):
			return fmt.Errorf("it is %s: see `agent alloc status %s`", a.ClientStatus, c.ID(id))
		}
		passing := !r.checks || checksPass(ctx, c, id)
		switch now := before.since(a); {
		case !passing:
			seen = nil
		case seen == nil || !maps.EqualFunc(now, seen, time.Time.Equal): // a task that crashes starts the time anew
			seen, wellSince = now, time.Now()
		}
		if passing && time.Since(wellSince) >= r.minTime {
			return nil
		}
		select {
		case <-time.After(lookEvery):
		case <-ctx.Done():
		}
	}
}

// checksPass reports whether no check that bears on an alloc's health is pending or failing. Checks that cannot be
// read do not pass: the alloc may just have ended, which the next look at it tells.
func checksPass(ctx context.Context, c *verb.Call, id string) bool {
	checks, err := c.API.Allocations().Checks(id, client.Query(ctx))
	for _, check := range checks {
		status := model.CheckStatus(check.Status)
		if check.Mode != "readiness" && (status == model.CheckPending || status == model.CheckFailing) {
			return false
		}
	}
	return err == nil
}
