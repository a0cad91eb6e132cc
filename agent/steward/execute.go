package steward

import (
	"cmp"
	"slices"
	"time"

	"caravan/cluster"
	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

// execute carries out a request, if this node is in charge of its job, and reconciles the job at once so that the
// change and the placements that follow from it share one commit and one push.
func (s *Steward) execute(request Request) (answer, error) {
	if receipt, repeated := s.receipts.find(request.Eval); repeated {
		return answer{receipt, s.Store.Written()}, nil
	}
	sc, role := s.enter(request.Job)
	if role != inCharge {
		return answer{}, nil
	}
	now := s.Now()
	if agreed, ok := s.Cluster.Standing().Agreed(now, cluster.Peer.Timed); ok {
		s.drift = agreed.Sub(now).Round(time.Minute)
	}
	var receipt Receipt
	var err error
	ready := true
	s.write(func(tx *store.Tx) {
		switch earlier := tx.Evaluation(request.Eval); {
		case earlier != nil:
			// Its steward may have died before a second disk had it. A peer that takes in this write has the first too.
			tx.Put(new(*earlier))
			receipt = receiptOf(earlier)
		case sc == nil && tx.Job(request.Job) == nil:
			receipt, err = s.create(tx, request)
		case sc == nil || !s.holds(request.Job, tx.View) || tx.Job(request.Job) != sc.Job:
			ready = false
		default:
			receipt, err = s.change(tx, sc, request)
		}
	})
	s.drift = 0
	if err != nil || !ready {
		return answer{}, err
	}
	s.receipts.add(request.Eval, receipt)
	if receipt.Job != (model.JobKey{}) {
		s.memo(receipt.Job).notBefore = time.Time{}
		s.pass(receipt.Job)
	}
	return answer{receipt, s.Store.Written()}, nil
}

// create carries out a request for a job that does not exist.
func (s *Steward) create(tx *store.Tx, request Request) (Receipt, error) {
	if request.Submit == nil {
		return Receipt{}, model.NotFound.Errorf("job %q not found", request.Job)
	}
	job, counts, err := request.Submit.resolve(nil)
	if err != nil {
		return Receipt{}, err
	}
	if tx.Stewardship(request.Job) == nil {
		s.takeTerm(tx, request.Job)
	}
	// A purge leaves its receipts, which are not this job's.
	for _, evaluation := range tx.Evaluations(request.Job) {
		tx.Delete(evaluation)
	}
	receipt := s.launch(tx, job, request.Eval, model.TriggerRegister)
	receipt.Counts = counts
	return receipt, nil
}

// change carries out a request for a job that exists.
func (s *Steward) change(tx *store.Tx, sc *scene, request Request) (Receipt, error) {
	var receipt Receipt
	var err error
	trigger := model.TriggerRegister
	switch {
	case request.Submit != nil:
		receipt.Counts, err = s.submit(tx, sc.Job, request.Submit)
	case request.Stop != nil:
		return s.stop(tx, sc.Job, request), nil
	case request.Scale != nil:
		trigger, err = model.TriggerScale, s.scale(tx, sc, request)
	case request.Revert != nil:
		err = s.revert(tx, sc, request.Revert)
	case request.Dispatch != nil:
		return s.dispatch(tx, sc.Job, request)
	case request.Launch:
		return s.force(tx, sc, request)
	case request.Tag != nil:
		return Receipt{JobIndex: sc.Job.CreateIndex}, tag(tx, sc, request.Tag)
	case request.Stabilize != nil:
		return Receipt{JobIndex: sc.Job.CreateIndex}, stabilize(tx, sc, request.Stabilize)
	case request.StopAlloc != nil:
		trigger, err = model.TriggerAllocStop, stopAlloc(tx, sc, request.StopAlloc)
	case request.Rollout != nil:
		trigger = model.TriggerDeployment
		receipt.RevertsTo, err = steer(tx, sc, request.Rollout)
	case request.Rebalance:
		err = rebalance(tx, sc)
	case request.Evaluate != nil:
		if request.Evaluate.ForceReschedule {
			retryFailed(tx, sc)
		}
	default:
		err = model.Invalid.Errorf("this node's release does not know the request")
	}
	if err != nil {
		return Receipt{}, err
	}
	done := receiptOf(s.evaluate(tx, request.Job, request.Eval, trigger))
	done.Counts, done.RevertsTo = receipt.Counts, receipt.RevertsTo
	return done, nil
}

// launch stores the first version of a job, and its evaluation.
func (s *Steward) launch(tx *store.Tx, job *model.Job, id model.EvalID, trigger model.Trigger) Receipt {
	if tx.Job(job.Key) == nil {
		s.queue.add(s.putVersion(tx, job, trigger != model.TriggerPeriodic))
		// The ledger is born with the job. Two stewards that each created one could not merge them by term.
		tx.PutUnder(s.tenures[job.Key.Family()].term, &model.Ledger{Job: job.Key})
	}
	return receiptOf(s.evaluate(tx, job.Key, id, trigger))
}

// nextVersion returns a copy of a job that can follow its stored versions.
func (s *Steward) nextVersion(v *store.View, job *model.Job) *model.Job {
	next := *job
	next.Revision, next.SubmitTime = model.NewID[model.RevisionID](), s.Now()
	next.Version, next.Run, next.Registered, next.Stable, next.Tag = 0, 0, v.Index(store.Topic{})+1, false, nil
	next.CreateIndex = next.Registered
	if current := v.Job(job.Key); current != nil {
		next.Version, next.Registered = v.Versions(job.Key)[0].Version+1, current.Registered
		next.Run = scheduler.RunAfter(current, &next)
	}
	return &next
}

// putVersion makes a copy of a job its newest version.
func (s *Steward) putVersion(tx *store.Tx, job *model.Job, asked bool) *model.Job {
	if m := s.jobs[job.Key]; asked && m != nil && !m.deadSince.IsZero() {
		tx.Renew(job.Key)
	}
	next := s.nextVersion(tx.View, job)
	// A schedule runs from its submit, so one wrong clock must not put that in the future.
	next.SubmitTime = next.SubmitTime.Add(s.drift)
	tx.PutJob(next, asked)
	return next
}

func (s *Steward) evaluate(tx *store.Tx, key model.JobKey, id model.EvalID, trigger model.Trigger) *model.Evaluation {
	job := tx.Job(key)
	evaluation := &model.Evaluation{
		ID: id, Job: key, JobType: job.Type, Priority: job.Priority, JobIndex: job.CreateIndex, Trigger: trigger, Created: s.Now(),
	}
	tx.Put(evaluation)
	return evaluation
}

func receiptOf(e *model.Evaluation) Receipt {
	return Receipt{Eval: e.ID, EvalIndex: e.CreateIndex, Job: e.Job, JobIndex: e.JobIndex}
}

// version finds a stored version by number. Of two that were made apart it takes the current one, or the later.
func (sc *scene) version(number *uint64) (*model.Job, error) {
	wanted := *cmp.Or(number, &sc.Job.Version)
	if wanted == sc.Job.Version {
		return sc.Job, nil
	}
	if at := slices.IndexFunc(sc.Versions, func(v *model.Job) bool { return v.Version == wanted }); at >= 0 {
		return sc.Versions[at], nil
	}
	return nil, model.NotFound.Errorf("job %q has no version %d: see `agent job history`", sc.Job.Key, wanted)
}
