package alloc

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"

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

// killer ends the runs of tasks: in their order, after their delays, and by force at last.
type killer struct{ *state }

// beginKill begins to end a task's present run, or gives a new reason to an ending that is under way.
func (k killer) beginKill(t *task, reason killReason) {
	t.kill.reason = reason
	k.note.editTask(t).Reason = reason
	if t.kill.signalled {
		return
	}
	delay := k.shutdownDelay(t)
	t.kill.signalAt = k.now.Add(delay)
	if delay > 0 {
		k.addEvent(t, EventShutdownDelay, "Waiting %v before the task is stopped", delay)
	}
}

// shutdownDelay returns how long a task that is to be killed goes on, so that its clients can learn that it is leaving.
func (k killer) shutdownDelay(t *task) time.Duration {
	own, group := t.spec.ShutdownDelay, k.alloc.GroupSpec().ShutdownDelay
	if t.kill.reason != killedForGood {
		if t.suspendsGroupServices() && slices.ContainsFunc(k.report.Services, isOfGroup) {
			return group + own
		}
		return own
	}
	serving := slices.ContainsFunc(k.tasks, func(t *task) bool { return t.spec.Hook == model.Main && t.stage == running })
	if k.noDelay || !serving || workIsDone(k.tasks) {
		return 0
	}
	return group + own
}

// limitRunTime ends an alloc that has run for as long as its group allows.
func (k killer) limitRunTime() {
	limit := k.alloc.GroupSpec().MaxRunDuration
	if limit > 0 && k.hasBegun() && !k.isWindingDown() && k.due(k.report.Began.Add(limit)) {
		k.end(model.CauseTimedOut)
	}
}

// windDown ends the tasks that are no longer wanted, or must make way for the machine to go off.
func (k killer) windDown() {
	if !k.isWindingDown() && !k.halting {
		return
	}
	for _, t := range k.tasks {
		wanted := k.isWanted(t)
		switch {
		case t.stage == dead, wanted && !k.halting:
		case t.stage == starting:
			t.interrupt()
		case wanted && t.stage == running && t.kill.reason != killedToStartOver:
			k.beginKill(t, killedToStartOver)
		case wanted:
		case t.stage == running && t.kill.reason != killedForGood:
			k.explainEnd(t)
			k.beginKill(t, killedForGood)
		case t.stage != running:
			k.explainEnd(t)
			k.addEvent(t, EventKilled, "The task will not start, as the alloc is ending: %s", k.endingFor())
			t.markDead(k.now)
		}
	}
	// A poststop task may yet fail an alloc whose work is done, so the cause waits for it.
	if workIsDone(k.tasks) && every(k.tasks, func(t *task) bool { return t.stage == dead || t.spec.Hook != model.Poststop }) {
		k.end(model.CauseFinished)
	}
}

// explainEnd tells a task that it ends because of another, if that is so.
func (k killer) explainEnd(t *task) {
	culprit := slices.IndexFunc(k.tasks, func(t *task) bool { return t.state.Failed })
	switch {
	case t.state.Failed:
	case culprit >= 0:
		name := k.tasks[culprit].id.Name
		k.record(t, model.TaskEvent{Type: EventSiblingFailed, Message: fmt.Sprintf("Task %q failed", name), Sibling: name})
	case k.endingFor() != model.CauseFinished:
	case leaderIsDead(k.tasks):
		k.addEvent(t, EventLeaderDead, "The leader task has finished")
	default:
		k.addEvent(t, EventMainDead, "The main tasks have finished")
	}
}

// endingFor returns the cause of an alloc that is winding down, as it stands.
func (k killer) endingFor() model.Cause {
	if k.report.Cause == "" {
		return model.CauseFinished
	}
	return k.report.Cause
}

// dueSignals takes each kill as far as is due, and returns the work of sending the signals.
func (k killer) dueSignals() (signals []func(context.Context)) {
	for _, t := range k.tasks {
		ending := &t.kill
		if t.stage != running || ending.reason == notKilled || ending.forced {
			continue
		}
		if !ending.signalled && (k.noDelay || k.due(ending.signalAt)) && mayStop(t, k.tasks) {
			timeout := k.killTimeout(t)
			ending.signalled, ending.forceAt = true, k.now.Add(timeout)
			if ending.reason == killedForGood {
				message := fmt.Sprintf("Stopping the task (%s); it has %v before it is killed", k.endingFor(), timeout)
				k.record(t, model.TaskEvent{Type: EventKilling, Message: message, Delay: timeout})
			}
			// No name, or a wrong one, leaves the choice to the driver.
			signal, _ := parseSignal(t.spec.KillSignal)
			signals = append(signals, k.afterPreStop(t, timeout, k.signaller(t, signal)))
		}
		if ending.signalled && k.due(ending.forceAt) {
			ending.forced = true
			signals = append(signals, k.retryDuringRun(t, func(ctx context.Context) error { return t.driver.Kill(ctx, t.id) }))
		}
	}
	return signals
}

func (k killer) killTimeout(t *task) time.Duration {
	if limit := k.node.config.MaxKillTimeout; limit > 0 {
		return min(t.spec.KillTimeout, limit)
	}
	return t.spec.KillTimeout
}

func (k killer) signaller(t *task, signal syscall.Signal) func(context.Context) {
	return k.retryDuringRun(t, func(ctx context.Context) error { return t.driver.Signal(ctx, t.id, signal) })
}

// retryDuringRun returns the work of calling the driver until it answers, or the task's present run is over.
func (k killer) retryDuringRun(t *task, call func(context.Context) error) func(context.Context) {
	ctx := t.runCtx
	return func(context.Context) {
		_ = keepTrying(ctx, forever, func() error { // it fails only when the run is over
			if ctx.Err() != nil {
				return nil
			}
			return ignoreUnknown(call(ctx))
		})
	}
}

// startOver has all tasks start again in their order, the one-shot ones too.
func (k killer) startOver(why string) {
	for _, t := range k.tasks {
		if t.spec.Hook == model.Poststop || t.stage == starting {
			continue
		}
		if t.stage != waiting {
			k.addEvent(t, EventRestartSignaled, "%s", why)
		}
		if t.stage == running {
			k.beginKill(t, killedToStartOver)
		} else {
			t.enter(waiting)
		}
	}
}
