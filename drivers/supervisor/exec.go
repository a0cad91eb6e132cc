package supervisor

import (
	"context"
	"errors"
	"fmt"

	"caravan/drivers"
	"caravan/drivers/process"
	"caravan/model"
)

// Exec implements [drivers.Driver]. The command gets the task's cgroup, user, environment, folder and network.
func (s *Supervisor) Exec(ctx context.Context, id drivers.TaskID, command drivers.Command) (model.Exit, error) {
	r, err := s.latest(ctx, id)
	if err != nil {
		return model.Exit{}, err
	}
	spec, err := s.execSpec(r, command)
	if err != nil {
		return model.Exit{}, err
	}
	console, err := openConsole(spec)
	defer console.close()
	if err != nil {
		return model.Exit{}, fmt.Errorf("opening the command's streams: %w", err)
	}
	child, err := s.spawnInside(r, spec)
	if err != nil {
		return model.Exit{}, err
	}
	defer child.Close()

	session, end := context.WithCancel(ctx)
	defer end()
	go func() {
		_ = await(session, r.done) // either way the session ends
		end()
	}()
	console.connect(session, command)
	// Without a cgroup, nothing else would ever end what the command leaves behind.
	if child.Wait(session) != nil || r.cgroup == nil {
		child.KillGroup()
	}
	exit := child.Collect()
	console.drain(ctx)
	return exit, ctx.Err()
}

func (s *Supervisor) spawnInside(r *run, spec *process.Spec) (*process.Handle, error) {
	if !r.entry.TryRLock() {
		return nil, errEnded
	}
	defer r.entry.RUnlock()
	return s.spawn(r, spec)
}

func (s *Supervisor) execSpec(r *run, command drivers.Command) (*process.Spec, error) {
	if len(command.Argv) == 0 {
		return nil, errors.New("no command was given")
	}
	if !r.running() {
		return nil, errEnded
	}
	env := r.env
	if env == nil {
		var err error
		env, err = process.Environ(r.main.PID)
		if err != nil {
			return nil, fmt.Errorf("reading the task's environment: %w", err)
		}
	}
	if command.TTY {
		env = process.MergeEnv([]string{"TERM=xterm"}, env)
	}
	spec, err := s.launcher.Command(&r.record, r.main, command.Argv, env)
	if err != nil {
		return nil, err
	}
	spec.Terminal = command.TTY
	return spec, nil
}
