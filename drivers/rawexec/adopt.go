package rawexec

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
func (d *Driver) adoptAll(ctx context.Context) error {
	following, stop := context.WithCancel(ctx)
	d.stopFollowing = stop
	entries, err := os.ReadDir(d.dir)
	if err != nil {
		return err
	}
	parents, cgroups := map[process.Identity]context.Context{}, map[string]bool{}
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), recordSuffix) {
			continue
		}
		rec, ok := d.load(filepath.Join(d.dir, entry.Name()))
		if !ok {
			continue
		}
		if rec.Cgroup != nil && !rec.Settled {
			cgroups[rec.Cgroup.Name] = true
		}
		if err := d.adopt(following, rec, parents); err != nil {
			return err
		}
	}
	if d.tree != nil {
		return d.tree.Sweep(cgroups)
	}
	return nil
}

// adopt takes up one run. parents holds the lifetime of each earlier plugin that has been looked for.
func (d *Driver) adopt(following context.Context, rec record, parents map[process.Identity]context.Context) (err error) {
	r := d.newRun(rec)
	d.runs[rec.ID] = r
	switch {
	case rec.Settled:
		r.finish(rec)
		return nil
	case rec.Boot != d.boot:
		d.takeOver(r, rec)
		return nil
	case rec.Main.PID != 0:
		r.main, err = process.Adopt(rec.Main)
		if err != nil && !errors.Is(err, process.ErrGone) {
			return err
		}
	}
	parent := parents[rec.Parent]
	if parent == nil {
		parent, err = d.lifetime(following, rec.Parent)
		if err != nil {
			return err
		}
		parents[rec.Parent] = parent
	}
	d.followers.Go(func() { d.follow(following, parent, r) })
	return nil
}

// load reads a record, or sets it aside.
func (d *Driver) load(path string) (record, bool) {
	rec, err := readRecord(path)
	if err != nil { // its parent may have been writing it at that moment
		time.Sleep(firstLook)
		rec, err = readRecord(path)
	}
	if err != nil {
		d.log.Error("setting aside a task's damaged record", "path", path, "error", err)
		_ = os.Rename(path, path+".damaged") // if it stays, it is reported again
	}
	return rec, err == nil
}

// lifetime returns a context that ends with an earlier plugin, or with ctx.
func (d *Driver) lifetime(ctx context.Context, plugin process.Identity) (context.Context, error) {
	ctx, end := context.WithCancel(ctx)
	handle, err := process.Adopt(plugin)
	if err != nil {
		end()
		if errors.Is(err, process.ErrGone) {
			err = nil
		}
		return ctx, err
	}
	d.followers.Go(func() {
		defer end()
		defer handle.Close()
		_ = handle.Wait(ctx) // either way the context ends
	})
	return ctx, nil
}

// follow waits for a run's parent to settle it, and takes the run over if the parent dies first.
func (d *Driver) follow(following, parent context.Context, r *run) {
	if r.main != nil && parent.Err() == nil {
		_ = r.main.Wait(parent) // the loop below tells which of them ended
	}
	rec := r.record
	pauses := retry.Backoff(firstLook, lastLook)
	for following.Err() == nil {
		orphaned := parent.Err() != nil // asked first, so that the record is the parent's last word
		if latest, err := readRecord(d.recordPath(rec.ID)); err == nil {
			rec = latest
		}
		if rec.Settled {
			r.finish(rec)
			break
		}
		if orphaned && following.Err() == nil {
			d.takeOver(r, rec)
			return
		}
		_ = retry.Sleep(parent, pauses.NextBackOff()) // the next look tells whether the parent has ended
	}
	r.letGo()
}

func (d *Driver) takeOver(r *run, rec record) {
	if err := d.attachOutput(r); err != nil && !errors.Is(err, fs.ErrNotExist) {
		d.log.Error("a task's output could not be adopted", "task", fileName(rec.ID), "error", err)
	}
	rec.Parent = d.self
	d.save(rec)
	d.supervisors.Go(func() { d.supervise(r, rec) })
}
