package steward

import (
	"time"

	"caravan/model"
	"caravan/scheduler"
)

// A job that has waited for room leaves what comes free to more important work. Otherwise:
//
//  1. A's job of priority 10 and B's of priority 90 both wait for room.
//  2. An alloc ends. A hears of it first, and takes the room.
//  3. B's job waits on, for as long as A is quicker.
//
// Every node can work out what any steward is about to do, so they need not agree on an order.

// longestYield keeps a steward that is stuck, or that sees the cluster otherwise, from holding up other stewards' work.
const longestYield = 10 * time.Second

// contested reports whether a plan takes room that more important jobs may have to be given.
func (t *transition) contested(sn *snapshot, plan *scheduler.Plan) bool {
	since, yielded := t.yielding[sn.Job.Key]
	patient := !yielded || t.uptime-since < longestYield
	return patient && len(sn.Ledger.Waiting) > 0 && plan.Places() && len(t.waits.forRoom.firstsAbove(sn.Job.Priority)) > 0
}

// readRivals returns the more important jobs, of any steward, that are next in line for room.
func (t *transition) readRivals(job *model.Job) (rivals []*snapshot) {
	for _, key := range t.waits.forRoom.firstsAbove(job.Priority) {
		if rival := t.view.Job(key); rival != nil {
			rivals = append(rivals, presume(rival, t.input, t.random.Uint64()))
		}
	}
	return rivals
}

// fitsNow reports whether a job's steward has room for some of its waiting work.
func fitsNow(rival *snapshot) bool {
	// A job that makes the scheduler panic takes no room. Its own pass sets it aside, and says so.
	defer func() { _ = recover() }()
	plan := scheduler.Reconcile(rival.Input)
	return plan.Places()
}

// yield leaves a job as it is until a job that waits has been served, or its patience ends.
func (t *transition) yield(key model.JobKey) {
	if _, yielded := t.yielding[key]; !yielded {
		t.yielding[key] = t.uptime
	}
	t.wakeIn(key, t.yielding[key]+longestYield-t.uptime)
}
