package alloc

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"caravan/drivers"
	"caravan/model"
)

// staleness is what a task is owed because its templates have changed. Changes that come while it waits out
// the splay are dealt with together.
type staleness struct {
	at      time.Time // zero if nothing is owed
	restart bool
	signals []string
	scripts []model.Script
}

// with adds the change of one template. Chance is a random number from 0 to 1.
func (s staleness) with(changed model.Template, now time.Time, chance float64) staleness {
	switch mode, script := changed.ChangeMode, changed.ChangeScript; {
	case mode == model.ChangeRestart:
		s.restart = true
	case mode == model.ChangeSignal:
		if !slices.Contains(s.signals, changed.ChangeSignal) {
			s.signals = append(s.signals, changed.ChangeSignal)
		}
	case mode == model.ChangeScript && script != nil:
		same := func(other model.Script) bool {
			return other.Command == script.Command && slices.Equal(other.Args, script.Args)
		}
		if !slices.ContainsFunc(s.scripts, same) {
			s.scripts = append(s.scripts, *script)
		}
	default:
		return s
	}
	if s.at.IsZero() {
		s.at = now.Add(time.Duration(chance * float64(changed.Splay)))
	}
	return s
}

// followTemplates reports each change to a kit's files, until the kit is dropped or none can change.
func (r *Runner) followTemplates(t *task, k *kit) {
	defer k.templates.Close()
	for k.templates.Live() {
		heralded := 0
		changed, err := k.templates.Next(k.ctx, func(changing model.Template) error {
			noted := make(chan struct{})
			if !r.crew.post(func() { t.changing++; r.noteChange(t, changing); close(noted) }) {
				return r.crew.ctx.Err()
			}
			<-noted
			heralded++
			return nil
		})
		if r.crew.ctx.Err() != nil {
			return
		}
		r.crew.post(func() {
			t.changing -= heralded
			if k.isKept() {
				r.templatesChanged(t, changed, err)
			}
		})
		if err != nil {
			return
		}
	}
}

// resumeTemplates takes up a running task's kit. The task is owed what changed while no runner was there, and what
// the last one did not get to tell it.
func (r *Runner) resumeTemplates(t *task, l *launch) {
	var templates []model.Template
	var err error
	t.kit, templates = l.resumeKit()
	if t.kit.templates != nil {
		_, err = t.kit.templates.Resume(r.crew.ctx, func(changing model.Template) error {
			r.noteChange(t, changing)
			return nil
		})
	}
	r.keepKit(t)
	if r.crew.ctx.Err() == nil {
		r.templatesChanged(t, r.note.owed(t, templates), err)
	}
}

// noteChange writes down that a file is about to change, so that its change_mode outlives a crash of the agent.
func (r *Runner) noteChange(t *task, changing model.Template) {
	r.note.owe(t, changing)
	r.saveNote()
}

// settleChanges strikes a task's changes from the note once all have been dealt with.
func (r *Runner) settleChanges(t *task) {
	if t.stale.at.IsZero() && t.changing == 0 {
		r.note.settle(t)
	}
}

func (r *Runner) templatesChanged(t *task, changed []model.Template, err error) {
	if !r.isWanted(t) {
		return
	}
	if err != nil {
		r.fail(t, model.CauseTaskFailed, EventTemplate, err.Error())
		return
	}
	for _, spec := range changed {
		t.stale = t.stale.with(spec, r.now, rand.Float64())
	}
}

func (r *Runner) runFirstScripts(t *task) {
	if t.kit != nil && len(t.kit.firstScripts) > 0 {
		t.stale.at, t.stale.scripts, t.kit.firstScripts = r.now, t.kit.firstScripts, nil
	}
}

// reactToTemplates gives the running tasks what they are owed.
func (r *Runner) reactToTemplates() {
	for _, t := range r.tasks {
		if !t.stale.at.IsZero() && t.isUp() && !r.isWindingDown() && r.due(t.stale.at) {
			r.applyChanges(t)
		}
		r.settleChanges(t)
	}
}

// applyChanges restarts a task, which makes the rest needless, or else sends its signals and runs its scripts.
func (r *Runner) applyChanges(t *task) {
	owed := t.stale
	t.stale = (staleness{})
	if owed.restart {
		r.tell(t, EventRestartSignaled, "A template with change_mode restart has changed")
		r.condemn(t, killedForTemplates)
		return
	}
	for _, name := range owed.signals {
		signal, err := parseSignal(name)
		if err != nil {
			r.fail(t, model.CauseTaskFailed, EventTemplate, err.Error())
			return
		}
		r.tell(t, EventSignaling, "A template has changed; sending %s", name)
		r.deliver(t, r.signaller(t, signal))
	}
	for _, script := range owed.scripts {
		r.deliver(t, r.changeScript(t, script))
	}
}

// deliver has a helper tell a task of a change, which stays in the note until that is done.
func (r *Runner) deliver(t *task, work func(context.Context)) {
	t.changing++
	r.crew.spawn(func(ctx context.Context) {
		work(ctx)
		if ctx.Err() == nil {
			r.crew.post(func() { t.changing-- })
		}
	})
}

func (r *Runner) changeScript(t *task, script model.Script) func(context.Context) {
	run := t.runCtx
	return func(context.Context) {
		ctx, cancel := context.WithTimeout(run, script.Timeout)
		defer cancel()
		exit, err := t.driver.Exec(ctx, t.id, drivers.Command{Argv: append([]string{script.Command}, script.Args...)})
		switch {
		case ctx.Err() != nil:
			err = errors.New("it did not end within " + script.Timeout.String())
		case err == nil && !exit.Success():
			err = errors.New(describeExit(exit))
		}
		r.crew.post(func() {
			switch {
			case run.Err() != nil || !t.isUp(): // the script went down with its task
			case err == nil:
				r.tell(t, EventHookMessage, "Ran the template's script %s", script.Command)
			case script.FailOnError:
				r.fail(t, model.CauseTaskFailed, EventHookFailed, "The template's script "+script.Command+" failed: "+err.Error())
			default:
				r.tell(t, EventHookFailed, "The template's script %s failed: %v", script.Command, err)
			}
		})
	}
}
