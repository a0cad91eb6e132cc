package steward

import (
	"time"

	"caravan/model"
	"caravan/scheduler"
)

// dispatch launches a child, unless there is one with the same idempotency token, and returns its key.
func (t *transition) dispatch(sn *snapshot, dispatch *Dispatch) (model.JobKey, error) {
	if child := t.view.Dispatched(sn.Job.Key, dispatch.IdempotencyToken); child != nil {
		return child.Key, nil
	}
	for {
		child, err := scheduler.DispatchChild(sn.Job, scheduler.DispatchRequest(*dispatch), t.now, t.random.Uint64())
		if err != nil {
			return model.JobKey{}, err
		}
		// A child's ID has only 32 random bits to the second.
		if t.view.Job(child.Key) == nil {
			t.launch(child, putAskedVersion, sn.held.term)
			return child.Key, nil
		}
	}
}

// force launches a periodic job now, and returns the child's key. A person asked, so it needs no majority.
func (t *transition) force(sn *snapshot) (model.JobKey, error) {
	switch job := sn.Job; {
	case job.Periodic == nil || job.TakesDispatch():
		return model.JobKey{}, model.Invalid.Errorf("job %q is not periodic", job.Key)
	case job.Stopped:
		return model.JobKey{}, model.Invalid.Errorf("job %q is stopped", job.Key)
	}
	// Children are named by the second, so a second launch within one takes the latest name that is free.
	for at := t.now; ; at = at.Add(-time.Second) {
		if child := scheduler.PeriodicChild(sn.Job, at, t.now); t.view.Job(child.Key) == nil {
			t.launch(child, putVersion, sn.held.term)
			return child.Key, nil
		}
	}
}

func (t *transition) stopAlloc(job model.JobKey, request *StopAlloc) error {
	a := t.view.Alloc(request.Alloc)
	if a == nil || a.Job != job || !a.Listed() {
		return model.NotFound.Errorf("alloc %s not found", request.Alloc)
	}
	if cause := a.Cause(); cause == "" || cause.Failure() {
		t.orderStop(a, request.NoDelay)
	}
	return nil
}

// retryFailed has failed allocs replaced now, whatever their reschedule policy says.
func (t *transition) retryFailed(sn *snapshot) {
	for _, a := range sn.Allocs {
		if a.Cause().Failure() && a.Stop == nil {
			t.orderStop(a, false)
		}
	}
}

// orderStop is a person's order to replace an alloc. It holds under any term.
func (t *transition) orderStop(a *model.Alloc, noDelay bool) {
	stopped := *a.Placement
	stopped.Stop = &model.Stop{Cause: model.CauseAllocStopped, NoDelay: noDelay}
	t.write(putAsked, &stopped)
}

// steer acts on a deployment, and returns the version that the job goes back to, if it does.
func (t *transition) steer(sn *snapshot, rollout *Rollout) (revertsTo *uint64, err error) {
	var deployment *model.Deployment
	switch rollout.Action {
	case Promote:
		deployment, err = scheduler.Promote(sn.Input, rollout.Deployment, rollout.Groups)
	case Pause, Resume:
		deployment, err = scheduler.Pause(sn.Input, rollout.Deployment, rollout.Action == Pause)
	case Fail:
		deployment, err = scheduler.Fail(sn.Input, rollout.Deployment)
	case SetHealth:
		return nil, t.setHealth(sn, rollout)
	default:
		err = model.Invalid.Errorf("a deployment cannot be told to %q", rollout.Action)
	}
	if err != nil {
		return nil, err
	}
	t.write(putAsked, deployment)
	if version := sn.revision(deployment.RevertTo); version != nil {
		return new(version.Version), nil
	}
	return nil, nil
}

func (t *transition) setHealth(sn *snapshot, rollout *Rollout) error {
	allocs := map[model.Verdict][]model.AllocID{}
	for id, verdict := range rollout.Verdicts {
		allocs[verdict] = append(allocs[verdict], id)
	}
	placements, err := scheduler.SetHealth(sn.Input, rollout.Deployment, allocs[model.Healthy], allocs[model.Unhealthy])
	for _, placement := range placements {
		t.write(putAsked, placement)
	}
	return err
}

func (t *transition) rebalance(sn *snapshot) error {
	if sn.Job.Type != model.Service || sn.Job.Stopped {
		return model.Invalid.Errorf("job %q is not a running service, so there is nothing to even out", sn.Job.Key)
	}
	ledger := *sn.Ledger
	ledger.Rebalance = true
	t.writeUnder(sn.held.term, &ledger)
	return nil
}
