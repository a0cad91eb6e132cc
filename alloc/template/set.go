// Package template renders a task's templates, in the language of consul-template, and keeps them up to date.
//
// Rendering notes what it reads and subscribes to that alone, so a template costs nothing until one of its own
// values changes. A digest of those values is kept beside the task's folder, so that the next agent can tell whether
// any has changed while none was running.
package template

import (
	"context"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"caravan/alloc/allocdir"
	"caravan/alloc/credentials"
	"caravan/alloc/vault"
	"caravan/internal/bell"
	"caravan/internal/times"
	"caravan/model"
)

// Task is what templates know about the task that they are for.
type Task struct {
	model.Workload
	// AllocDir is the alloc's folder. The task's own is the one in it that has the task's name.
	AllocDir string
	// Env is what the env function reads: the task's environment, and the node's properties under the names
	// that interpolation uses, such as attr.cpu.arch.
	Env map[string]string
	// Sensitive lists the values of the task's secret blocks, which Env may hold.
	Sensitive []string
	// Credentials, unless it is nil, has the present values of the tokens in Env.
	Credentials *credentials.Set
	// Vault is nil for a task that reads variables in place of secrets.
	Vault *vault.Session
	// Waiting, unless it is nil, is told by Render and Next whenever there is a change in what the templates lack.
	Waiting func([]model.Wait)
	// UID and GID own the files whose templates name no owner. Nil leaves them to the agent's user.
	UID, GID *int
	// Secret keys the digests of what the templates have read, which would otherwise let anyone with a copy of the
	// disk try out passwords. It must be the same after the agent has restarted.
	Secret []byte
	// Watch returns a channel that gets a value after each change in a folder.
	Watch func(folder *os.File) (changed <-chan struct{}, stop func(), err error)
}

// BeforeWrite is called just before a running task's file is replaced. Afterwards the file no longer shows that there
// was a change, so this is the moment to record it. An error leaves the file as it is.
type BeforeWrite func(changing model.Template) error

// Set manages the templates of one task. Its methods are for one goroutine at a time, except Env.
// Its errors hold no secret values.
type Set struct {
	files []*file
	wake  bell.Bell
	waits waitReporter
}

// New returns the set of a task's templates. Their Source and Destination must be interpolated already.
func New(task Task, specs []model.Template, source Source) *Set {
	s := &Set{wake: bell.New(), waits: waitReporter{task: &task}}
	for i, spec := range specs {
		f := &file{spec: spec, task: &task, digest: digestFile(allocdir.TemplateDigest(task.AllocDir, task.Task, i))}
		f.reads = newReads(source, func() { s.touch(&f.touched) })
		s.files = append(s.files, f)
	}
	return s
}

func (s *Set) touch(flag *atomic.Bool) {
	flag.Store(true)
	s.wake.Ring()
}

// Render brings every file up to date, and returns the templates whose files it had to write. While values
// are missing it blocks.
func (s *Set) Render(ctx context.Context) ([]model.Template, error) {
	written := map[*file]bool{}
	for first := true; ; first = false {
		var missing []model.Wait
		for _, f := range s.files {
			if f.settled() || !first && !f.stale() {
				missing = append(missing, f.missing...)
				continue
			}
			wrote, err := f.update(ctx, beforeStart, nil)
			if err != nil {
				return nil, err
			}
			written[f] = written[f] || wrote
			missing = append(missing, f.missing...)
		}
		s.waits.report(missing)
		if len(missing) == 0 {
			return s.specs(written), nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-s.wake:
		}
	}
}

// Resume is Render for a task that runs already: it never blocks, and leaves alone the files of templates
// that say once, that miss a value, or whose values are as they were.
func (s *Set) Resume(ctx context.Context, beforeWrite BeforeWrite) ([]model.Template, error) {
	for _, f := range s.files {
		f.adopt()
	}
	return s.update(ctx, beforeWrite, func(f *file) bool { return !f.settled() })
}

// Live reports whether any template can still change, so that Next is worth calling.
func (s *Set) Live() bool {
	return slices.ContainsFunc(s.files, func(f *file) bool { return f.reads.any() })
}

// Next blocks until a change in the cluster has changed some files, and returns their templates.
// A template that comes to miss a value keeps its file until the value is back.
func (s *Set) Next(ctx context.Context, beforeWrite BeforeWrite) ([]model.Template, error) {
	for ctx.Err() == nil {
		now := time.Now()
		changed, err := s.update(ctx, beforeWrite, func(f *file) bool { return f.isDue(now) })
		if len(changed) > 0 || err != nil {
			return changed, err
		}
		var waits []model.Wait
		for _, f := range s.files {
			waits = slices.Concat(waits, f.missing, f.outdated)
		}
		s.waits.report(waits)
		select {
		case <-ctx.Done():
		case <-s.wake:
		case <-s.alarm():
		}
	}
	return nil, ctx.Err()
}

// alarm fires when the first wait runs out. It is nil if no template is waiting.
func (s *Set) alarm() <-chan time.Time {
	var first time.Time
	for _, f := range s.files {
		first = times.Earliest(first, f.due)
	}
	if first.IsZero() {
		return nil
	}
	return time.After(time.Until(first))
}

// update renders the files that it picks. Even with an error, it returns the templates of those it wrote.
func (s *Set) update(ctx context.Context, beforeWrite BeforeWrite, picks func(*file) bool) (changed []model.Template, err error) {
	for _, f := range s.files {
		if !picks(f) {
			continue
		}
		wrote, err := f.update(ctx, whileRunning, beforeWrite)
		if err != nil {
			return changed, err
		}
		if wrote {
			changed = append(changed, f.spec)
		}
	}
	return changed, nil
}

func (s *Set) specs(picked map[*file]bool) []model.Template {
	var specs []model.Template
	for _, f := range s.files {
		if picked[f] {
			specs = append(specs, f.spec)
		}
	}
	return specs
}

// Env returns the variables that the templates with env = true define. Later templates win.
func (s *Set) Env() map[string]string {
	env := map[string]string{}
	for _, f := range s.files {
		if defined := f.env.Load(); defined != nil {
			maps.Copy(env, *defined)
		}
	}
	return env
}

// Close ends the set's subscriptions.
func (s *Set) Close() {
	for _, f := range s.files {
		f.reads.close()
	}
}
