package steward

import (
	"slices"
	"time"

	"caravan/model"
	"caravan/scheduler"
)

// longestYield keeps a steward that is stuck, or that sees the cluster otherwise, from holding up other stewards' work.
const longestYield = 10 * time.Second

// yields reports whether a job that has waited for room must leave what has come free to more important work. Every
// node can work out what any steward is about to do, so they need not agree on an order. The job is looked at again
// when that work has been served.
func (s *Steward) yields(sc *scene, plan *scheduler.Plan) bool {
	job := sc.Job
	since, again := s.yielding[job.Key]
	delete(s.yielding, job.Key)
	if !again {
		since = time.Now()
	}
	left := longestYield - time.Since(since)
	if left <= 0 || len(sc.Ledger.Waiting) == 0 || !plan.Places() || !slices.ContainsFunc(s.inbox.waitingAbove(job.Priority), s.fitsNow) {
		return false
	}
	s.yielding[job.Key] = since
	s.wakeIn(job.Key, left)
	return true
}

// fitsNow reports whether a job's steward, whichever node that is, has room for some of its waiting work.
func (s *Steward) fitsNow(key model.JobKey) (fits bool) {
	s.guard(key, func() { //nolint:errcheck // A job that is set aside takes no room.
		if sc := s.look(key); sc != nil {
			plan := scheduler.Reconcile(sc.Input)
			fits = plan.Places()
		}
	})
	return fits
}
