package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"caravan/drivers"
	"caravan/drivers/process"
)

// Start implements [drivers.Driver]. An earlier run that is still going is killed first.
func (s *Supervisor) Start(ctx context.Context, spec drivers.TaskSpec, progress func(string)) (drivers.Run, error) {
	latest, err := s.acquire(ctx, spec.ID)
	if err != nil {
		return drivers.Run{}, err
	}
	defer func() { s.release(spec.ID, latest) }()
	if latest != nil && latest.record.Number >= spec.Run {
		return latest.current(ctx)
	}

	r, command, err := s.plan(&spec, progress)
	if err != nil {
		return drivers.Run{}, &drivers.StartError{Message: err.Error()}
	}
	if latest != nil {
		if err := latest.kill(ctx); err != nil {
			return drivers.Run{}, err
		}
	}
	if err := s.launch(r, command, &spec); err != nil {
		s.abandon(r, latest)
		return drivers.Run{}, &drivers.StartError{Message: err.Error(), Retry: mayPass(err)}
	}
	latest = r
	s.supervisors.Go(func() { s.supervise(r, r.record) })
	return r.record.public(), nil
}

func (s *Supervisor) plan(spec *drivers.TaskSpec, progress func(string)) (*run, *process.Spec, error) {
	rec := Record{
		ID: spec.ID, Number: spec.Run, Boot: s.boot, Parent: s.self,
		AllocDir: spec.AllocDir, Logs: spec.Logs, Cores: spec.CoreIDs,
	}
	if spec.Sandbox != nil {
		rec.NetNS = spec.Sandbox.NetNS
	}
	command, err := s.launcher.Plan(spec, &rec, progress)
	if err != nil {
		return nil, nil, err
	}
	r := s.newRun(rec)
	r.env = command.Env
	return r, command, nil
}

func (s *Supervisor) spawn(r *run, command *process.Spec) (*process.Handle, error) {
	if r.cgroup != nil {
		command.Cgroup = r.cgroup.Entry()
	}
	return s.spawner.Spawn(command)
}

func (s *Supervisor) launch(r *run, command *process.Spec, spec *drivers.TaskSpec) (err error) {
	s.launching <- struct{}{}
	defer func() { <-s.launching }()
	r.record.Started = time.Now()
	if s.tree != nil {
		r.cgroup = s.tree.NewGroup()
		r.record.Cgroup = &r.cgroup.Ref
	}
	if err := r.record.Write(s.recordPath(spec.ID)); err != nil {
		return fmt.Errorf("recording the task: %w", err)
	}
	if r.cgroup != nil {
		if err := r.cgroup.Create(spec.Resources); err != nil {
			return fmt.Errorf("making the task's cgroup: %w", err)
		}
	}
	command.Stdio, err = s.makeOutput(r)
	if err != nil {
		return fmt.Errorf("capturing the task's output: %w", err)
	}
	r.main, err = s.spawn(r, command)
	if err != nil {
		return err
	}
	r.record.Main = r.main.Identity
	s.save(r.record)
	return nil
}

// abandon undoes a launch that failed, so that the run before it is the latest again.
func (s *Supervisor) abandon(r, before *run) {
	if r.cgroup != nil {
		if err := r.cgroup.Destroy(s.running); err != nil {
			s.log.Error("a task's cgroup could not be removed", "task", FileName(r.record.ID), "error", err)
		}
	}
	s.closeOutput(r)
	if before == nil {
		_ = os.Remove(s.recordPath(r.record.ID)) // it may never have been made
		return
	}
	rec := before.record
	rec.Exit, rec.Ended, rec.Settled = before.final.Exit, before.final.Ended, true
	s.save(rec)
}

// mayPass reports whether a failed launch is the node's trouble and not the program's.
func mayPass(err error) bool {
	if _, refused := errors.AsType[*process.ExecError](err); !refused {
		return !errors.Is(err, syscall.ENAMETOOLONG)
	}
	passing := []error{syscall.EAGAIN, syscall.ENOMEM, syscall.EMFILE, syscall.ENFILE, syscall.ETXTBSY}
	return slices.ContainsFunc(passing, func(cause error) bool { return errors.Is(err, cause) })
}
