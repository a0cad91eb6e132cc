package steward

import (
	"cmp"
	"slices"
	"time"

	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

// newVersion returns a copy of a job as its version 0, made after the write of some index.
func newVersion(job *model.Job, revision model.RevisionID, submitted time.Time, after model.Index) *model.Job {
	next := *job
	next.Revision, next.Base, next.SubmitTime = revision, "", submitted
	next.Version, next.Run, next.Stable, next.Tag = 0, 0, false, nil
	next.CreateIndex, next.Registered = after+1, after+1
	return &next
}

// follow numbers a new version so that it follows the stored ones, of which the first is the newest.
func follow(next, current *model.Job, stored []*model.Job) *model.Job {
	next.Version, next.Registered = stored[0].Version+1, current.Registered
	next.Run = scheduler.RunAfter(current, next)
	return next
}

// launch writes the first version of a job, unless the job exists.
func (t *transition) launch(job *model.Job, how op, term model.Term) {
	if t.view.Job(job.Key) != nil {
		return
	}
	t.write(how, newVersion(job, newID[model.RevisionID](t.machine), submitTime(t.now, t.standing), t.view.Index(store.Topic{})))
	// The ledger is born with the job. If two stewards each created one, the later would win, whatever their terms.
	t.writeUnder(term, &model.Ledger{Job: job.Key})
}

// successor returns a copy of a job that can follow the stored versions.
func (t *transition) successor(sn *snapshot, job *model.Job) *model.Job {
	return follow(newVersion(job, newID[model.RevisionID](t.machine), submitTime(sn.Now, sn.standing), sn.index), sn.Job, sn.Versions)
}

// writeVersion makes a copy of a job its newest version, because a person asked. If the job is dead it is renewed:
//
//  1. In a partition, A finds that a job has been dead for a week, and deletes it.
//  2. On the other side, a person starts the job again.
//  3. A deletion beats every update, so without new records the running job would vanish when the sides meet.
func (t *transition) writeVersion(sn *snapshot, job *model.Job) {
	if t.collector.isDead(job.Key) {
		t.write(renew, sn.Job)
	}
	t.write(putAskedVersion, t.successor(sn, job))
}

// writeScaled is writeVersion for a job that differs from the current version only in its counts. It stores those
// alone, since an autoscaler makes versions by the thousand, and ended allocs keep theirs. The exceptions are a job
// that may be collected, base and all, and a cluster with a node that would take such a version for none.
func (t *transition) writeScaled(sn *snapshot, job *model.Job) {
	collectable := t.collector.isDead(job.Key) && (job.Stopped || job.Type != model.Service)
	behind := func(n *model.NodeState) bool { return n.Schema < model.CountsSchema && !n.Control.Forgotten }
	if collectable || slices.ContainsFunc(sn.Nodes, behind) {
		t.writeVersion(sn, job)
		return
	}
	next := t.successor(sn, job)
	next.Base = cmp.Or(sn.Job.Base, sn.Job.Revision)
	t.write(putAskedVersion, next)
}

// withLiveCounts returns an earlier version as if its file were submitted again, so that a scaled count survives
// a revert as it does a deploy.
func withLiveCounts(current, earlier *model.Job) *model.Job {
	job, _, err := scheduler.ResolveCounts(current, earlier, scheduler.CountRule{})
	if err != nil {
		return earlier
	}
	return job
}
