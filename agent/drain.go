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
		if err := a.store.Until(ctx, a.isDrained, store.KindControl.Topic(), store.KindReport.Topic(), store.KindPlacement.Topic()); err != nil {
			return ctx.Err()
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

func (a *Agent) isDrained(v *store.View) bool {
	drain := v.Node(a.ID()).Control.Drain
	if drain == nil || scheduler.DrainProgress(drain, v.AllocsOn(a.ID())) != scheduler.DrainComplete {
		return false
	}
	// The tasks of a purged job may still be stopping. No alloc stands for them, only a report.
	return !slices.ContainsFunc(v.Reports(a.ID()), func(r *model.Report) bool { return r.Live() && v.Alloc(r.Alloc) == nil })
}
