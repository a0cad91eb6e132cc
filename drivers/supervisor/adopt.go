package supervisor

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"caravan/drivers/process"
	"caravan/internal/retry"
)

// Between these bounds grows the pause before another look at a record that its parent is about to settle.
const (
	firstLook = time.Millisecond
	lastLook  = time.Second
)

// adoptAll takes up the runs that are on disk. Those whose parent is still alive, as after an upgrade, are
// followed: this driver signals and reports them, while the parent keeps their output and exit status.
func (s *Supervisor) adoptAll(ctx context.Context) error {
	following, stop := context.WithCancel(ctx)
	s.stopFollowing = stop
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return err
	}
	parents, cgroups := map[process.Identity]context.Context{}, map[string]bool{}
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), recordSuffix) {
			continue
		}
		rec, ok := s.load(filepath.Join(s.dir, entry.Name()))
		if !ok {
			continue
		}
		if rec.Cgroup != nil && !rec.Settled {
			cgroups[rec.Cgroup.Name] = true
		}
		if err := s.adopt(following, rec, parents); err != nil {
			return err
		}
	}
	if s.tree != nil {
		return s.tree.Sweep(cgroups)
	}
	return nil
}

// adopt takes up one run. parents holds the lifetime of each earlier plugin that has been looked for.
func (s *Supervisor) adopt(following context.Context, rec Record, parents map[process.Identity]context.Context) (err error) {
	r := s.newRun(rec)
	s.runs[rec.ID] = r
	switch {
	case rec.Settled:
		r.finish(rec)
		return nil
	case rec.Boot != s.boot:
		s.takeOver(r, rec)
		return nil
	case rec.Main.PID != 0:
		r.main, err = process.Adopt(rec.Main)
		if err != nil && !errors.Is(err, process.ErrGone) {
			return err
		}
	}
	parent := parents[rec.Parent]
	if parent == nil {
		parent, err = s.lifetime(following, rec.Parent)
		if err != nil {
			return err
		}
		parents[rec.Parent] = parent
	}
	s.followers.Go(func() { s.follow(following, parent, r) })
	return nil
}

// load reads a record, or sets it aside.
func (s *Supervisor) load(path string) (Record, bool) {
	rec, err := ReadRecord(path)
	if err != nil { // its parent may have been writing it at that moment
		time.Sleep(firstLook)
		rec, err = ReadRecord(path)
	}
	if err != nil {
		s.log.Error("setting aside a task's damaged record", "path", path, "error", err)
		_ = os.Rename(path, path+".damaged") // if it stays, it is reported again
	}
	return rec, err == nil
}

// lifetime returns a context that ends with an earlier plugin, or with ctx.
func (s *Supervisor) lifetime(ctx context.Context, plugin process.Identity) (context.Context, error) {
	ctx, end := context.WithCancel(ctx)
	handle, err := process.Adopt(plugin)
	if err != nil {
		end()
		if errors.Is(err, process.ErrGone) {
			err = nil
		}
		return ctx, err
	}
	s.followers.Go(func() {
		defer end()
		defer handle.Close()
		_ = handle.Wait(ctx) // either way the context ends
	})
	return ctx, nil
}

// follow waits for a run's parent to settle it, and takes the run over if the parent dies first.
func (s *Supervisor) follow(following, parent context.Context, r *run) {
	if r.main != nil && parent.Err() == nil {
		_ = r.main.Wait(parent) // the loop below tells which of them ended
	}
	rec := r.record
	pauses := retry.Backoff(firstLook, lastLook)
	for following.Err() == nil {
		orphaned := parent.Err() != nil // asked first, so that the record is the parent's last word
		if latest, err := ReadRecord(s.recordPath(rec.ID)); err == nil {
			rec = latest
		}
		if rec.Settled {
			r.finish(rec)
			break
		}
		if orphaned && following.Err() == nil {
			s.takeOver(r, rec)
			return
		}
		_ = retry.Sleep(parent, pauses.NextBackOff()) // the next look tells whether the parent has ended
	}
	r.letGo()
}

func (s *Supervisor) takeOver(r *run, rec Record) {
	if err := s.attachOutput(r); err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.log.Error("a task's output could not be adopted", "task", FileName(rec.ID), "error", err)
	}
	rec.Parent = s.self
	s.save(rec)
	s.supervisors.Go(func() { s.supervise(r, rec) })
}
