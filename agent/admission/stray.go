package admission

import (
	"context"
	"slices"
	"sync"
	"time"

	"caravan/cluster"
	"caravan/drivers"
	"caravan/model"
	"caravan/store"
)

// strayGrace stands in for the kill_timeout of a task whose job is no longer known.
const strayGrace = 5 * time.Second

// abandon ends an alloc whose job was purged while the agent was away. Without the job there can be no runner.
func (ad *Admission) abandon(ctx context.Context, t *tenant) {
	report := *t.report
	if !ad.markStray(report.Alloc, true) {
		return
	}
	ad.running.Go(func() {
		defer ad.markStray(report.Alloc, false)
		ad.endTasks(ctx, func(id model.AllocID) bool { return id == report.Alloc })
		if ctx.Err() == nil {
			report.Cause, report.Ended, report.Services = model.CauseJobStopped, ad.Now(), nil
			ad.Publish(&report)
		}
	})
}

// stopStrays ends the tasks that belong to no live alloc.
func (ad *Admission) stopStrays(ctx context.Context) {
	// A node that has lost its state cannot tell which those are until it has synced, if it has peers at all.
	peers := ad.Cluster.Standing().Peers
	if ad.Rebuilding && len(peers) > 0 && !slices.ContainsFunc(peers, func(p cluster.Peer) bool { return p.Liveness == model.Reachable }) {
		return
	}
	ad.Rebuilding = false
	ad.running.Go(func() {
		var marked []model.AllocID
		ad.endTasks(ctx, func(id model.AllocID) bool {
			stray := slices.Contains(marked, id) || store.Get(ad.Store, func(v *store.View) bool {
				// An offer whose acceptance was lost in a crash is accepted again, and its tasks adopted.
				a, report := v.Alloc(id), v.Report(id)
				return ad.tenant(id) == nil && (report != nil && !report.Live() || report == nil && (a == nil || !current(v, a)))
			}) && ad.markStray(id, true)
			if stray {
				marked = append(marked, id)
			}
			return stray
		})
		for _, id := range marked {
			ad.markStray(id, false)
		}
		ad.mu.Lock()
		ad.knowsAll = ad.knowsAll || ctx.Err() == nil
		ad.mu.Unlock()
		ad.Ended()
	})
}

// markStray reports whether it changed the mark.
func (ad *Admission) markStray(id model.AllocID, stray bool) bool {
	ad.mu.Lock()
	defer ad.mu.Unlock()
	was := ad.strays[id]
	if ad.strays[id] = true; !stray {
		delete(ad.strays, id)
	}
	return was != stray
}

// endTasks stops and destroys the tasks, of every driver, whose allocs are chosen.
func (ad *Admission) endTasks(ctx context.Context, chosen func(model.AllocID) bool) {
	var ending sync.WaitGroup
	for name, driver := range ad.Drivers {
		tasks, err := driver.Tasks(ctx)
		if err != nil && ctx.Err() == nil {
			ad.Log.Debug("cannot list a driver's tasks", "driver", name, "error", err)
		}
		for _, task := range tasks {
			if chosen(task.Alloc) {
				ending.Go(func() { ad.endTask(ctx, name, task) })
			}
		}
	}
	ending.Wait()
}

func (ad *Admission) endTask(ctx context.Context, name model.DriverName, task drivers.TaskID) {
	driver := ad.Drivers[name]
	if driver.Signal(ctx, task, 0) == nil {
		ad.Log.Warn("stopping a task whose alloc is no longer known", "alloc", task.Alloc, "task", task.Name)
		grace, cancel := context.WithTimeout(ctx, strayGrace)
		defer cancel()
		driver.Wait(grace, task) //nolint:errcheck // Either way it is destroyed.
	}
	err := driver.Destroy(ctx, task)
	if err == nil {
		err = ad.Runners.Release(ctx, name, task)
	}
	if err != nil && ctx.Err() == nil {
		ad.Log.Error("cannot remove a stray task", "alloc", task.Alloc, "task", task.Name, "error", err)
	}
}
