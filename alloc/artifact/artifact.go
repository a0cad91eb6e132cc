// Package artifact downloads what a task needs before it starts.
//
// An artifact is fetched, verified and unpacked in a staging folder that belongs to no task. Only then is it
// copied to its destination, through os.Root, so that no link that a task has planted can lead it elsewhere.
package artifact

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"caravan/alloc/allocdir"
	"caravan/alloc/confine"
	"caravan/model"
)

// The default limits.
const (
	defaultBytes   = 10 << 30
	defaultFiles   = 100_000
	defaultTimeout = 30 * time.Minute
)

// Limits bounds one artifact. A zero field stands for its default.
type Limits struct {
	Bytes   int64         // of the download, and again of what it unpacks to
	Files   int           // that an archive or a repository holds, folders included
	Timeout time.Duration // for all of it
}

// Task says where artifacts go.
type Task struct {
	AllocDir string
	Name     string
	// UID and GID are given the artifacts that say chown. Nil leaves them to the agent's user.
	UID, GID *int
	// InMemory keeps an artifact off the disk on its way, which takes root.
	InMemory bool
	// Ahead, if set, is a folder in which FetchAhead may have left the artifact.
	Ahead string
}

// fetch is one attempt at one artifact.
type fetch struct {
	spec    model.Artifact
	source  source
	limits  Limits
	staging string
}

// Fetch downloads an artifact, whose strings must be interpolated already. Its errors hold no credentials.
func Fetch(ctx context.Context, spec model.Artifact, task Task, limits Limits) error {
	return attempt(ctx, spec, limits, func(ctx context.Context, f *fetch) error { return f.fetchInto(ctx, task) })
}

// FetchAhead downloads and checks an artifact before its task has a folder, and leaves it in dir for one Fetch.
func FetchAhead(ctx context.Context, spec model.Artifact, dir string, limits Limits) error {
	return attempt(ctx, spec, limits, func(ctx context.Context, f *fetch) (err error) {
		if _, err := os.Stat(f.ahead(dir)); err == nil {
			return nil
		}
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		if f.staging, err = os.MkdirTemp(dir, ""); err != nil {
			return err
		}
		defer os.RemoveAll(f.staging)
		if err := f.gather(ctx); err != nil {
			return err
		}
		if _, err := f.choosePart(os.DirFS(f.tree())); err != nil {
			return final(err)
		}
		return os.Rename(f.tree(), f.ahead(dir))
	})
}

// ahead returns where this very artifact is in a folder of those that were fetched ahead.
func (f *fetch) ahead(dir string) string {
	return filepath.Join(dir, fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%#v", f.spec))))
}

// attempt does some work on an artifact within its limits.
func attempt(ctx context.Context, spec model.Artifact, limits Limits, work func(context.Context, *fetch) error) (err error) {
	f := &fetch{spec: spec, limits: Limits{
		cmp.Or(limits.Bytes, defaultBytes), cmp.Or(limits.Files, defaultFiles), cmp.Or(limits.Timeout, defaultTimeout),
	}}
	timed, cancel := context.WithTimeoutCause(ctx, f.limits.Timeout, fmt.Errorf("it took longer than %v", f.limits.Timeout))
	defer cancel()
	if f.source, err = parseSource(spec); err != nil {
		return f.failure(final(err))
	}
	err = work(timed, f)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		return f.failure(cmp.Or(context.Cause(timed), err))
	}
}

func (f *fetch) fetchInto(ctx context.Context, task Task) error {
	root, destination, err := confine.Task{AllocDir: task.AllocDir, Name: task.Name}.Open(cmp.Or(f.spec.Destination, "local"))
	if err != nil {
		return final(err)
	}
	defer root.Close()
	scratch := allocdir.ScratchOf(task.AllocDir, task.Name)
	defer scratch.Drop()
	if err := scratch.Make(task.InMemory); err != nil {
		return err
	}
	// The git of an agent that was killed may still write to the folder of its own attempt.
	f.staging, err = os.MkdirTemp(string(scratch), "")
	if err != nil {
		return err
	}

	if task.Ahead == "" || os.Rename(f.ahead(task.Ahead), f.tree()) != nil {
		if err := f.gather(ctx); err != nil {
			return err
		}
	}
	var owner confine.Owner
	if f.spec.Chown {
		owner = confine.Owner{UID: task.UID, GID: task.GID}
	}
	return f.install(ctx, target{root, destination, owner, map[uint64]string{}})
}

// gather brings the artifact's files into its tree.
func (f *fetch) gather(ctx context.Context) error {
	get := f.download
	if f.source.git {
		get = f.clone
	}
	if err := get(ctx); err != nil {
		return err
	}
	return f.checkSize(f.tree())
}

// tree is the folder in which the artifact's files are gathered.
func (f *fetch) tree() string { return filepath.Join(f.staging, "tree") }
