package alloc

import (
	"context"
	"errors"
	"time"

	"caravan/drivers"
)

// afterPreStop puts the task's pre-stop action, if it has one, ahead of the work of sending its kill signal. The two
// share the kill timeout, so an action that hangs delays no stop. One that fails is told of, and the stop goes on.
func (k killer) afterPreStop(t *task, timeout time.Duration, signal func(context.Context)) func(context.Context) {
	action := t.spec.PreStop()
	if action == nil {
		return signal
	}
	k.addEvent(t, EventHookMessage, "Running the pre-stop action %s", action.Name)
	run, argv := t.runCtx, k.argvIn(t, append([]string{action.Command}, action.Args...))
	return func(ctx context.Context) {
		began := time.Now()
		err := t.execWithin(run, timeout, argv)
		// An action that tells its task to quit goes down with it, which is no failure.
		if err != nil && (run.Err() == nil || time.Since(began) >= timeout) {
			k.workers.post(func() { k.addEvent(t, EventHookFailed, "The pre-stop action %s failed: %v", action.Name, err) })
		}
		signal(ctx)
	}
}

// execWithin runs a command in a task, and returns an error unless it succeeds in time.
func (t *task) execWithin(run context.Context, timeout time.Duration, argv []string) error {
	ctx, cancel := context.WithTimeout(run, timeout)
	defer cancel()
	exit, err := t.driver.Exec(ctx, t.id, drivers.Command{Argv: argv})
	switch {
	case ctx.Err() != nil:
		return errors.New("it did not end within " + timeout.String())
	case err == nil && !exit.Success():
		return errors.New(describeExit(exit))
	default:
		return err
	}
}
