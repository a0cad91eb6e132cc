package steward

import (
	"slices"
	"time"

	"caravan/gc"
	"caravan/model"
	"caravan/scheduler"
)

// collectAfter lets endings gather, so that they are collected in batches.
const collectAfter = time.Second

// collector is what the steward remembers in order to delete old records.
type collector struct {
	deaths map[model.JobKey]death
	// deadChildren has, by parent, since when each child has been dead. It spares a parent from reading them all.
	deadChildren map[model.JobKey]map[string]time.Time
	collected    map[model.JobKey]time.Duration // the uptime at which each job's records were last judged
	// orphans has the keys under which the last sweep found records that no job accounts for.
	orphans map[model.JobKey]bool
}

type death struct {
	since  time.Time
	parent model.JobKey
}

func newCollector() collector {
	return collector{
		deaths: map[model.JobKey]death{}, deadChildren: map[model.JobKey]map[string]time.Time{},
		collected: map[model.JobKey]time.Duration{},
	}
}

func (c *collector) isDead(key model.JobKey) bool { return !c.deaths[key].since.IsZero() }

// collectedLately lets a large job skip collection on most passes, since that costs as much as planning.
func (c *collector) collectedLately(key model.JobKey, uptime time.Duration) bool {
	at, ever := c.collected[key]
	return ever && uptime-at < collectAfter
}

func (c *collector) forgetDeath(key model.JobKey) {
	delete(c.deadChildren[c.deaths[key].parent], key.ID)
	delete(c.deaths, key)
}

func (c *collector) forget(key model.JobKey) {
	c.forgetDeath(key)
	delete(c.deadChildren, key)
	delete(c.collected, key)
}

// collect deletes those records of a job that have expired, and those of its children.
func (t *transition) collect(sn *snapshot, ledger *model.Ledger, retention gc.Retention) {
	key := sn.Job.Key
	t.collector.collected[key] = t.uptime
	var droppable map[model.AllocID]bool
	expired := retention.Job(gc.JobRecords{
		Current: sn.Job, DeadSince: t.noteDeath(sn, ledger), Versions: sn.Versions,
		Deployments: sn.Deployments, Evaluations: sn.evaluations, Allocs: sn.Allocs,
		Spent: func(a *model.Alloc) bool {
			if droppable == nil {
				droppable = map[model.AllocID]bool{}
				for _, id := range scheduler.Droppable(sn.Input) {
					droppable[id] = true
				}
			}
			return droppable[a.ID]
		},
	}, sn.Now)
	var dead []gc.Finished[string]
	for id, since := range t.collector.deadChildren[key] {
		dead = append(dead, gc.Finished[string]{ID: id, Since: since})
	}
	children, next := retention.Children(dead, sn.Now)
	for _, at := range []time.Time{expired.Next, next} {
		if !at.IsZero() {
			t.wakeIn(key, max(at.Sub(sn.Now), collectAfter))
		}
	}

	// A person who asks to collect everything gets that.
	kept := func(id string) bool { return retention == t.retention && slices.Contains(sn.keptLaunches, id) }
	for _, id := range slices.DeleteFunc(children, kept) {
		t.write(erase, &model.Job{Key: model.JobKey{Namespace: key.Namespace, ID: id}})
	}
	if expired.Job && sn.Job.Parent == "" && sn.Job.Type.Finishes() {
		t.then = jobExpired{sn.premise}
	} else if expired.Job && !kept(key.ID) {
		t.write(erase, sn.Job)
	}
	for _, id := range expired.Allocs {
		t.write(remove, &model.Placement{ID: id})
		t.write(remove, &model.Report{Alloc: id})
	}
	for _, id := range expired.Versions {
		t.write(remove, sn.revision(id))
	}
	for _, id := range expired.Deployments {
		t.write(remove, &model.Deployment{ID: id})
	}
	for _, id := range expired.Evaluations {
		t.write(remove, &model.Evaluation{ID: id})
	}
}

// noteDeath returns since when a job has been dead, or the zero time, and keeps its parent's list in step.
func (t *transition) noteDeath(sn *snapshot, ledger *model.Ledger) time.Time {
	key, parent, c := sn.Job.Key, sn.Job.ParentKey(), &t.collector
	if scheduler.Status(sn.Job, sn.Allocs, ledger, sn.node, sn.Now) != scheduler.JobDead || sn.children > len(c.deadChildren[key]) {
		c.forgetDeath(key)
		return time.Time{}
	}
	delete(t.waits.forDrains, key)
	since := sn.Now
	if c.isDead(key) {
		since = c.deaths[key].since
	}
	// Were the death dated by when it was noticed, each restart would give a dead job another week. Indexes are times
	// that survive a restart, and that no slow clock can make early.
	latest := sn.Job.CreateIndex
	for _, a := range sn.Allocs {
		latest = max(latest, a.Modified())
	}
	if changed := time.UnixMicro(int64(latest)); changed.Before(since) {
		since = changed
	}
	c.deaths[key] = death{since, parent}
	if _, listed := c.deadChildren[parent][key.ID]; parent.ID != "" && !listed {
		if c.deadChildren[parent] == nil {
			c.deadChildren[parent] = map[string]time.Time{}
		}
		c.deadChildren[parent][key.ID] = since
		t.wakeIn(parent, collectAfter)
	}
	return since
}
