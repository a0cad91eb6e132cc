package template

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-envparse"

	"caravan/alloc/confine"
	"caravan/internal/text"
	"caravan/model"
)

const (
	defaultPerms = 0o644
	// waitFactor gives the longest wait of a template that names only the shortest.
	waitFactor = 4
)

// file is one template and the file that it is rendered to.
type file struct {
	spec   model.Template
	task   *Task
	reads  *reads
	digest digestFile
	// touched is set when something that the template read may have changed.
	touched atomic.Bool
	env     atomic.Pointer[map[string]string]

	rendered bool
	// missing and outdated are those of the last rendering.
	missing, outdated []model.Wait
	// While a change waits to be rendered, these say when it will be, and how far further changes can put that off.
	due, latest time.Time
}

// moment says whether the task is there to be disturbed by a rendering.
type moment bool

const (
	beforeStart  moment = false
	whileRunning moment = true
)

// settled reports whether the file is never to be rendered again.
func (f *file) settled() bool { return f.spec.Once && f.rendered }

// stale reports whether something that the template read has changed since this was last asked.
func (f *file) stale() bool { return f.touched.Swap(false) && f.reads.refresh() }

// isDue reports whether a change has happened and has been waited for long enough.
func (f *file) isDue(now time.Time) bool {
	if f.stale() {
		if f.due.IsZero() {
			f.latest = now.Add(cmp.Or(f.spec.WaitMax, waitFactor*f.spec.WaitMin))
		}
		f.due = now.Add(min(f.spec.WaitMin, f.latest.Sub(now)))
	}
	return !f.due.IsZero() && !now.Before(f.due)
}

// update renders the template, and reports whether that changed the file.
func (f *file) update(ctx context.Context, when moment, beforeWrite BeforeWrite) (wrote bool, err error) {
	f.due = time.Time{}
	content, err := f.render(ctx, when)
	if when == whileRunning && errors.Is(err, fs.ErrNotExist) && f.digest.holds(nil) {
		// The task has removed the source of a template that reads no values, so nothing could change the file anyway.
		return false, nil
	}
	if err == nil && len(f.missing) == 0 {
		wrote, err = f.store(content, when, beforeWrite)
	}
	if err != nil {
		return false, fmt.Errorf("template for %s: %w", f.spec.Destination, err)
	}
	if f.settled() {
		f.reads.close()
	}
	return wrote, nil
}

func (f *file) render(ctx context.Context, when moment) ([]byte, error) {
	data, err := f.data()
	if err != nil {
		return nil, fmt.Errorf("read its source: %w", err)
	}
	f.reads.begin()
	defer f.reads.end()
	r := &rendering{task: f.task, reads: f.reads, when: when, budget: newBudget(ctx)}
	content, err := r.render(data, &f.spec)
	f.missing, f.outdated = r.missing, r.outdated
	return content, err
}

// data returns the template's text. A source is taken byte for byte, as the task may need its line ends or its
// encoding, unless it defines variables: in UTF-16 none of its actions would be found.
func (f *file) data() (string, error) {
	if f.spec.Data != "" || f.spec.Source == "" {
		return f.spec.Data, nil
	}
	source, _, err := f.task.readFile(f.spec.Source)
	if err == nil && f.spec.Env {
		source, err = text.Decode(f.spec.Source, source)
	}
	return string(source), err
}

func (f *file) store(content []byte, when moment, beforeWrite BeforeWrite) (wrote bool, err error) {
	// Other output from the same values is no change. The template holds a timestamp or a random password, the task
	// has edited the file, or this is a newer agent. Writing it would restart the task with each restart of the agent.
	digest := f.reads.digest(f.task.Secret)
	if when == whileRunning && f.digest.holds(digest) {
		if f.rendered {
			return false, nil
		}
		f.rendered = true
		return false, f.defineEnv(content) // the task has removed the file, or spoilt it
	}
	if err := f.defineEnv(content); err != nil {
		return false, err
	}
	// Were the old digest to outlast a crash, and the values to change back, the new file would pass for current.
	if err := f.digest.remove(); err != nil {
		return false, err
	}
	wrote = !f.isOnDisk(content, when)
	if wrote && beforeWrite != nil {
		err = beforeWrite(f.spec)
	}
	if wrote && err == nil {
		err = f.write(content)
	}
	if err != nil {
		return false, err
	}
	f.digest.write(digest)
	f.rendered = true
	return wrote, nil
}

// isOnDisk reports whether the file has the content. Before a start its owner and mode must be right too, since it
// may be from an earlier version of the job, on a sticky disk. A running task may change those as it likes.
func (f *file) isOnDisk(content []byte, when moment) bool {
	old, info, err := f.task.readFile(f.spec.Destination)
	if err != nil || !bytes.Equal(old, content) {
		return false
	}
	return when == whileRunning || info.Mode() == f.perms() && f.owner().Owns(info)
}

func (f *file) perms() fs.FileMode { return cmp.Or(f.spec.Perms, defaultPerms) }

func (f *file) owner() confine.Owner {
	return confine.Owner{UID: cmp.Or(f.spec.UID, f.task.UID), GID: cmp.Or(f.spec.GID, f.task.GID)}
}

func (f *file) write(content []byte) error {
	root, name, err := f.task.folders().Open(f.spec.Destination)
	if err != nil {
		return err
	}
	defer root.Close()
	return confine.Replace(root, name, bytes.NewReader(content), f.perms(), f.owner())
}

// adopt takes the file that an earlier agent wrote, if it is still usable, as the last rendering.
func (f *file) adopt() {
	content, _, err := f.task.readFile(f.spec.Destination)
	f.rendered = err == nil && f.defineEnv(content) == nil
}

func (f *file) defineEnv(content []byte) error {
	if !f.spec.Env {
		return nil
	}
	env, err := parseEnv(content)
	if err == nil {
		f.env.Store(&env)
	}
	return err
}

func parseEnv(content []byte) (map[string]string, error) {
	content, err := text.Decode("output", content)
	if err != nil {
		return nil, fmt.Errorf("env = true, but %w", err)
	}
	env, err := envparse.Parse(bytes.NewReader(content))
	if bad, ok := errors.AsType[*envparse.ParseError](err); ok {
		// The parser's own message can quote a part of the line.
		return nil, fmt.Errorf("env = true, but line %d of the output is not NAME=VALUE within 64 KB: "+
			"pass values with quotes or line breaks through toJSON", bad.Line)
	}
	return env, err
}
