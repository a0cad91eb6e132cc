package supervisor

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"caravan/drivers"
	"caravan/drivers/logs"
	"caravan/drivers/process"
)

// FIFOs returns the paths of a task's standard output and error. They exist while it runs and keeps logs.
func (s *Supervisor) FIFOs(id drivers.TaskID) []string {
	base := filepath.Join(s.dir, FileName(id)) + "."
	return []string{base + string(logs.Stdout), base + string(logs.Stderr)}
}

// makeOutput makes a run's FIFOs, and returns its standard streams.
func (s *Supervisor) makeOutput(r *run) ([3]process.Stream, error) {
	null := process.Stream{Path: os.DevNull, Mode: os.O_RDWR}
	stdio := [3]process.Stream{null, null, null}
	if r.record.Logs.Disabled {
		return stdio, nil
	}
	for i, path := range s.FIFOs(r.record.ID) {
		if err := syscall.Mkfifo(path, 0o600); err != nil && !errors.Is(err, syscall.EEXIST) {
			return stdio, &os.PathError{Op: "mkfifo", Path: path, Err: err}
		}
		if user := r.record.Credential; user != nil { // or it could not open /dev/stdout
			if err := os.Chown(path, int(user.Uid), int(user.Gid)); err != nil {
				return stdio, err
			}
		}
		// The task is a reader too, so the death of this process costs it no SIGPIPE.
		stdio[i+1] = process.Stream{Path: path, Mode: os.O_RDWR}
	}
	return stdio, s.attachOutput(r)
}

func (s *Supervisor) attachOutput(r *run) error {
	rec := &r.record
	if rec.Logs.Disabled {
		return nil
	}
	paths := s.FIFOs(rec.ID)
	for i, stream := range []logs.Stream{logs.Stdout, logs.Stderr} {
		pipe, err := s.pump.Attach(paths[i], logs.NewWriter(rec.AllocDir, rec.ID.Name, stream, rec.Logs))
		if err != nil {
			return err
		}
		r.pipes = append(r.pipes, pipe)
	}
	return nil
}

func (s *Supervisor) closeOutput(r *run) {
	for _, pipe := range r.pipes {
		pipe.Close()
	}
	for _, path := range s.FIFOs(r.record.ID) {
		_ = syscall.Unlink(path) // it may never have been made
	}
}
