package steward

import (
	"math/rand/v2"
	"slices"
	"time"

	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

func (s *Steward) dispatch(tx *store.Tx, parent *model.Job, request Request) (Receipt, error) {
	dispatch := request.Dispatch
	if child := tx.Dispatched(parent.Key, dispatch.IdempotencyToken); child != nil {
		return s.launch(tx, child, request.Eval, model.TriggerRegister), nil
	}
	for {
		child, err := scheduler.DispatchChild(parent, scheduler.DispatchRequest(*dispatch), s.Now(), rand.Uint64())
		if err != nil {
			return Receipt{}, err
		}
		// A child's ID has only 32 random bits to the second.
		if tx.Job(child.Key) == nil {
			return s.launch(tx, child, request.Eval, model.TriggerRegister), nil
		}
	}
}

// force launches a periodic job now. A person asked, so it needs no majority.
func (s *Steward) force(tx *store.Tx, sc *scene, request Request) (Receipt, error) {
	switch job := sc.Job; {
	case job.Periodic == nil || job.TakesDispatch():
		return Receipt{}, model.Invalid.Errorf("job %q is not periodic", job.Key)
	case job.Stopped:
		return Receipt{}, model.Invalid.Errorf("job %q is stopped", job.Key)
	}
	// Children are named by the second, so a second launch within one takes the latest name that is free.
	for at := sc.Now; ; at = at.Add(-time.Second) {
		if child := scheduler.PeriodicChild(sc.Job, at, sc.Now); tx.Job(child.Key) == nil {
			return s.launch(tx, child, request.Eval, model.TriggerPeriodic), nil
		}
	}
}

func stopAlloc(tx *store.Tx, sc *scene, request *StopAlloc) error {
	a := tx.Alloc(request.Alloc)
	if a == nil || a.Job != sc.Job.Key || !a.Listed() {
		return model.NotFound.Errorf("alloc %s not found", request.Alloc)
	}
	if cause := a.Cause(); cause == "" || cause.Failure() {
		orderStop(tx, a, request.NoDelay)
	}
	return nil
}

// retryFailed has failed allocs replaced now, whatever their reschedule policy says.
func retryFailed(tx *store.Tx, sc *scene) {
	for _, a := range sc.Allocs {
		if a.Cause().Failure() && a.Stop == nil {
			orderStop(tx, a, false)
		}
	}
}

// orderStop is a person's order to replace an alloc. It holds under any term.
func orderStop(tx *store.Tx, a *model.Alloc, noDelay bool) {
	stopped := *a.Placement
	stopped.Stop = &model.Stop{Cause: model.CauseAllocStopped, NoDelay: noDelay}
	tx.PutAsked(&stopped)
}

// steer acts on a deployment, and returns the version that the job goes back to, if it does.
func steer(tx *store.Tx, sc *scene, rollout *Rollout) (revertsTo *uint64, err error) {
	var deployment *model.Deployment
	switch rollout.Action {
	case Promote:
		deployment, err = scheduler.Promote(sc.Input, rollout.Deployment, rollout.Groups)
	case Pause, Resume:
		deployment, err = scheduler.Pause(sc.Input, rollout.Deployment, rollout.Action == Pause)
	case Fail:
		deployment, err = scheduler.Fail(sc.Input, rollout.Deployment)
	case SetHealth:
		return nil, setHealth(tx, sc, rollout)
	default:
		err = model.Invalid.Errorf("a deployment cannot be told to %q", rollout.Action)
	}
	if err != nil {
		return nil, err
	}
	tx.PutAsked(deployment)
	if at := slices.IndexFunc(sc.Versions, func(v *model.Job) bool { return v.Revision == deployment.RevertTo }); at >= 0 {
		return &sc.Versions[at].Version, nil
	}
	return nil, nil
}

func setHealth(tx *store.Tx, sc *scene, rollout *Rollout) error {
	allocs := map[model.Verdict][]model.AllocID{}
	for id, verdict := range rollout.Verdicts {
		allocs[verdict] = append(allocs[verdict], id)
	}
	placements, err := scheduler.SetHealth(sc.Input, rollout.Deployment, allocs[model.Healthy], allocs[model.Unhealthy])
	for _, placement := range placements {
		tx.PutAsked(placement)
	}
	return err
}

func rebalance(tx *store.Tx, sc *scene) error {
	if sc.Job.Type != model.Service || sc.Job.Stopped {
		return model.Invalid.Errorf("job %q is not a running service, so there is nothing to even out", sc.Job.Key)
	}
	ledger := *sc.Ledger
	ledger.Rebalance = true
	tx.PutUnder(sc.Authority.Term, &ledger)
	return nil
}
