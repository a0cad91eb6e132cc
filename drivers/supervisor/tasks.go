package supervisor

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
func (s *Supervisor) acquire(ctx context.Context, id drivers.TaskID) (*run, error) {
	for turn := s.ready; ; {
		if err := await(ctx, turn); err != nil {
			return nil, err
		}
		s.mu.Lock()
		turn = s.busy[id]
		if turn == nil {
			defer s.mu.Unlock()
			s.busy[id] = make(chan struct{})
			return s.runs[id], nil
		}
		s.mu.Unlock()
	}
}

func (s *Supervisor) release(id drivers.TaskID, latest *run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if latest == nil {
		delete(s.runs, id)
	} else {
		s.runs[id] = latest
	}
	close(s.busy[id])
	delete(s.busy, id)
}

// latest returns a task's latest run, counting one that is being started.
func (s *Supervisor) latest(ctx context.Context, id drivers.TaskID) (*run, error) {
	r, err := s.acquire(ctx, id)
	if err != nil {
		return nil, err
	}
	s.release(id, r)
	if r == nil {
		return nil, drivers.ErrUnknownTask
	}
	return r, nil
}

// Inspect implements [drivers.Driver].
func (s *Supervisor) Inspect(ctx context.Context, id drivers.TaskID) (drivers.Run, error) {
	r, err := s.latest(ctx, id)
	if err != nil {
		return drivers.Run{}, err
	}
	return r.current(ctx)
}

// Wait implements [drivers.Driver].
func (s *Supervisor) Wait(ctx context.Context, id drivers.TaskID) (drivers.Run, error) {
	r, err := s.latest(ctx, id)
	if err != nil {
		return drivers.Run{}, err
	}
	return r.wait(ctx)
}

// Signal implements [drivers.Driver]. The signal for stopping is SIGINT.
func (s *Supervisor) Signal(ctx context.Context, id drivers.TaskID, signal syscall.Signal) error {
	r, err := s.latest(ctx, id)
	if err != nil {
		return err
	}
	return r.signal(cmp.Or(signal, syscall.SIGINT))
}

// Kill implements [drivers.Driver]. The end of the main process takes the others with it.
func (s *Supervisor) Kill(ctx context.Context, id drivers.TaskID) error {
	return s.Signal(ctx, id, syscall.SIGKILL)
}

// Destroy implements [drivers.Driver].
func (s *Supervisor) Destroy(ctx context.Context, id drivers.TaskID) error {
	r, err := s.acquire(ctx, id)
	if err != nil {
		return err
	}
	defer func() { s.release(id, r) }()
	if r == nil {
		return nil
	}
	if err := r.kill(ctx); err != nil {
		return err
	}
	if err := os.Remove(s.recordPath(id)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	r = nil
	return nil
}

// Tasks implements [drivers.Driver].
func (s *Supervisor) Tasks(ctx context.Context) ([]drivers.TaskID, error) {
	if err := await(ctx, s.ready); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.runs)), nil
}

// Running returns the records, as they were at the start, of the runs that have not ended. It is empty if ctx ends first.
func (s *Supervisor) Running(ctx context.Context) (records []Record) {
	if await(ctx, s.ready) != nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.runs {
		if r.running() {
			records = append(records, r.record)
		}
	}
	return records
}
