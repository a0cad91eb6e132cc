package agent

import (
	"context"
	"time"

	"caravan/cluster"
	"caravan/internal/bell"
	"caravan/model"
	"caravan/store"
)

// stopWhenCutOff stops the allocs that are not to run on without a majority.
func (a *Agent) stopWhenCutOff(ctx context.Context) error {
	select {
	case <-a.cluster.Settled():
	case <-ctx.Done():
		return nil
	}
	changed := bell.New()
	defer a.store.Watch(func(_ *store.View, change store.Change) {
		if change.Kind != store.KindReport || change.Node == a.ID() {
			changed.Ring()
		}
	}, store.KindLiveness.Topic(), store.KindMember.Topic(), store.KindControl.Topic(), store.KindReport.Topic())()

	var cutOff time.Time // since when the node has had no majority
	for {
		var due <-chan time.Time
		if a.cluster.Standing().Majority(cluster.Fenced(0)) {
			cutOff = time.Time{}
		} else {
			if cutOff.IsZero() {
				cutOff = time.Now()
			}
			if next := a.stopOverdue(time.Since(cutOff)); next > 0 {
				due = time.After(next)
			}
		}
		select {
		case <-changed:
		case <-due:
		case <-ctx.Done():
			return nil
		}
	}
}

// stopOverdue stops the allocs that may not run so long without a majority, and returns how soon the next is due.
func (a *Agent) stopOverdue(cutOffFor time.Duration) (next time.Duration) {
	for _, local := range store.Get(a.store, func(v *store.View) []*model.Alloc { return v.AllocsOn(a.ID()) }) {
		after := local.GroupSpec().Disconnect.StopAfter
		switch left := after - cutOffFor; {
		case after == 0 || local.Report == nil || local.Report.Cause != "":
		case left <= 0:
			a.admission.Stop(local.ID, model.Stop{Cause: model.CauseNodeLost})
		case next == 0 || left < next:
			next = left
		}
	}
	return next
}
