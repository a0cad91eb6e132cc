package snapshot

import (
	"slices"
	"time"

	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

// Snapshot is what people have put into a cluster.
type Snapshot struct {
	// Taken and Origin are zero in format 1. Origin is a write by which the cluster recognises its own snapshot.
	Taken  time.Time
	Origin store.Dot

	// Jobs has the current version of each.
	Jobs        []*model.Job
	Variables   []*model.Variable
	Shares      []*model.Share
	Receivers   []*model.Receiver
	Tokens      []*model.Token
	Revocations []*model.Revocation
	Namespaces  []*model.Namespace
	// Scheduler is empty if the defaults hold.
	Scheduler []*model.SchedulerConfig
}

// Take returns a snapshot of a store.
func Take(from *store.Store, now time.Time) *Snapshot {
	s := &Snapshot{Taken: now, Origin: from.Written()}
	from.Read(func(v *store.View) {
		s.Variables, s.Tokens, s.Revocations, s.Namespaces = v.Variables(), v.Tokens(), v.Revocations(), v.Namespaces()
		s.Namespaces = slices.DeleteFunc(s.Namespaces, func(n *model.Namespace) bool { return n.Deleted })
		s.Shares, s.Receivers = v.Shares(), v.Receivers()
		if config := v.SchedulerConfig(); config.ModifyIndex != 0 {
			s.Scheduler = append(s.Scheduler, config)
		}
		for _, job := range v.Jobs() {
			allocs, ledger := v.Allocs(job.Key), v.Ledger(job.Key)
			// A child that is over matters only if it keeps a repeated dispatch from running again.
			repeatable := job.Dispatch != nil && job.Dispatch.IdempotencyToken != ""
			if job.Parent != "" && !repeatable && scheduler.Status(job, allocs, ledger, v.Node, now) == scheduler.JobDead {
				continue
			}
			whole := *job
			whole.Base, whole.Finished = "", scheduler.FinishedWork(job, allocs, ledger, v.Node, now)
			s.Jobs = append(s.Jobs, &whole)
		}
	})
	return s
}
