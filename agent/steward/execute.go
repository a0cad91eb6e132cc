package steward

import (
	"caravan/model"
)

// happen carries out a request, if this node is in charge of its subject.
func (r Request) happen(t *transition) {
	ready := t.takeCharge(r.Job)
	if !ready {
		return
	}
	t.answerRepeat(r.Eval)
	if t.receipt != nil {
		return
	}
	if r.Variable != nil {
		t.changeVariable(r.Eval, r.Variable)
		return
	}
	var receipt model.Receipt
	if job := t.view.Job(r.Job); job == nil {
		receipt, t.err = t.create(r)
	} else {
		receipt, t.err = t.change(t.read(job), r)
	}
	t.acknowledge(r.Eval, receipt)
}

// create carries out a request for a job that does not exist.
func (t *transition) create(r Request) (model.Receipt, error) {
	if r.Submit == nil {
		return model.Receipt{}, model.NotFound.Errorf("job %q not found", r.Job)
	}
	job, counts, err := r.Submit.resolve(nil, t.view)
	if err != nil {
		return model.Receipt{}, err
	}
	held := t.view.Stewardship(r.Job)
	if held == nil {
		held = t.writeNextTerm(r.Job)
		t.then = termTaken{Stewardship: held}
	}
	// A purge leaves its evaluations, which are not this job's.
	for _, evaluation := range t.view.Evaluations(r.Job) {
		t.write(remove, evaluation)
	}
	t.launch(job, putAskedVersion, held.Term)
	t.evaluate(r.Job, r.Eval, model.TriggerRegister)
	return model.Receipt{Eval: r.Eval, Job: r.Job, Counts: counts}, nil
}

// change carries out a request for a job that exists.
func (t *transition) change(sn *snapshot, r Request) (receipt model.Receipt, err error) {
	receipt = model.Receipt{Eval: r.Eval, Job: r.Job}
	trigger := model.TriggerRegister
	switch {
	case r.Submit != nil:
		receipt.Counts, err = t.submit(sn, r.Submit)
	case r.Stop != nil:
		t.stop(sn, r.Eval, r.Stop)
		return receipt, nil
	case r.Scale != nil:
		trigger, err = model.TriggerScale, t.scale(sn, r.Eval, r.Scale)
	case r.Revert != nil:
		err = t.revert(sn, r.Revert)
	case r.Dispatch != nil:
		receipt.Job, err = t.dispatch(sn, r.Dispatch)
	case r.Launch:
		trigger = model.TriggerPeriodic
		receipt.Job, err = t.force(sn)
	case r.Tag != nil:
		return model.Receipt{JobIndex: sn.Job.CreateIndex}, t.tag(sn, r.Tag)
	case r.Stabilize != nil:
		return model.Receipt{JobIndex: sn.Job.CreateIndex}, t.stabilize(sn, r.Stabilize)
	case r.StopAlloc != nil:
		trigger, err = model.TriggerAllocStop, t.stopAlloc(r.Job, r.StopAlloc)
	case r.Rollout != nil:
		trigger = model.TriggerDeployment
		receipt.RevertsTo, err = t.steer(sn, r.Rollout)
	case r.Rebalance:
		err = t.rebalance(sn)
	case r.Evaluate != nil:
		if r.Evaluate.ForceReschedule {
			t.retryFailed(sn)
		}
	default:
		err = model.Invalid.Errorf("this node's release does not know the request")
	}
	t.evaluate(receipt.Job, r.Eval, trigger)
	return receipt, err
}

// evaluate writes an evaluation of a job, and returns it. The job's next pass completes it.
func (t *transition) evaluate(job model.JobKey, id model.EvalID, trigger model.Trigger) *model.Evaluation {
	evaluation := &model.Evaluation{ID: id, Job: job, Trigger: trigger, Created: t.now}
	t.write(putEvaluation, evaluation)
	return evaluation
}
