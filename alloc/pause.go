package alloc

import (
	"context"
	"slices"
	"sync"

	"caravan/drivers"
	"caravan/model"
)

// Pause freezes the alloc's running tasks until resume is called, which returns once they run again.
//
// A pause gives way to all that has a task start or stop, since a frozen task could not heed its signal to stop, and
// would be killed. So what needs the tasks to be still must be done under the returned context, which ends then.
func (r *Runner) Pause(ctx context.Context) (paused context.Context, resume func(), err error) {
	paused, end := context.WithCancelCause(ctx)
	var tasks []*task
	if err := r.ask(ctx, func() error {
		if r.endPause != nil || r.isBusy() {
			return model.Conflict.Errorf("alloc %s is starting, stopping or paused already; try again in a moment", model.Short(r.id))
		}
		r.endPause = end
		tasks, _ = r.runningTasks("") // with none, all is still
		for _, t := range tasks {
			r.addEvent(t, EventSignaling, "An operator paused the task, to export its data")
		}
		return nil
	}); err != nil {
		end(nil)
		return nil, nil, err
	}
	var holding sync.WaitGroup
	resume = func() {
		end(nil)
		holding.Wait()
		_ = r.ask(context.WithoutCancel(ctx), func() error { // it fails only if the runner has ended
			r.endPause = nil
			return nil
		})
	}
	for _, t := range tasks {
		frozen := make(chan struct{})
		holding.Go(func() {
			err := drivers.ErrCannotFreeze
			if pauser, ok := t.driver.(drivers.Pauser); ok {
				err = pauser.Pause(paused, t.id, sync.OnceFunc(func() { close(frozen) }))
			}
			end(model.Conflict.Errorf("task %q cannot be kept paused: %v", t.id.Name, err))
		})
		select {
		case <-frozen:
		case <-paused.Done():
			resume()
			return nil, nil, context.Cause(paused)
		}
	}
	return paused, resume, nil
}

// isBusy reports whether a task is being started or stopped.
func (r *Runner) isBusy() bool {
	return r.isWindingDown() || r.halting || slices.ContainsFunc(r.tasks, func(t *task) bool {
		return t.stage == starting || t.stage == running && t.kill.reason != notKilled
	})
}

func (r *Runner) endPauseIfBusy() {
	if r.endPause != nil && r.isBusy() {
		r.endPause(model.Conflict.Errorf("the pause of alloc %s was cut short, since a task had to start or stop", model.Short(r.id)))
	}
}
