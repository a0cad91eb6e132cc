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

// begin makes the alloc's folder while its acceptance goes to disk, and finds out what has happened so far.
func (r *Runner) begin() {
	r.now, r.judging = time.Now(), time.Now()
	rebooted := r.report.BootID != r.node.config.BootID
	if rebooted {
		r.report.Services = nil
	}
	r.publish()
	r.ground.stored = r.hasBegun() && !rebooted
	if !r.ground.stored && !rebooted {
		r.storeAcceptance()
	}

	isNew, err := r.node.makeFolder(r.crew.ctx, r.dir, r.alloc.GroupSpec().Tasks)
	r.ground.broken = err
	if isNew && !r.hasBegun() && !rebooted || r.crew.ctx.Err() != nil {
		return
	}
	if r.adopt(rebooted) && rebooted {
		// Until the new boot is on disk, a later runner would take tasks that this one started for strays.
		r.report.BootID = r.node.config.BootID
		r.saveNote()
		r.publish()
		r.storeAcceptance()
	}
}

// adopt brings a stored report up to date with the note and the drivers, which know what really happened.
// It reports false if the runner's context ended first.
func (r *Runner) adopt(rebooted bool) bool {
	r.loadNote()
	r.report.Cause = cmp.Or(r.report.Cause, r.note.Cause)
	var exited []*task
	for _, t := range r.tasks {
		run := r.inspect(t, rebooted)
		if r.crew.ctx.Err() != nil {
			return false
		}
		r.now = time.Now()
		if run.Number > t.state.Run || t.stage == running {
			t.state.Restarts += unreportedRestarts(t, run)
			r.started(t, run)
			t.kill.reason = r.note.about(t).Reason
			if run.Exit != nil {
				exited = append(exited, t)
			}
		}
	}

	// One exit can decide what the next means, so they are taken in their order, and the unknown ones last.
	slices.SortStableFunc(exited, func(a, b *task) int { return compareEnds(a.run, b.run) })
	startOver := rebooted && !r.alloc.Spec.Type.Finishes() && r.report.Cause == ""
	for _, t := range exited {
		if startOver {
			t.kill.reason = killedToStartOver
		}
		r.exited(t, t.run)
	}
	switch {
	case startOver:
		r.startOver("The node has rebooted")
	case rebooted && !workIsDone(r.tasks):
		r.end(model.CauseInterrupted)
	}
	for _, t := range r.tasks {
		if t.stage == running {
			r.resume(t)
		}
	}
	r.resumeStorage()
	return true
}

// inspect returns a task's latest run. For a task that the driver does not know, that is the last one reported,
// with an unknown exit.
func (r *Runner) inspect(t *task, rebooted bool) drivers.Run {
	run := lostRun(t.state.Run)
	if t.driver == nil {
		return run
	}
	ctx := r.crew.ctx
	if rebooted {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, driverPatience)
		defer cancel()
	}
	err := retry(ctx, forever, func() error {
		latest, err := t.driver.Inspect(ctx, t.id)
		if errors.Is(err, drivers.ErrUnknownTask) {
			return nil
		} else if err == nil {
			run, t.known = latest, true
		}
		return err
	})
	if err != nil && r.crew.ctx.Err() == nil {
		r.warn("the driver does not answer; taking its task for lost in the reboot", err)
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

// resume takes over a task that is running, and whatever was under way for it.
func (r *Runner) resume(t *task) {
	r.watch(t)
	if t.kill.reason != notKilled {
		r.condemn(t, t.kill.reason)
	}
	l := r.newLaunch(t)
	if r.sandbox != nil && !r.report.Address.IsValid() && r.alloc.GroupSpec().Network.Mode == model.BridgeNetworking {
		if _, err := l.enterSandbox(r.crew.ctx); err != nil {
			r.warn("cannot find the alloc's network namespace", err)
		}
		r.report.Address = l.scope.Address
	}
	// A task that starts over gets a new kit: it may have lost its secrets in a reboot that its driver has yet to notice.
	if needsKit(t.spec) && r.isWanted(t) && t.kill.reason != killedToStartOver {
		r.resumeTemplates(t, l)
	}
}
