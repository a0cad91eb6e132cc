package alloc

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"caravan/drivers"
	"caravan/model"
)

const (
	// cleanupTries is how often a driver is asked to free what it holds for processes that are known to be gone. If it
	// cannot, the alloc ends all the same, and what is left is removed when the driver next lists it.
	cleanupTries = 3
	// driverTimeout bounds one call that lists tasks or frees something.
	driverTimeout = 30 * time.Second
	// strayGrace stands in for the kill_timeout of a task whose job is no longer known.
	strayGrace = 5 * time.Second
)

// driverTask is a task for which a driver may hold something.
type driverTask struct {
	id     drivers.TaskID
	driver drivers.Driver
	// mayRun is set unless the driver has said that none of the task's processes is left.
	mayRun bool
}

// tearDown frees all that an alloc holds on this node but its files. Unless ctx has ended, the drivers have
// confirmed by its return that no process is left. Its error, which it has logged, says what else could not be freed.
func (n *Node) tearDown(ctx context.Context, id model.AllocID, tasks []driverTask, sandboxers []drivers.Sandboxer) error {
	var failures []error
	cleanUp := func(tries int, failure string, step func(context.Context) error) {
		failures = append(failures, n.cleanUp(ctx, id, tries, failure, step))
	}
	for _, t := range tasks {
		tries := cleanupTries
		if t.mayRun {
			tries = forever
		}
		cleanUp(tries, "cannot clean up after task "+t.id.Name, func(ctx context.Context) error {
			return ignoreUnknown(t.driver.Destroy(ctx, t.id))
		})
	}
	if ctx.Err() != nil {
		return ctx.Err() // a task may still be using the rest
	}
	cleanUp(1, "cannot remove the alloc's secrets", func(context.Context) error {
		// It has no time limit: a slow disk may keep it from its turn, and nothing else would undo the mounts.
		return n.inTurn(ctx, func() error {
			return errors.Join(n.config.Credentials.Release(n.Dir(id).Path()), n.Dir(id).DropSecrets())
		})
	})
	for _, sandboxer := range sandboxers {
		cleanUp(cleanupTries, "cannot remove the alloc's network", func(ctx context.Context) error {
			return sandboxer.DestroySandbox(ctx, id)
		})
	}
	return errors.Join(failures...)
}

func (n *Node) cleanUp(ctx context.Context, id model.AllocID, tries int, failure string, step func(context.Context) error) error {
	warned := false
	return keepTrying(ctx, tries, func() error {
		timed, cancel := context.WithTimeout(ctx, driverTimeout)
		defer cancel()
		err := step(timed)
		if err != nil && ctx.Err() == nil && !warned {
			warned = true
			n.warn(id, failure, err)
		}
		return err
	})
}

func ignoreUnknown(err error) error {
	if errors.Is(err, drivers.ErrUnknownTask) {
		return nil
	}
	return err
}

// listTasks returns the tasks that the drivers have, and the name of each one's driver. With an error, there may be more.
func (n *Node) listTasks(ctx context.Context) (map[drivers.TaskID]model.DriverName, error) {
	all := map[drivers.TaskID]model.DriverName{}
	var failure error
	for _, name := range slices.Sorted(maps.Keys(n.config.Drivers)) {
		ctx, cancel := context.WithTimeout(ctx, driverTimeout)
		tasks, err := n.config.Drivers[name].Tasks(ctx)
		cancel()
		if err != nil && failure == nil {
			failure = fmt.Errorf("the %s driver cannot list its tasks: %w", name, err)
		}
		for _, task := range tasks {
			all[task] = name
		}
	}
	return all, failure
}

// AllocsWithTasks lists the allocs of which some driver has a task. With an error, there may be more.
func (n *Node) AllocsWithTasks(ctx context.Context) (allocs []model.AllocID, err error) {
	tasks, err := n.listTasks(ctx)
	for task := range tasks {
		allocs = append(allocs, task.Alloc)
	}
	return allocs, err
}

// RemoveTasks ends the tasks of an alloc that has no runner, and frees what it holds. It returns nil once every
// driver has confirmed that no process of the alloc is left, and keeps trying until then. Its only error is that of ctx.
func (n *Node) RemoveTasks(ctx context.Context, id model.AllocID) error {
	_ = keepTrying(ctx, forever, func() error { // it fails only when ctx has ended
		// The tasks of the drivers that answer do not wait for one that does not.
		listed, err := n.listTasks(ctx)
		maps.DeleteFunc(listed, func(task drivers.TaskID, _ model.DriverName) bool { return task.Alloc != id })
		if len(listed) > 0 || err == nil {
			_ = n.tearDown(ctx, id, n.stopStrays(ctx, id, listed), n.sandboxersOf(slices.Collect(maps.Values(listed))))
		}
		return err
	})
	return ctx.Err()
}

// stopStrays signals the tasks of an alloc that has no runner, and gives them a moment to end.
func (n *Node) stopStrays(ctx context.Context, id model.AllocID, listed map[drivers.TaskID]model.DriverName) (tasks []driverTask) {
	for task, driver := range listed {
		tasks = append(tasks, driverTask{id: task, driver: n.config.Drivers[driver]})
	}
	if len(tasks) > 0 {
		n.noteInterruption(id)
	}
	var stopping sync.WaitGroup
	for i := range tasks {
		t := &tasks[i]
		stopping.Go(func() {
			if t.driver.Signal(ctx, t.id, 0) == nil {
				n.config.Log.Warn("stopping a task whose alloc is no longer known", "alloc", id, "task", t.id.Name)
			}
			grace, cancel := context.WithTimeout(ctx, strayGrace)
			defer cancel()
			_, err := t.driver.Wait(grace, t.id)
			t.mayRun = err != nil
		})
	}
	stopping.Wait()
	return tasks
}

// Release undoes the mounts and the network of an alloc, on a node that is about to end its drivers and all their tasks.
// The alloc is nil if its job has been purged.
func (n *Node) Release(ctx context.Context, id model.AllocID, a *model.Alloc) error {
	if a == nil {
		return n.tearDown(ctx, id, nil, n.sandboxersOf(nil))
	}
	return n.tearDown(ctx, id, nil, n.newSandbox(a).makers())
}
