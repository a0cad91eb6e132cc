package alloc

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"caravan/drivers"
	"caravan/drivers/logs"
	"caravan/model"
)

// supervisor watches the runs of the tasks, and decides what follows the end of each.
type supervisor struct {
	*state

	hasWatched atomic.Bool
}

// started takes note of a run that has begun.
func (s *supervisor) started(t *task, run drivers.Run) {
	if run.Number > t.state.Run {
		t.state.Run, t.state.Started = run.Number, run.Started
		s.record(t, model.TaskEvent{Type: EventStarted, Time: run.Started, Message: "Task started"})
	}
	if !s.hasBegun() {
		s.report.Began = s.now
	}
	t.enter(running)
	t.run, t.kill, t.inDriver = run, kill{}, true
}

// watch waits for the end of a task's present run.
func (s *supervisor) watch(t *task) {
	s.hasWatched.Store(true)
	t.runCtx, t.interrupt = context.WithCancel(s.workers.ctx)
	number := t.state.Run
	s.workers.spawn(func(ctx context.Context) {
		var run drivers.Run
		err := keepTrying(ctx, forever, func() (err error) {
			run, err = t.driver.Wait(ctx, t.id)
			if errors.Is(err, drivers.ErrUnknownTask) {
				run, err = lostRun(number), nil
			}
			return err
		})
		if err == nil {
			s.workers.post(func() { s.exited(t, run) })
		}
	})
}

// lostRun stands for a run that its driver has no record of.
func lostRun(number int) drivers.Run {
	return drivers.Run{Number: number, Exit: &model.Exit{Unknown: true}, Ended: time.Now()}
}

// exited decides what the end of a run means. If Caravan killed it, the exit status has no say.
func (s *supervisor) exited(t *task, run drivers.Run) {
	exit := *run.Exit
	s.record(t, model.TaskEvent{Type: EventTerminated, Time: run.Ended, Message: describeExit(exit), Exit: &exit, PeakMemory: run.PeakMemory})
	s.noteDroppedOutput(t)
	if exit.OOMKilled {
		t.state.OOMKills++
	}
	switch reason := t.kill.reason; {
	case reason == killedForGood:
		s.addEvent(t, EventKilled, "Task stopped")
		t.markDead(s.now)
	case !s.isWanted(t):
		t.markDead(s.now)
	case reason == killedAsUnhealthy:
		s.failed(t, model.CauseTaskFailed)
	case reason != notKilled:
		t.state.Restarts++
		t.state.LastRestart = s.now
		s.addEvent(t, EventRestarting, "Task restarting")
		t.enter(waiting)
	case exit.Unknown:
		s.end(model.CauseInterrupted)
		t.markDead(s.now)
	case exit.Success() && isMeantToEnd(t.spec, s.alloc.Spec.Type):
		t.markDead(s.now)
	case exit.OOMKilled:
		s.failed(t, model.CauseOutOfMemory)
	default:
		s.failed(t, model.CauseTaskFailed)
	}
}

func (s *state) noteDroppedOutput(t *task) {
	t.state.DroppedOutput = max(t.state.DroppedOutput, logs.Dropped(s.dir.Path(), t.spec.Name))
}

// failed applies the restart policy to a task that has ended or has not started.
func (s *supervisor) failed(t *task, cause model.Cause) {
	countFailure(&t.state, s.now)
	policy := t.spec.Restart
	budget, delay, again := nextRestart(policy, t.state.Budget, s.now, rand.Float64())
	switch {
	case s.report.Cause != "":
		s.giveUp(t, cause, "The alloc is stopping")
	case !again && policy.Attempts == 0:
		s.giveUp(t, cause, "The restart policy allows no restarts")
	case !again:
		s.giveUp(t, cause, fmt.Sprintf("No restart is left of the %d that the policy allows in %v", policy.Attempts, policy.Interval))
	default:
		t.enter(backingOff)
		t.state.Budget, t.state.NextStart, t.state.LastRestart = budget, s.now.Add(delay), s.now
		t.state.Restarts++
		message := "Task restarting in " + delay.Round(time.Millisecond).String()
		s.record(t, model.TaskEvent{Type: EventRestarting, Message: message, Delay: delay})
	}
}

// giveUp fails a task that has no process, and with it the alloc.
func (s *supervisor) giveUp(t *task, cause model.Cause, why string) {
	s.fail(t, cause, EventNotRestarting, why)
	t.markDead(s.now)
}
