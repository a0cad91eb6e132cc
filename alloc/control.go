package alloc

import (
	"context"
	"errors"

	"caravan/alloc/allocdir"
	"caravan/drivers"
	"caravan/drivers/logs"
	"caravan/model"
)

func (r *Runner) mayRestart() error {
	if r.isWindingDown() || r.halting {
		return model.Conflict.Errorf("alloc %s is stopping", model.Short(r.id))
	}
	return nil
}

// Restart begins to restart the task of that name or, for an empty name, all that are running, which then
// end in the order of a stop. It spends no attempt.
// Like those of the methods below, its own errors are *model.Fault.
func (r *Runner) Restart(ctx context.Context, name string) error {
	return r.ask(ctx, func() error {
		if err := r.mayRestart(); err != nil {
			return err
		}
		tasks, err := r.runningTasks(name)
		for _, t := range tasks {
			if t.isUp() {
				r.addEvent(t, EventRestartSignaled, "An operator asked for a restart")
				r.killer.beginKill(t, killedToRestart)
			}
		}
		return err
	})
}

// RestartAll begins to run the alloc again from the top, with the hooks that have finished.
func (r *Runner) RestartAll(ctx context.Context) error {
	return r.ask(ctx, func() error {
		err := r.mayRestart()
		if err == nil {
			r.killer.startOver("An operator asked for a restart of all tasks")
		}
		return err
	})
}

// NoteDroppedOutput puts into the report how much output could not be stored. The end of a run does that by itself.
func (r *Runner) NoteDroppedOutput(ctx context.Context) error {
	return r.ask(ctx, func() error {
		for _, t := range r.tasks {
			r.noteDroppedOutput(t)
		}
		return nil
	})
}

// Signal sends a signal, such as SIGHUP, to the task of that name or, for an empty name, to all that are running.
func (r *Runner) Signal(ctx context.Context, name, signalName string) error {
	signal, err := parseSignal(signalName)
	if err != nil {
		return err
	}
	var tasks []*task
	err = r.ask(ctx, func() (err error) {
		tasks, err = r.runningTasks(name)
		for _, t := range tasks {
			r.record(t, model.TaskEvent{Type: EventSignaling, Message: "An operator sent " + signalName, Signal: signalName})
		}
		return err
	})
	for _, t := range tasks {
		err = errors.Join(err, t.driver.Signal(ctx, t.id, signal))
	}
	return err
}

// Exec runs a command in a task until it ends or ctx does. The name may be empty if only one task is running.
func (r *Runner) Exec(ctx context.Context, name string, command drivers.Command) (model.Exit, error) {
	var t *task
	err := r.ask(ctx, func() (err error) {
		t, err = r.runningTask(name)
		return err
	})
	if err != nil {
		return model.Exit{}, err
	}
	return t.driver.Exec(ctx, t.id, command)
}

// Stats reads what the running tasks use now, by name. One that ends meanwhile is left out.
func (r *Runner) Stats(ctx context.Context) (map[string]drivers.Stats, error) {
	var tasks []*task
	err := r.ask(ctx, func() error {
		tasks, _ = r.runningTasks("") // with none, nothing is used
		return nil
	})
	if err != nil {
		return nil, err
	}
	all := make(map[string]drivers.Stats, len(tasks))
	for _, t := range tasks {
		stats, statsErr := t.driver.Stats(ctx, t.id)
		err = errors.Join(err, statsErr)
		if statsErr == nil {
			all[t.id.Name] = stats
		}
	}
	if len(all) == 0 && err != nil {
		return nil, err
	}
	return all, nil
}

// Checks returns the alloc's services with the output of each check's latest probe. The report has only that
// of the probe which last changed the status.
func (r *Runner) Checks(ctx context.Context) (services []model.ServiceInstance, err error) {
	err = r.ask(ctx, func() error {
		services = r.services.instances(func(m *checkMonitor) model.CheckResult { return m.latest })
		return nil
	})
	return services, err
}

// Logs is allocdir.Dir.Logs, where following ends once the task is dead.
func (r *Runner) Logs(ctx context.Context, name string, stream logs.Stream, span allocdir.Span) (*allocdir.Tail, error) {
	if r.task(name) == nil { // the tasks and their names never change
		return nil, r.noSuchTask(name)
	}
	if span.Follow {
		// If the runner is over, nothing is left to wait for; if ctx is, reading says so.
		span.Follow = false
		_ = r.ask(ctx, func() error {
			if t := r.task(name); t.stage != dead {
				if t.done == nil {
					t.done = make(chan struct{})
				}
				span.Follow, span.Done = true, t.done
			}
			return nil
		})
	}
	return r.dir.Logs(ctx, name, stream, span)
}
