package agent

import (
	"context"
	"slices"

	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

// endDrains ends each drain of this node once nothing is left to move.
func (a *Agent) endDrains(ctx context.Context) error {
	select {
	case <-a.cluster.Settled():
	case <-ctx.Done():
		return nil
	}
	for {
		if err := a.awaitDrained(ctx); err != nil {
			return err
		}
		a.store.Write(func(tx *store.Tx) {
			if a.isDrained(tx.View) {
				control := *tx.Node(a.ID()).Control
				control.EndDrain(a.Now(), false)
				control.Ineligible = true
				tx.Put(&control)
			}
		})
	}
}

// awaitDrained returns when the node's drain may be over.
func (a *Agent) awaitDrained(ctx context.Context) error {
	var drain *model.Drain
	if err := a.store.Until(ctx, func(v *store.View) bool {
		drain = v.Node(a.ID()).Control.Drain
		return drain != nil
	}, store.KindControl.Topic()); err != nil {
		return ctx.Err()
	}
	// At the deadline, data that has found nowhere to go holds the drain up no longer.
	untilDeadline := ctx
	if left := drain.ForceAt.Sub(a.Now()); left > 0 {
		var cancel context.CancelFunc
		untilDeadline, cancel = context.WithTimeout(ctx, left)
		defer cancel()
	}
	a.store.Until(untilDeadline, func(v *store.View) bool { //nolint:errcheck // The caller looks again.
		return v.Node(a.ID()).Control.Drain != drain || a.isDrained(v)
	}, store.KindControl.Topic(), store.KindReport.Topic(), store.KindPlacement.Topic(), store.KindCopy.Topic(), store.KindJob.Topic())
	return ctx.Err()
}

func (a *Agent) isDrained(v *store.View) bool {
	node := v.Node(a.ID())
	job := func(key model.JobKey) (*model.Job, []*model.Alloc) { return v.Job(key), v.Allocs(key) }
	if drain := node.Control.Drain; drain == nil || scheduler.DrainProgress(drain, v.AllocsOn(a.ID())) != scheduler.DrainComplete ||
		scheduler.DataIsLeaving(node, job, a.Now()) {
		return false
	}
	// The tasks of a purged job may still be stopping. No alloc stands for them, only a report.
	return !slices.ContainsFunc(v.Reports(a.ID()), func(r *model.Report) bool { return r.Live() && v.Alloc(r.Alloc) == nil })
}
