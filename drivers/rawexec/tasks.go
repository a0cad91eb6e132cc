package rawexec

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"syscall"

	"caravan/drivers"
)

// acquire waits until nothing else is starting or destroying a task, and returns its latest run, or nil.
// The caller has the task to itself until it calls release with the run that is then the latest.
func (d *Driver) acquire(ctx context.Context, id drivers.TaskID) (*run, error) {
	for turn := d.ready; ; {
		if err := await(ctx, turn); err != nil {
			return nil, err
		}
		d.mu.Lock()
		turn = d.busy[id]
		if turn == nil {
			defer d.mu.Unlock()
			d.busy[id] = make(chan struct{})
			return d.runs[id], nil
		}
		d.mu.Unlock()
	}
}

func (d *Driver) release(id drivers.TaskID, latest *run) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if latest == nil {
		delete(d.runs, id)
	} else {
		d.runs[id] = latest
	}
	close(d.busy[id])
	delete(d.busy, id)
}

// latest returns a task's latest run, counting one that is being started.
func (d *Driver) latest(ctx context.Context, id drivers.TaskID) (*run, error) {
	r, err := d.acquire(ctx, id)
	if err != nil {
		return nil, err
	}
	d.release(id, r)
	if r == nil {
		return nil, drivers.ErrUnknownTask
	}
	return r, nil
}

// Inspect implements [drivers.Driver].
func (d *Driver) Inspect(ctx context.Context, id drivers.TaskID) (drivers.Run, error) {
	r, err := d.latest(ctx, id)
	if err != nil {
		return drivers.Run{}, err
	}
	return r.current(ctx)
}

// Wait implements [drivers.Driver].
func (d *Driver) Wait(ctx context.Context, id drivers.TaskID) (drivers.Run, error) {
	r, err := d.latest(ctx, id)
	if err != nil {
		return drivers.Run{}, err
	}
	return r.wait(ctx)
}

// Signal implements [drivers.Driver]. The signal for stopping is SIGINT.
func (d *Driver) Signal(ctx context.Context, id drivers.TaskID, signal syscall.Signal) error {
	r, err := d.latest(ctx, id)
	if err != nil {
		return err
	}
	return r.signal(cmp.Or(signal, syscall.SIGINT))
}

// Kill implements [drivers.Driver]. The end of the main process takes the others with it.
func (d *Driver) Kill(ctx context.Context, id drivers.TaskID) error {
	return d.Signal(ctx, id, syscall.SIGKILL)
}

// Destroy implements [drivers.Driver].
func (d *Driver) Destroy(ctx context.Context, id drivers.TaskID) error {
	r, err := d.acquire(ctx, id)
	if err != nil {
		return err
	}
	defer func() { d.release(id, r) }()
	if r == nil {
		return nil
	}
	if err := r.kill(ctx); err != nil {
		return err
	}
	if err := os.Remove(d.recordPath(id)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	r = nil
	return nil
}

// Tasks implements [drivers.Driver].
func (d *Driver) Tasks(ctx context.Context) ([]drivers.TaskID, error) {
	if err := await(ctx, d.ready); err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Keys(d.runs)), nil
}
