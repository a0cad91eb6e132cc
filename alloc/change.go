package alloc

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"caravan/model"
)

// change is a template or a token that has changed under a running task, and how the task wants to be told.
type change struct {
	key     string // tells it from the task's others, in the note
	subject string // for events
	mode    model.ChangeMode
	signal  string
	script  *model.Script
	// The task is told after the delay, and a random part of the splay.
	delay, splay time.Duration
}

func templateChange(spec model.Template) change {
	return change{spec.Destination, "A template", spec.ChangeMode, spec.ChangeSignal, spec.ChangeScript, 0, spec.Splay}
}

func templateChanges(specs []model.Template) (changes []change) {
	for _, spec := range specs {
		changes = append(changes, templateChange(spec))
	}
	return changes
}

// pendingChanges is what a task is owed because its templates or tokens have changed. Changes that come while it waits
// out the splay are dealt with together.
type pendingChanges struct {
	at      time.Time // zero if nothing is owed
	subject string    // of the change that restarts the task, or else of the first
	restart bool
	signals []string
	scripts []model.Script
}

// with adds one change. Chance is a random number from 0 to 1.
func (p pendingChanges) with(changed change, now time.Time, chance float64) pendingChanges {
	switch mode, script := changed.mode, changed.script; {
	case mode == model.ChangeRestart:
		p.restart, p.subject = true, changed.subject
	case mode == model.ChangeSignal:
		if !slices.Contains(p.signals, changed.signal) {
			p.signals = append(p.signals, changed.signal)
		}
	case mode == model.ChangeScript && script != nil:
		same := func(other model.Script) bool {
			return other.Command == script.Command && slices.Equal(other.Args, script.Args)
		}
		if !slices.ContainsFunc(p.scripts, same) {
			p.scripts = append(p.scripts, *script)
		}
	default:
		return p
	}
	if p.at.IsZero() {
		p.at, p.subject = now.Add(changed.delay+time.Duration(chance*float64(changed.splay))), changed.subject
	}
	return p
}

// changeHandler applies change_mode: it tells tasks that their templates or tokens have changed.
type changeHandler struct {
	*state

	killer killer
}

// follow reports each change to a task's files, until its setup is dropped or none can change.
func (c changeHandler) follow(t *task, setup *taskSetup) {
	defer setup.templates.Close()
	for setup.templates.Live() {
		announced := 0
		changed, err := setup.templates.Next(setup.ctx, func(changing model.Template) error {
			return c.announce(t, templateChange(changing), &announced)
		})
		if c.workers.ctx.Err() != nil {
			return
		}
		c.workers.post(func() {
			t.changesUnderWay -= announced
			if setup.isKept() {
				c.changed(t, templateChanges(changed), err)
			}
		})
		if err != nil {
			return
		}
	}
}

// announce has a worker's change noted before it is made, and counts it. The worker takes its count off changesUnderWay
// when it reports the result.
func (c changeHandler) announce(t *task, changing change, count *int) error {
	noted := make(chan struct{})
	if !c.workers.post(func() { t.changesUnderWay++; c.noteChange(t, changing); close(noted) }) {
		return c.workers.ctx.Err()
	}
	<-noted
	*count++
	return nil
}

// catchUp renders the templates of a task that an earlier runner started, and notes those that change.
func (c changeHandler) catchUp(t *task, setup *taskSetup) error {
	if setup.templates == nil {
		return nil
	}
	_, err := setup.templates.Resume(c.workers.ctx, func(changing model.Template) error {
		c.noteChange(t, templateChange(changing))
		return nil
	})
	return err
}

// noteChange writes down that a file is about to change, so that its change_mode outlives a crash of the agent.
func (c changeHandler) noteChange(t *task, changing change) {
	c.note.addPending(t, changing)
	c.note.save()
}

// clearIfApplied removes a task's changes from the note once all have been dealt with.
func (c changeHandler) clearIfApplied(t *task) {
	if t.pending.at.IsZero() && t.changesUnderWay == 0 {
		c.note.clearPending(t)
	}
}

// changed takes in the result of rendering a task's templates anew, or of replacing its tokens.
func (c changeHandler) changed(t *task, changes []change, err error) {
	if !c.isWanted(t) {
		return
	}
	if err != nil {
		c.fail(t, model.CauseTaskFailed, EventTemplate, err.Error())
		return
	}
	for _, one := range changes {
		t.pending = t.pending.with(one, c.now, rand.Float64())
	}
}

func (c changeHandler) queueFirstScripts(t *task) {
	if t.setup != nil && len(t.setup.firstScripts) > 0 {
		t.pending.at, t.pending.scripts, t.setup.firstScripts = c.now, t.setup.firstScripts, nil
	}
}

// applyDue gives the running tasks what they are owed.
func (c changeHandler) applyDue() {
	for _, t := range c.tasks {
		if !t.pending.at.IsZero() && t.isUp() && !c.isWindingDown() && c.due(t.pending.at) {
			c.apply(t)
		}
		c.clearIfApplied(t)
	}
}

// apply restarts a task, which makes the rest needless, or else sends its signals and runs its scripts.
func (c changeHandler) apply(t *task) {
	owed := t.pending
	t.pending = pendingChanges{}
	if owed.restart && !c.mayRestartForChange(t) {
		t.pending = pendingChanges{at: owed.at, restart: true, subject: owed.subject} // its signals and scripts do not wait
	} else if owed.restart {
		c.addEvent(t, EventRestartSignaled, "%s with change_mode restart has changed", owed.subject)
		c.killer.beginKill(t, killedForTemplates)
		return
	}
	for _, name := range owed.signals {
		signal, err := parseSignal(name)
		if err != nil {
			c.fail(t, model.CauseTaskFailed, EventTemplate, err.Error())
			return
		}
		c.record(t, model.TaskEvent{Type: EventSignaling, Message: owed.subject + " has changed; sending " + name, Signal: name})
		c.deliver(t, c.killer.signaller(t, signal))
	}
	for _, script := range owed.scripts {
		c.deliver(t, c.changeScript(t, script))
	}
}

// deliver has a worker tell a task of a change, which stays in the note until that is done.
func (c changeHandler) deliver(t *task, work func(context.Context)) {
	t.changesUnderWay++
	c.workers.spawn(func(ctx context.Context) {
		work(ctx)
		if ctx.Err() == nil {
			c.workers.post(func() { t.changesUnderWay-- })
		}
	})
}

func (c changeHandler) changeScript(t *task, script model.Script) func(context.Context) {
	run, argv := t.runCtx, c.argvIn(t, append([]string{script.Command}, script.Args...))
	return func(context.Context) {
		err := t.execWithin(run, script.Timeout, argv)
		c.workers.post(func() {
			switch {
			case run.Err() != nil || !t.isUp(): // the script went down with its task
			case err == nil:
				c.addEvent(t, EventHookMessage, "Ran the template's script %s", argv[0])
			case script.FailOnError:
				c.fail(t, model.CauseTaskFailed, EventHookFailed, "The template's script "+argv[0]+" failed: "+err.Error())
			default:
				c.addEvent(t, EventHookFailed, "The template's script %s failed: %v", argv[0], err)
			}
		})
	}
}
