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
	// listTimeout is how long a driver has to list its tasks.
	listTimeout = 30 * time.Second
	// strayGrace stands in for the kill_timeout of a task whose job is no longer known.
	strayGrace = 5 * time.Second
)

// listTasks returns the tasks that the drivers have, and the name of each one's driver. With an error, there may be more.
func (n *Node) listTasks(ctx context.Context) (map[drivers.TaskID]model.DriverName, error) {
	all := map[drivers.TaskID]model.DriverName{}
	var failure error
	for _, name := range slices.Sorted(maps.Keys(n.config.Drivers)) {
		ctx, cancel := context.WithTimeout(ctx, listTimeout)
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

// RemoveTasks ends the tasks of an alloc that has no runner. It returns nil once every driver has confirmed that no
// process of the alloc is left, and keeps trying until then. Its only error is that of ctx.
func (n *Node) RemoveTasks(ctx context.Context, id model.AllocID) error {
	_ = retry(ctx, forever, func() error { // it fails only when ctx has ended
		// The tasks of the drivers that answer do not wait for one that does not.
		tasks, err := n.listTasks(ctx)
		var removing sync.WaitGroup
		for task, driver := range tasks {
			if task.Alloc == id {
				n.Disown(id)
				removing.Go(func() { n.removeTask(ctx, driver, task) })
			}
		}
		removing.Wait()
		return err
	})
	return ctx.Err()
}

func (n *Node) removeTask(ctx context.Context, name model.DriverName, task drivers.TaskID) {
	driver, tries := n.config.Drivers[name], forever
	if driver.Signal(ctx, task, 0) == nil {
		n.config.Log.Warn("stopping a task whose alloc is no longer known", "alloc", task.Alloc, "task", task.Name)
	}
	grace, cancel := context.WithTimeout(ctx, strayGrace)
	defer cancel()
	if _, err := driver.Wait(grace, task); err == nil {
		tries = cleanupTries
	}
	err := retry(ctx, tries, func() error {
		if err := driver.Destroy(ctx, task); !errors.Is(err, drivers.ErrUnknownTask) {
			return err
		}
		return nil
	})
	if err == nil {
		err = n.Release(ctx, name, task)
	}
	if err != nil && ctx.Err() == nil {
		n.config.Log.Error("cannot remove a stray task", "alloc", task.Alloc, "task", task.Name, "error", err)
	}
}
