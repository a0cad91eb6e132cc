package steward

import (
	"reflect"
	"slices"
	"time"

	"caravan/model"
	"caravan/scheduler"
)

// A pass is one reconcile of a job. It takes three events, so that the slow part holds up nobody else:
//
//	jobDue     checks that this node is in charge, and takes a snapshot of the job
//	jobRead    runs the scheduler on the snapshot, without the store's lock, and writes what it says
//	passStored notes how long all that took

// jobDue asks for a pass.
type jobDue struct {
	key model.JobKey
	// throttled is set unless a person is waiting for the pass.
	throttled bool
	// collectAll has all records deleted that may go, whatever their age.
	collectAll bool
	// withRivals has the more important jobs that wait for room read too.
	withRivals bool
	// withOccupants has the allocs that the job might preempt read too.
	withOccupants bool
}

func (e jobDue) happen(t *transition) {
	job := t.view.Job(e.key)
	if job == nil {
		t.forget(e.key)
		return
	}
	if rest := t.throttle.restLeft(e.key, t.uptime); e.throttled && rest > 0 {
		t.wakeIn(e.key, rest)
		return
	}
	if !t.takeCharge(e.key) {
		return
	}
	sn := t.read(job)
	t.redate(sn)
	t.settleTick(sn)
	if len(t.writes) > 0 {
		t.then = e // The snapshot is out of date.
		return
	}
	sn.Queued = t.updateQueue(job)
	t.watchDependencies(sn)
	if e.withOccupants {
		sn.readOccupants(t.view)
	}
	read := jobRead{due: e, began: t.uptime, snapshot: sn, childRunning: t.childRunning(job)}
	if e.withRivals {
		read.rivals = t.readRivals(job)
	}
	t.then = read
}

// jobRead brings all that a pass decides on.
type jobRead struct {
	due          jobDue
	began        time.Duration
	snapshot     *snapshot
	childRunning bool
	rivals       []*snapshot
}

func (e jobRead) happen(t *transition) {
	sn, key := e.snapshot, e.due.key
	plan := scheduler.Reconcile(sn.Input)
	if sn.mayPreempt && plan.ShortOfRoom() && !e.due.withOccupants {
		e.due.withOccupants = true
		t.then = e.due
		return
	}
	if t.contested(sn, &plan) && !e.due.withRivals {
		e.due.withRivals = true
		t.then = e.due
		return
	}
	if slices.ContainsFunc(e.rivals, fitsNow) && t.contested(sn, &plan) {
		t.yield(key)
		return
	}
	delete(t.yielding, key)

	t.premises = append(t.premises, sn.premise)
	ledger := *sn.Ledger
	ledger.Waiting, ledger.Pending, ledger.Reconciled = plan.Waiting, plan.Pending, sn.Job.Revision
	ledger.Preparing = plan.Preparing
	ledger.RestartsHeld = plan.RestartsHeld
	ledger.Rebalance = ledger.Rebalance && !plan.Rebalanced
	t.claimTick(sn, &ledger, e.childRunning)
	t.writePlan(sn, &plan, &ledger)
	t.pursueClaims(sn, &ledger)
	if sn.Job.Type.PerNode() {
		t.waits.forDrains[key] = true
	}
	if !plan.Wake.IsZero() {
		t.wakeIn(key, plan.Wake.Sub(sn.Now))
	}

	large := len(sn.Allocs)+len(plan.Placements) > smallJob
	switch {
	case !plan.Empty():
		// What is finished with is judged on the records as they are once the plan is stored.
		t.wakeIn(key, collectAfter)
	case e.due.collectAll:
		t.collect(sn, &ledger, t.retention.Forced())
	case large && t.collector.collectedLately(key, t.uptime):
		t.wakeIn(key, collectAfter)
	default:
		t.collect(sn, &ledger, t.retention)
	}
	if large && t.then == nil {
		t.then = passStored{key, e.began, plan.Empty()}
	}
}

func (t *transition) writePlan(sn *snapshot, plan *scheduler.Plan, ledger *model.Ledger) {
	for _, deployment := range plan.Deployments {
		t.write(put, deployment)
	}
	for _, id := range plan.Withdraw {
		t.write(withdraw, &model.Placement{ID: id})
	}
	// The evaluations that are not done are those of the requests that this pass follows up.
	open := slices.DeleteFunc(slices.Clone(sn.evaluations), func(e *model.Evaluation) bool { return e.Done })
	noDelay := slices.ContainsFunc(open, func(e *model.Evaluation) bool { return e.NoDelay })
	for _, placement := range plan.Placements {
		if placement.Stop != nil && noDelay {
			placement.Stop = &model.Stop{Cause: placement.Stop.Cause, NoDelay: true}
		}
		t.write(put, placement)
	}
	if version := sn.revision(plan.Stable); version != nil {
		stable := *version
		stable.Stable = true
		t.write(put, &stable)
	}
	if !reflect.DeepEqual(ledger, sn.Ledger) {
		t.writeUnder(sn.held.term, ledger)
		if plan.Empty() {
			t.reviewTurn(sn.Job)
		}
	}
	for _, evaluation := range open {
		done := *evaluation
		done.Done, done.Deployment, done.Waiting = true, plan.Deployment, plan.Failures()
		t.write(put, &done)
	}
	if plan.Revert != nil {
		restored := t.successor(sn, withLiveCounts(sn.Job, plan.Revert))
		t.write(putVersion, restored)
		t.evaluate(restored.Key, newID[model.EvalID](t.machine), model.TriggerDeployment)
		t.agenda.add(restored)
		t.reverted = plan.Revert
	}
}
