package admission

import (
	"context"
	"slices"
	"time"

	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

// handOverDeadline is how long a machine that is shutting down waits for other nodes to take its services.
const handOverDeadline = 20 * time.Second

// tendControl ends the node's drain when nothing is left to move.
func (ad *Admission) tendControl(tx *store.Tx) {
	control := *tx.Node(ad.Node).Control
	if !ad.settled || control.Drain == nil || scheduler.DrainProgress(control.Drain, tx.AllocsOn(ad.Node)) != scheduler.DrainComplete {
		return
	}
	// The tasks of a purged job may still be stopping. No alloc stands for them, only a report.
	if slices.ContainsFunc(tx.Reports(ad.Node), func(r *model.Report) bool { return r.Live() && tx.Alloc(r.Alloc) == nil }) {
		return
	}
	control.EndDrain(ad.Now(), false)
	control.Ineligible = true
	tx.Put(&control)
}

// stopIfCutOff stops the allocs that are not to run on without a majority, and returns when the next is due.
func (ad *Admission) stopIfCutOff(majority bool) (next time.Duration) {
	if majority || !ad.settled {
		ad.cutOff = time.Time{}
		return 0
	}
	if ad.cutOff.IsZero() {
		ad.cutOff = time.Now()
	}
	ad.eachRunning(func(tx *store.Tx, t *tenant, a *model.Alloc) {
		switch after := a.GroupSpec().Disconnect.StopAfter; {
		case after == 0:
		case time.Since(ad.cutOff) >= after:
			ad.stop(tx, t, model.Stop{Cause: model.CauseNodeLost})
		case next == 0 || after-time.Since(ad.cutOff) < next:
			next = after - time.Since(ad.cutOff)
		}
	})
	return next
}

// eachRunning visits, inside one write, the tenants that have a runner and a job.
func (ad *Admission) eachRunning(visit func(*store.Tx, *tenant, *model.Alloc)) {
	ad.Store.Write(func(tx *store.Tx) {
		for _, a := range tx.AllocsOn(ad.Node) {
			if t := ad.tenant(a.ID); t != nil && ad.Runner(a.ID) != nil {
				visit(tx, t, a)
			}
		}
	})
}

// PowerOff stops every task, because the machine is going off. The node's phase must say so already, which has
// the stewards move its replicated services first. None of the kills counts as a failure.
func (ad *Admission) PowerOff(ctx context.Context) {
	others := store.Get(ad.Store, func(v *store.View) bool {
		return slices.ContainsFunc(v.Nodes(), func(n *model.NodeState) bool {
			return n.ID != ad.Node && n.Liveness == model.Reachable && n.Phase == model.Serving && n.Eligible()
		})
	})
	if others {
		deadline, cancel := context.WithTimeout(ctx, handOverDeadline)
		defer cancel()
		ad.Store.Until(deadline, ad.handedOver, store.KindReport.Topic(), store.KindLedger.Topic()) //nolint:errcheck // What is left stops anyway.
	}
	var stopping []*tenant
	ad.eachRunning(func(tx *store.Tx, t *tenant, a *model.Alloc) {
		stopping = append(stopping, t)
		// An alloc that ends is replaced at once. One that is only halted starts again here after the boot,
		// unless a majority has given the node up by then, which suits those that are tied to their data.
		if group := a.GroupSpec(); others && a.Spec.Type == model.Service && !group.Exclusive && group.Disconnect.Replace {
			ad.stop(tx, t, model.Stop{Cause: model.CauseInterrupted})
		} else {
			t.runner.Halt()
		}
	})
	for _, t := range stopping {
		select {
		case <-t.done:
		case <-ctx.Done():
		}
	}
}

// handedOver reports whether each replicated alloc has been told to stop, or has no other node to go to.
func (ad *Admission) handedOver(v *store.View) bool {
	return !slices.ContainsFunc(v.AllocsOn(ad.Node), func(a *model.Alloc) bool {
		return a.Report != nil && a.Report.Live() && a.Cause() == "" && a.GroupSpec().Replicated(a.Spec.Type) &&
			!slices.ContainsFunc(v.Ledger(a.Job).Waiting, func(w model.Shortfall) bool { return w.Group == a.Group })
	})
}
