package alloc

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"caravan/drivers"
	"caravan/model"
)

// killReason is why Caravan ends a run, which decides what follows. The values are stored in the note.
type killReason string

const (
	notKilled          killReason = ""
	killedForGood      killReason = "stop"       // the alloc is ending
	killedToRestart    killReason = "restart"    // an operator asked
	killedToStartOver  killReason = "start over" // all tasks start again in their order
	killedForTemplates killReason = "templates"
	killedAsUnhealthy  killReason = "unhealthy" // the one reason that spends a restart attempt
)

// kill is the ending of a run: a delay, a signal, and at last force. Its reason is kept until the next run.
type kill struct {
	reason    killReason
	signalAt  time.Time
	signalled bool
	forceAt   time.Time
	forced    bool
}

// condemn begins to end a task's present run, or gives a new reason to an ending that is under way.
func (r *Runner) condemn(t *task, reason killReason) {
	t.kill.reason = reason
	r.note.editTask(t).Reason = reason
	if t.kill.signalled {
		return
	}
	delay := r.shutdownDelay(t)
	t.kill.signalAt = r.now.Add(delay)
	if delay > 0 {
		r.tell(t, EventShutdownDelay, "Waiting %v before the task is stopped", delay)
	}
}

// shutdownDelay returns how long a condemned task goes on, so that its clients can learn that it is leaving.
func (r *Runner) shutdownDelay(t *task) time.Duration {
	own, group := t.spec.ShutdownDelay, r.alloc.GroupSpec().ShutdownDelay
	if t.kill.reason != killedForGood {
		if t.suspendsGroupServices() && slices.ContainsFunc(r.services, (*service).isOfGroup) {
			return group + own
		}
		return own
	}
	serving := slices.ContainsFunc(r.tasks, func(t *task) bool { return t.spec.Hook == model.Main && t.stage == running })
	if r.noDelay || !serving || workIsDone(r.tasks) {
		return 0
	}
	return group + own
}

// windDown ends the tasks that are no longer wanted, or must make way for the machine to go off.
func (r *Runner) windDown() {
	if !r.isWindingDown() && !r.halting {
		return
	}
	for _, t := range r.tasks {
		wanted := r.isWanted(t)
		switch {
		case t.stage == dead, wanted && !r.halting:
		case t.stage == starting:
			t.interrupt()
		case wanted && t.stage == running && t.kill.reason != killedToStartOver:
			r.condemn(t, killedToStartOver)
		case wanted:
		case t.stage == running && t.kill.reason != killedForGood:
			r.explainEnd(t)
			r.condemn(t, killedForGood)
		case t.stage != running:
			r.explainEnd(t)
			r.tell(t, EventKilled, "The task will not start, as the alloc is ending: %s", r.endingFor())
			r.bury(t)
		}
	}
	// A poststop task may yet fail an alloc whose work is done, so the cause waits for it.
	if workIsDone(r.tasks) && every(r.tasks, func(t *task) bool { return t.stage == dead || t.spec.Hook != model.Poststop }) {
		r.end(model.CauseFinished)
	}
}

// explainEnd tells a task that it ends because of another, if that is so.
func (r *Runner) explainEnd(t *task) {
	culprit := slices.IndexFunc(r.tasks, func(t *task) bool { return t.state.Failed })
	switch {
	case t.state.Failed:
	case culprit >= 0:
		r.tell(t, EventSiblingFailed, "Task %q failed", r.tasks[culprit].id.Name)
	case r.endingFor() != model.CauseFinished:
	case leaderIsDead(r.tasks):
		r.tell(t, EventLeaderDead, "The leader task has finished")
	default:
		r.tell(t, EventMainDead, "The main tasks have finished")
	}
}

// endingFor returns the cause of an alloc that is winding down, as it stands.
func (r *Runner) endingFor() model.Cause {
	if r.report.Cause == "" {
		return model.CauseFinished
	}
	return r.report.Cause
}

// dueSignals takes each kill as far as is due, and returns the work of sending the signals.
func (r *Runner) dueSignals() (signals []func(context.Context)) {
	for _, t := range r.tasks {
		k := &t.kill
		if t.stage != running || k.reason == notKilled || k.forced {
			continue
		}
		inOrder := k.reason == killedForGood || k.reason == killedToStartOver
		if !k.signalled && (r.noDelay || r.due(k.signalAt)) && (!inOrder || mayStop(t, r.tasks)) {
			timeout := r.killTimeout(t)
			k.signalled, k.forceAt = true, r.now.Add(timeout)
			if k.reason == killedForGood {
				r.tell(t, EventKilling, "Stopping the task (%s); it has %v before it is killed", r.endingFor(), timeout)
			}
			// No name, or a wrong one, leaves the choice to the driver.
			signal, _ := parseSignal(t.spec.KillSignal)
			signals = append(signals, r.signaller(t, signal))
		}
		if k.signalled && r.due(k.forceAt) {
			k.forced = true
			signals = append(signals, r.insistOnRun(t, func(ctx context.Context) error { return t.driver.Kill(ctx, t.id) }))
		}
	}
	return signals
}

func (r *Runner) killTimeout(t *task) time.Duration {
	if limit := r.node.config.MaxKillTimeout; limit > 0 {
		return min(t.spec.KillTimeout, limit)
	}
	return t.spec.KillTimeout
}

func (r *Runner) signaller(t *task, signal syscall.Signal) func(context.Context) {
	return r.insistOnRun(t, func(ctx context.Context) error { return t.driver.Signal(ctx, t.id, signal) })
}

// insistOnRun returns the work of calling the driver until it answers, or the task's present run is over.
func (r *Runner) insistOnRun(t *task, call func(context.Context) error) func(context.Context) {
	ctx := t.runCtx
	return func(context.Context) {
		_ = retry(ctx, forever, func() error { // it fails only when the run is over
			if ctx.Err() != nil {
				return nil
			}
			if err := call(ctx); !errors.Is(err, drivers.ErrUnknownTask) {
				return err
			}
			return nil
		})
	}
}

// startOver has all tasks start again in their order, the one-shot ones too.
func (r *Runner) startOver(why string) {
	for _, t := range r.tasks {
		if t.spec.Hook == model.Poststop || t.stage == starting {
			continue
		}
		if t.stage != waiting {
			r.tell(t, EventRestartSignaled, "%s", why)
		}
		if t.stage == running {
			r.condemn(t, killedToStartOver)
		} else {
			t.enter(waiting)
		}
	}
}
