package alloc

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"caravan/drivers"
	"caravan/model"
)

// driverPatience is how long a driver has to come up after a reboot. No task outlives a reboot, so the runner
// can then go on without its word.
const driverPatience = time.Minute

// adoption takes over an alloc that an earlier runner may have begun.
type adoption struct {
	*state

	supervisor *supervisor
	killer     killer
	starter    *starter
	rebooted   bool
}

// adopt brings a stored report up to date with the note and the drivers, which know what really happened.
// It gives up if the runner's context ends.
func (a adoption) adopt() {
	a.note.load()
	a.report.Cause = cmp.Or(a.report.Cause, a.note.Cause)
	var exited []*task
	for _, t := range a.tasks {
		run := a.inspect(t)
		if a.workers.ctx.Err() != nil {
			return
		}
		a.now = time.Now()
		if run.Number > t.state.Run || t.stage == running {
			t.state.Restarts += unreportedRestarts(t, run)
			a.supervisor.started(t, run)
			t.kill.reason = a.note.about(t).Reason
			if run.Exit != nil {
				exited = append(exited, t)
			}
		}
	}

	// One exit can decide what the next means, so they are taken in their order, and the unknown ones last.
	slices.SortStableFunc(exited, func(t, u *task) int { return compareEnds(t.run, u.run) })
	startOver := a.rebooted && !a.alloc.Spec.Type.Finishes() && a.report.Cause == ""
	for _, t := range exited {
		if startOver {
			t.kill.reason = killedToStartOver
		}
		a.supervisor.exited(t, t.run)
	}
	switch {
	case startOver:
		a.killer.startOver("The node has rebooted")
	case a.rebooted && !workIsDone(a.tasks):
		a.end(model.CauseInterrupted)
	}
	for _, t := range a.tasks {
		if t.stage != running {
			continue
		}
		a.supervisor.watch(t)
		if t.kill.reason != notKilled {
			a.killer.beginKill(t, t.kill.reason)
		}
		a.starter.resume(t)
	}
	a.starter.storage.resume()
}

// inspect returns a task's latest run. For a task that the driver does not know, that is the last one reported,
// with an unknown exit.
func (a adoption) inspect(t *task) drivers.Run {
	run := lostRun(t.state.Run)
	if t.driver == nil {
		return run
	}
	ctx := a.workers.ctx
	if a.rebooted {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, driverPatience)
		defer cancel()
	}
	err := keepTrying(ctx, forever, func() error {
		latest, err := t.driver.Inspect(ctx, t.id)
		if errors.Is(err, drivers.ErrUnknownTask) {
			return nil
		} else if err == nil {
			run, t.inDriver = latest, true
		}
		return err
	})
	if err != nil && a.workers.ctx.Err() == nil {
		a.node.warn(a.id, "the driver does not answer; taking its task for lost in the reboot", err)
	}
	return run
}

// unreportedRestarts counts the restarts between a task's stored state and a later run.
func unreportedRestarts(t *task, run drivers.Run) int {
	if t.stage == running {
		return max(run.Number-t.state.Run, 0)
	}
	return run.Number - t.state.Run - 1
}

func compareEnds(a, b drivers.Run) int {
	switch {
	case a.Exit.Unknown == b.Exit.Unknown:
		return a.Ended.Compare(b.Ended)
	case a.Exit.Unknown:
		return 1
	default:
		return -1
	}
}
