package jobspec

import (
	"cmp"
	"io/fs"
	"path"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"caravan/model"
)

func compileTemplates(sources []*api.Template, task place) []model.Template {
	var templates []model.Template
	destinations := nameSet{}
	for i, in := range sources {
		at := task.nth("template", i)
		t := compileTemplate(in, at)
		destinations.add(at, "destination", path.Clean(t.Destination))
		templates = append(templates, t)
	}
	return templates
}

func compileTemplate(in *api.Template, at place) model.Template {
	t := model.Template{
		Source:        checkPath(at, "source", "", *in.SourcePath),
		Data:          *in.EmbeddedTmpl,
		Destination:   checkPath(at, "destination", "", *in.DestPath),
		LeftDelim:     cmp.Or(*in.LeftDelim, "{{"),
		RightDelim:    cmp.Or(*in.RightDelim, "}}"),
		Perms:         compilePerms(cmp.Or(*in.Perms, "0644"), at),
		UID:           owner(in.Uid),
		GID:           owner(in.Gid),
		Env:           *in.Envvars,
		Once:          *in.Once,
		ErrMissingKey: *in.ErrMissingKey,
		Splay:         atLeast(at, "splay", *in.Splay, 0),
	}
	at.require("destination", t.Destination)
	if t.Source == "" && t.Data == "" {
		at.errorf("", "needs data or source")
	}
	at.moot(t.Source != "" && t.Data != "", "source", "data is set too, and is used")
	at.moot(*in.VaultGrace != 0, "vault_grace", "a lease is renewed or replaced in good time by itself")
	if in.Wait != nil {
		t.WaitMin = atLeast(at, "wait.min", valueOf(in.Wait.Min), 0)
		t.WaitMax = atLeast(at, "wait.max", cmp.Or(valueOf(in.Wait.Max), 4*t.WaitMin), t.WaitMin)
	}
	compileChange(in, &t, at)
	return t
}

// owner returns nil for a negative ID, which like none leaves the owner as it is.
func owner(id *int) *int {
	if id == nil || *id < 0 {
		return nil
	}
	return new(*id)
}

func compilePerms(octal string, at place) fs.FileMode {
	bits, err := strconv.ParseUint(octal, 8, 12)
	if err != nil {
		at.errorf("perms", `%q is not an octal mode such as "0644"`, octal)
	}
	mode := fs.FileMode(bits) & fs.ModePerm
	for i, special := range []fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if bits&(0o1000<<i) != 0 {
			mode |= special
		}
	}
	return mode
}

func compileChange(in *api.Template, t *model.Template, at place) {
	t.ChangeMode = oneOf(at, "change_mode", cmp.Or(*in.ChangeMode, string(model.ChangeRestart)),
		model.ChangeNoop, model.ChangeRestart, model.ChangeSignal, model.ChangeScript)
	at.moot(t.ChangeMode != model.ChangeSignal && *in.ChangeSignal != "", "change_signal", `change_mode is not "signal"`)
	at.moot(t.ChangeMode != model.ChangeScript && in.ChangeScript != nil, "change_script", `change_mode is not "script"`)
	switch script := in.ChangeScript; {
	case t.ChangeMode == model.ChangeSignal:
		at.require("change_signal", *in.ChangeSignal)
		t.ChangeSignal = checkSignal(at, "change_signal", *in.ChangeSignal)
		if t.Env {
			at.errorf("change_mode", `a signal cannot give a task a new environment; with env = true use "restart"`)
		}
	case t.ChangeMode == model.ChangeScript && script == nil:
		at.errorf("change_mode", `"script" needs a change_script block`)
	case t.ChangeMode == model.ChangeScript:
		at.require("change_script.command", *script.Command)
		t.ChangeScript = &model.Script{
			Command:          *script.Command,
			Args:             script.Args,
			Timeout:          atLeast(at, "change_script.timeout", *script.Timeout, 0),
			FailOnError:      *script.FailOnError,
			RunOnFirstRender: *script.RunOnFirstRender,
		}
	}
}
