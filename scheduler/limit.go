package scheduler

import (
	"fmt"
	"slices"
	"time"

	"caravan/model"
)

// caravan_max_running limits the allocs of a plain batch job, which one reconcile can see to. For a periodic or
// parameterized job it limits the launches. Their steward keeps those in a queue, and tells each by Input.Queued.

// LaunchLimit returns how many launches of a job's family may run at once, or zero for any number. The parent's
// current version decides, so that a new limit applies to the launches that are queued already.
func LaunchLimit(job *model.Job, records Records) int {
	if job.Parent == "" && !job.Launches() {
		return 0
	}
	if parent := records.Job(job.Key.Family()); parent != nil {
		return parent.MaxRunning()
	}
	return job.MaxRunning()
}

// Demand is what a launch asks of its queue.
type Demand uint8

// The demands.
const (
	// NeedsNoTurn is for a job that has nothing left to run.
	NeedsNoTurn Demand = iota
	// NeedsTurn is for one that has work to start.
	NeedsTurn
	// UsesTurn is for one that may be running now, whatever the queue says.
	UsesTurn
)

// DemandOf goes by the records alone, so that a new steward finds the queue as the last one left it.
func DemandOf(job *model.Job, records Records, now time.Time) Demand {
	allocs := records.Allocs(job.Key)
	switch {
	case job.Launches() || Status(job, allocs, records.Ledger(job.Key), records.Node, now) == JobDead:
		return NeedsNoTurn
	case slices.ContainsFunc(allocs, func(a *model.Alloc) bool { return !a.Ended() && !a.Refused() }):
		return UsesTurn
	default:
		return NeedsTurn
	}
}

// allocLimit returns how many of the job's allocs may run at once, or zero for any number.
func (r *reconciler) allocLimit() int {
	if r.Job.Parent != "" || !r.Job.Type.Finishes() {
		return 0
	}
	return r.Job.MaxRunning()
}

// countRunning returns how many allocs count against the limit. Those that are stopping do. One on a node that cannot
// be reached does until another has taken its slot.
func (r *reconciler) countRunning() int {
	latest := map[groupSlot]int{}
	slotOf := func(m *member) groupSlot { return groupSlot{m.Group, keyOf(m.Placement, r.Job.Type)} }
	members := filter(r.members, func(m *member) bool { return !m.withdrawn && !m.Refused() })
	for _, m := range members {
		if m.Generation > 0 {
			latest[slotOf(m)] = max(latest[slotOf(m)], m.Generation)
		}
	}
	return count(members, func(m *member) bool {
		return !m.Ended() && (m.present() || m.live() && !r.Job.Type.PerNode() && m.Generation >= latest[slotOf(m)])
	})
}

// gateFor returns what keeps a slot from being filled with a version, if anything does.
func (g *groupReconciler) gateFor(s *slot, version *model.Job) gate {
	// A claim and a lost alloc are counted already, and what follows them takes their place.
	counted := g.claims[s.slotKey] != nil || s.head != nil && mayRunUnseen(s.head) && !g.Job.Type.PerNode()
	switch {
	case g.gate != gate{} && version == g.Job:
		return g.gate
	case g.limit > 0 && g.running >= g.limit && !counted:
		return g.full
	default:
		return gate{}
	}
}

// applyLimit begins a pass's count of the allocs that run.
func (r *reconciler) applyLimit() {
	r.limit = r.allocLimit()
	if r.limit > 0 {
		r.running = r.countRunning()
		r.full = gate{model.GateQueue, fmt.Sprintf("it waits for its turn, since %s = %d", model.MetaMaxRunning, r.limit)}
	}
}
