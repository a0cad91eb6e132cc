package admission

import (
	"context"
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
	sure := !ad.Rebuilding || ad.hasHeardFromPeers()
	ad.Rebuilding = !sure
	ad.running.Go(func() {
		found := map[model.AllocID]bool{}
		ad.endTasks(ctx, func(id model.AllocID) bool {
			if !found[id] && ad.claimStray(id, sure) {
				found[id] = true
			}
			return found[id] && sure
		})
		if ctx.Err() != nil || !sure && len(found) > 0 {
			return
		}
		for id := range found {
			ad.markStray(id, false)
		}
		ad.mu.Lock()
		offersWaited := ad.roomUnknown || len(found) > 0
		ad.knowsAll, ad.roomUnknown = ad.knowsAll || sure, false
		ad.mu.Unlock()
		if offersWaited {
			ad.lookAtAllocs()
		}
		ad.Ended()
	})
}

// hasHeardFromPeers reports whether the node has synced with a peer, or has none left that could tell it more.
func (ad *Admission) hasHeardFromPeers() (heard bool) {
	ad.Cluster.Observe(func(standing *cluster.Standing, v *store.View) {
		awaited := false
		for _, peer := range standing.Peers {
			node := v.Node(peer.ID)
			heard, awaited = heard || peer.Liveness == model.Reachable, awaited || node == nil || !node.Control.Forgotten
		}
		heard = heard || !awaited
	})
	return heard
}

// claimStray reports whether an alloc's tasks are strays and, if asked to, marks them. The two are one step, so that
// the alloc cannot be accepted in between.
func (ad *Admission) claimStray(id model.AllocID, mark bool) bool {
	return store.Get(ad.Store, func(v *store.View) bool {
		// An offer alone accounts for no task: its grant went with the report, and it may be withdrawn at any moment.
		report := v.Report(id)
		stray := ad.tenant(id) == nil && (report == nil || !report.Live())
		return stray && (!mark || ad.markStray(id, true))
	})
}

func (ad *Admission) beingEnded(id model.AllocID) bool {
	ad.mu.Lock()
	defer ad.mu.Unlock()
	return ad.strays[id]
}

// knowsRoom reports whether the tenants account for all that tasks take up. Until they do, offers wait.
func (ad *Admission) knowsRoom() bool {
	ad.mu.Lock()
	defer ad.mu.Unlock()
	for id := range ad.strays {
		if ad.tenants[id] == nil {
			return false
		}
	}
	return !ad.roomUnknown
}

// markStray reports whether it changed the mark.
func (ad *Admission) markStray(id model.AllocID, stray bool) bool {
	ad.mu.Lock()
	defer ad.mu.Unlock()
	was := ad.strays[id]
	ad.strays[id] = true
	if !stray {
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
				ad.Runners.Disown(task.Alloc)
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
