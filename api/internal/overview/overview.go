// Package overview sums up the cluster as one node sees it, from memory alone.
package overview

import (
	"cmp"
	"slices"
	"time"

	"caravan/api/internal/render"
	"caravan/api/wire"
	"caravan/cluster"
	"caravan/gc"
	"caravan/model"
	"caravan/problem"
	"caravan/scheduler"
	"caravan/store"
)

// Overview is the state of the cluster at one moment.
type Overview struct {
	Now    time.Time
	Self   *model.NodeState
	Nodes  []*model.NodeState // by name, Self among them
	Allocs []*model.Alloc     // this node's
	Jobs   []Job

	waitingForData []*model.Alloc

	Standing *cluster.Standing
	problem.Findings

	// GC is not in the store, so the caller of Gather fills it in.
	GC gc.Status
}

// Job is a job, and what its steward has to say about it.
type Job struct {
	*render.Job

	Ledger     *model.Ledger
	Deployment model.DeploymentStatus // of the current version
	// LastSuccess is set only by [Overview.AddLastSuccesses].
	LastSuccess time.Time
	orphan      bool
}

// Orphan reports whether a job was launched by one that has since been purged.
func Orphan(v *store.View, job *model.Job) bool {
	return job.Parent != "" && v.Job(job.ParentKey()) == nil
}

// Folded reports whether lists of all jobs leave this one out. A child is counted in its parent's row, so one
// without a parent needs its own for as long as it has work.
func (j Job) Folded() bool { return j.Parent != "" && (!j.orphan || j.Status == scheduler.JobDead) }

// Gather reads an overview from the store.
func Gather(v *store.View, standing *cluster.Standing, self model.NodeID, now time.Time) *Overview {
	o := &Overview{Now: now, Self: v.Node(self), Nodes: render.Nodes(v), Standing: standing}
	o.Findings = problem.Find(v, Roster(standing).Majority, now)
	slices.SortFunc(o.Nodes, func(a, b *model.NodeState) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	o.Allocs = slices.DeleteFunc(v.AllocsOn(self), func(a *model.Alloc) bool { return !a.Listed() })
	o.Jobs = render.Each(v.Jobs(), func(job *model.Job) Job { return gatherJob(v, job, now) })
	o.waitingForData = gatherWaitingForData(v, o.Nodes)
	return o
}

// AddLastSuccesses fills in when each job that launches others last succeeded, which only the metrics show.
func (o *Overview) AddLastSuccesses(v *store.View) {
	for i, job := range o.Jobs {
		if current := v.Job(job.Key); current != nil && current.Launches() {
			o.Jobs[i].LastSuccess = problem.LastSuccess(v, current, o.Now)
		}
	}
}

// Roster counts the roster, and the part of it that this node reaches.
func Roster(standing *cluster.Standing) wire.Roster {
	roster := wire.Roster{Members: len(standing.Roster), Majority: standing.Majority(cluster.Fenced(0))}
	for _, id := range standing.Roster {
		if standing.Node(id).Liveness == model.Reachable {
			roster.Reachable++
		}
	}
	return roster
}

// Has reports whether this node has a condition.
func (o *Overview) Has(code model.ConditionCode) bool {
	return slices.ContainsFunc(o.Self.Health.Conditions, func(c model.Condition) bool { return c.Code == code })
}

// first returns the first few items in an order, without the cost of sorting them all.
func first[T any](items []T, count int, order func(a, b T) int) []T {
	best := make([]T, 0, min(len(items), count)+1)
	for _, item := range items {
		if len(best) == count && order(item, best[count-1]) >= 0 {
			continue
		}
		at, _ := slices.BinarySearchFunc(best, item, order)
		best = slices.Insert(best, at, item)
		best = best[:min(len(best), count)]
	}
	return best
}

// before orders what holds ahead of what does not.
func before(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}
