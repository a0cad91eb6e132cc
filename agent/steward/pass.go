package steward

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"time"

	"caravan/cluster"
	"caravan/gc"
	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

// A pass costs time in proportion to the job's allocs, and each of them may prompt one. So a job with more than
// smallJob allocs rests restFactor times as long as its last pass took, and a burst is reconciled in a few passes.
const (
	smallJob   = 32
	restFactor = 8
)

// scene is all that one pass over a job reads, gathered at one moment.
type scene struct {
	scheduler.Input
	standing    *cluster.Standing
	evaluations []*model.Evaluation
}

// gather reads what the scheduler needs to decide on a job, which need not be its current version.
func (s *Steward) gather(job *model.Job, standing *cluster.Standing, v *store.View) *scene {
	sc := &scene{standing: standing, evaluations: v.Evaluations(job.Key), Input: scheduler.Input{
		Now: s.Now(), Seed: rand.Uint64(), Job: job, Versions: v.Versions(job.Key), Allocs: v.Allocs(job.Key),
		Deployments: v.Deployments(job.Key), Ledger: v.Ledger(job.Key), Nodes: v.Nodes(),
	}}
	if len(sc.evaluations) > 0 {
		sc.Eval = sc.evaluations[0].ID
	}
	if job.Type.PerNode() {
		sc.OnlySystemLeft = map[model.NodeID]bool{}
		for _, node := range sc.Nodes {
			if drain := node.Control.Drain; drain != nil {
				sc.OnlySystemLeft[node.ID] = scheduler.DrainProgress(drain, v.AllocsOn(node.ID)) == scheduler.DrainSystemLeft
			}
		}
	}
	return sc
}

func (sc *scene) node(id model.NodeID) *model.NodeState {
	if at := slices.IndexFunc(sc.Nodes, func(n *model.NodeState) bool { return n.ID == id }); at >= 0 {
		return sc.Nodes[at]
	}
	return nil
}

// enter returns the scene of a job that exists and that this node is in charge of, and in any case its role.
func (s *Steward) enter(key model.JobKey) (sc *scene, r role) {
	r = s.assume(key, func(standing *cluster.Standing, v *store.View) {
		if job := v.Job(key); job != nil {
			sc = s.gather(job, standing, v)
			sc.Authority = s.authority(&sc.Input, standing, v)
		}
	})
	return sc, r
}

// pass brings one job closer to what it should be, once it has rested.
func (s *Steward) pass(key model.JobKey) {
	if m := s.jobs[key]; m != nil && time.Now().Before(m.notBefore) {
		s.wakeIn(key, time.Until(m.notBefore))
		return
	}
	s.guard(key, func() { s.reconcile(key, s.Retention) }) //nolint:errcheck // It is logged, and shown in status.
}

func (s *Steward) reconcile(key model.JobKey, retention gc.Retention) {
	began := time.Now()
	sc, role := s.enter(key)
	if role == fencing {
		s.fencing[key] = true
		return
	}
	if sc == nil {
		s.drop(key)
		return
	}
	if s.redate(sc) {
		s.queue.add(sc.Job)
		return
	}
	m := s.memo(key)
	delete(s.fencing, key)
	plan := scheduler.Reconcile(sc.Input)
	if s.yields(sc, &plan) {
		return
	}
	ledger := *sc.Ledger
	ledger.Waiting, ledger.Pending, ledger.Reconciled = plan.Waiting, plan.Pending, sc.Job.Revision
	ledger.Rebalance = ledger.Rebalance && !plan.Rebalanced
	child := s.tick(sc, &ledger)

	stale := false
	s.write(func(tx *store.Tx) {
		// A peer's records may have come in meanwhile, with a later term or another version.
		stale = !s.holds(key, tx.View) || tx.Job(key) != sc.Job
		if !stale {
			s.apply(tx, sc, &plan, &ledger)
			if child != nil {
				s.launch(tx, child, model.NewID[model.EvalID](), model.TriggerPeriodic)
			}
		}
	})
	if stale || plan.Revert != nil {
		s.queue.add(sc.Job)
		return
	}
	m.noDelay = false
	s.followUp(sc, &plan, &ledger)
	large := len(sc.Allocs)+len(plan.Placements) > smallJob
	// What is finished with is judged on the records as they are once a plan is stored. That costs as much as the
	// plan did, so a large job is spared it on most passes.
	if spared := large && retention == s.Retention && time.Since(m.collected) < collectAfter; plan.Empty() && !spared {
		m.collected = time.Now()
		s.collect(sc, &ledger, retention)
	} else {
		s.wakeIn(key, collectAfter)
	}
	if large {
		m.notBefore = time.Now().Add(restFactor * time.Since(began))
	}
}

func (s *Steward) apply(tx *store.Tx, sc *scene, plan *scheduler.Plan, ledger *model.Ledger) {
	key, m := sc.Job.Key, s.memo(sc.Job.Key)
	for _, deployment := range plan.Deployments {
		tx.Put(deployment)
	}
	for _, id := range plan.Withdraw {
		// An answer that has come in meanwhile is for the next pass to judge.
		if a := tx.Alloc(id); a != nil && (a.Report == nil || a.Refused()) {
			tx.Delete(a.Placement)
		}
	}
	for _, placement := range plan.Placements {
		if placement.Stop != nil && m.noDelay {
			placement.Stop = &model.Stop{Cause: placement.Stop.Cause, NoDelay: true}
		}
		tx.Put(placement)
	}
	if at := slices.IndexFunc(sc.Versions, func(v *model.Job) bool { return v.Revision == plan.Stable }); at >= 0 {
		stable := *sc.Versions[at]
		stable.Stable = true
		tx.Put(&stable)
	}
	if !reflect.DeepEqual(ledger, sc.Ledger) {
		tx.PutLedger(sc.Authority.Term, ledger)
	}
	for _, evaluation := range sc.evaluations {
		if !evaluation.Done {
			done := *evaluation
			done.Done, done.Deployment, done.Waiting = true, plan.Deployment, plan.Waiting
			tx.Put(&done)
		}
	}
	if plan.Revert != nil {
		s.Log.Warn("reverting a failed deployment", "job", key, "version", plan.Revert.Version)
		s.putVersion(tx, withLiveCounts(sc.Job, plan.Revert), false)
		s.evaluate(tx, key, model.NewID[model.EvalID](), model.TriggerDeployment)
	}
}

// followUp notes what the job now waits for, so that the right news brings the next pass.
func (s *Steward) followUp(sc *scene, plan *scheduler.Plan, ledger *model.Ledger) {
	key := sc.Job.Key
	var claimed model.Index
	for _, placement := range plan.Placements {
		if placement.Claim != nil {
			claimed = placement.ModifyIndex
		}
	}
	if tick := s.memo(key).tick; tick != nil {
		if tick.write == 0 {
			tick.write = ledger.ModifyIndex
		}
		claimed = max(claimed, tick.write)
	}
	s.Cluster.Fence(claimed)
	if claimed != 0 || ledger.TickHeld != "" ||
		slices.ContainsFunc(sc.Allocs, func(a *model.Alloc) bool { return a.Claim != nil }) ||
		slices.ContainsFunc(plan.Waiting, func(w model.Shortfall) bool { return w.Held != "" }) {
		s.fencing[key] = true
	}

	if sc.Job.Type.PerNode() {
		s.perNode[key] = true
	}
	if !plan.Wake.IsZero() {
		s.wakeIn(key, plan.Wake.Sub(sc.Now))
	}
}
