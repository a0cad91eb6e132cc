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
		changed, err := k.templates.Next(k.ctx)
		if k.ctx.Err() != nil {
			return
		}
		r.crew.post(func() {
			if k.isKept() {
				r.templatesChanged(t, changed, err)
			}
		})
		if err != nil {
			return
		}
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
	// The files are up to date now, so a later runner could not tell that a restart is still owed.
	if t.stale.restart && t.stage == running {
		r.note.editTask(t).Stale = true
	}
}

func (r *Runner) runFirstScripts(t *task) {
	if t.kit != nil && len(t.kit.firstScripts) > 0 {
		t.stale.at, t.stale.scripts, t.kit.firstScripts = r.now, t.kit.firstScripts, nil
	}
}

// reactToTemplates gives the running tasks what they are owed. A restart makes the rest needless.
func (r *Runner) reactToTemplates() {
	for _, t := range r.tasks {
		if t.stale.at.IsZero() || !t.isUp() || r.isWindingDown() || !r.due(t.stale.at) {
			continue
		}
		owed := t.stale
		if t.stale = (staleness{}); owed.restart {
			r.tell(t, EventRestartSignaled, "A template with change_mode restart has changed")
			r.condemn(t, killedForTemplates)
			continue
		}
		for _, name := range owed.signals {
			signal, err := parseSignal(name)
			if err != nil {
				r.fail(t, model.CauseTaskFailed, EventTemplate, err.Error())
				break
			}
			r.tell(t, EventSignaling, "A template has changed; sending %s", name)
			r.crew.spawn(r.signaller(t, signal))
		}
		for _, script := range owed.scripts {
			r.runScript(t, script)
		}
	}
}

func (r *Runner) runScript(t *task, script model.Script) {
	run := t.runCtx
	r.crew.spawn(func(context.Context) {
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
	})
}
