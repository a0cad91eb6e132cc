package admission

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

// review brings some allocs into line with their placements.
//
// It runs inside a write, so that checking a term and acting on it are one step: a steward that reads this node
// after storing a later term here sees all that was done under the earlier one, and no more will be.
func (ad *Admission) review(ctx context.Context, tx *store.Tx, ids map[model.AllocID]bool) {
	var offers []*model.Alloc
	for id := range ids {
		a, report, t := wanted(tx.View, id), tx.Report(id), ad.tenant(id)
		if t == nil && report != nil && report.Live() {
			t = ad.house(report)
			t.inherited, t.forgotten = true, ad.recalled
		}
		switch {
		case t != nil:
			ad.tend(ctx, tx, t, a)
		case report != nil && tx.Alloc(id) == nil && ad.settled:
			tx.Delete(report)
			ad.Ended()
		case report == nil && a != nil && a.Node == ad.Node && a.Claim == nil && current(tx.View, a) && ad.settled:
			offers = append(offers, a)
		}
	}
	if len(offers) == 0 || !ad.knowsRoom() {
		return
	}
	slices.SortFunc(offers, func(a, b *model.Alloc) int {
		return cmp.Or(cmp.Compare(b.Spec.Priority, a.Spec.Priority), cmp.Compare(a.CreateIndex, b.CreateIndex))
	})
	for _, offer := range offers {
		ad.answer(ctx, tx, offer)
	}
}

// wanted returns an alloc unless its job has been purged.
func wanted(v *store.View, id model.AllocID) *model.Alloc {
	if a := v.Alloc(id); a != nil && v.Job(a.Job) != nil {
		return a
	}
	return nil
}

// current reports whether an alloc's placement was written under its job's latest term.
func current(v *store.View, a *model.Alloc) bool {
	held := v.Stewardship(a.Job)
	return held != nil && held.Term == a.Term
}

// answer accepts or refuses an offer. Either is final.
func (ad *Admission) answer(ctx context.Context, tx *store.Tx, a *model.Alloc) {
	refuse := func(refusal *model.Refusal) {
		tx.Put(&model.Report{Alloc: a.ID, Job: a.Job, Node: ad.Node, Refusal: refusal, Updated: ad.Now()})
	}
	if a.Stop != nil {
		refuse(&model.Refusal{Reason: "cancelled", Detail: "the offer was cancelled before this node saw it"})
		return
	}
	node := *tx.Node(ad.Node)
	node.Usage = ad.usage
	grant, refusal := scheduler.Admit(scheduler.Offer{
		Job: a.Spec, Placement: a.Placement, Node: &node, Siblings: ad.siblings(tx.View, a),
		PortFree: ad.PortFree, Seed: rand.Uint64(),
	})
	if refusal != nil {
		refuse(refusal)
		return
	}
	ad.Accepted()
	report := ad.Runners.Accept(a, grant)
	tx.Put(report)
	t := ad.house(report)
	ad.prepare(t, tx.Alloc(a.ID))
	ad.launch(ctx, t)
}

// siblings lists the job's other allocs on this node, which matter only to constraints that keep allocs apart.
func (ad *Admission) siblings(v *store.View, a *model.Alloc) []*model.Alloc {
	if !slices.ContainsFunc(a.GroupSpec().Constraints, func(c model.Constraint) bool {
		return c.Operator == model.DistinctHosts || c.Operator == model.DistinctProperty
	}) {
		return nil
	}
	var siblings []*model.Alloc
	for id := range ad.byJob[a.Job] {
		if sibling := v.Alloc(id); sibling != nil {
			siblings = append(siblings, sibling)
		}
	}
	return siblings
}

// tend passes on to a tenant what has changed. Its alloc is nil if the job has been purged.
func (ad *Admission) tend(ctx context.Context, tx *store.Tx, t *tenant, a *model.Alloc) {
	if t.runner == nil {
		ad.restore(ctx, tx, t, a)
		return
	}
	if tx.Report(t.report.Alloc) != t.report {
		ad.put(tx, t, *t.report)
	}
	switch {
	case a == nil:
		receipts := tx.Evaluations(t.report.Job)
		ad.stop(tx, t, model.Stop{Cause: model.CauseJobStopped, NoDelay: len(receipts) > 0 && receipts[0].NoDelay})
	case a.Stop != nil && (current(tx.View, a) || a.Stop.Cause == model.CauseAllocStopped):
		ad.stop(tx, t, *a.Stop)
	case a.Placement != t.given && current(tx.View, a):
		t.given = a.Placement
		t.runner.Update(a)
	}
}

// restore gives a runner to an alloc that an earlier run of the agent accepted.
func (ad *Admission) restore(ctx context.Context, tx *store.Tx, t *tenant, a *model.Alloc) {
	// Tasks that are running are adopted at once. But after a reboot, what the node remembers may have been
	// stopped or replaced long ago, so nothing starts until a peer has had its say.
	rebooted := t.report.BootID != ad.BootID
	if !ad.settled && (rebooted || a == nil) {
		return
	}
	if a == nil {
		ad.abandon(ctx, t)
		return
	}
	if ad.beingEnded(a.ID) {
		// Its records came after its tasks were taken for strays. A runner would take their death for a failure.
		return
	}
	if stored := tx.Report(a.ID); stored != nil && stored != t.report {
		t.report = stored
		if !stored.Live() {
			ad.post(func(in *inbox) { in.released = append(in.released, a.ID) })
			return
		}
	}
	ad.rebind(tx, t)
	restored := *a
	restored.Report = t.report
	ad.prepare(t, &restored)
	ad.tend(ctx, tx, t, a)
	if rebooted && replaced(tx.View, a) || ad.crowdedOut(tx.View, t, a) {
		ad.stop(tx, t, model.Stop{Cause: model.CauseInterrupted})
	}
	ad.launch(ctx, t)
}

// replaced reports whether another alloc has been started in the place of one.
func replaced(v *store.View, a *model.Alloc) bool {
	return slices.ContainsFunc(v.Allocs(a.Job), func(other *model.Alloc) bool {
		return other.Previous == a.ID && other.Report != nil && other.Listed()
	})
}

// crowdedOut reports whether the node gave a tenant's room away while it had forgotten the tenant. An alloc that has
// yet to start is always in doubt: it may be an earlier run that forgot it, and this one that found it on disk.
func (ad *Admission) crowdedOut(v *store.View, t *tenant, a *model.Alloc) bool {
	if !t.forgotten && t.report.Status() != model.AllocPending {
		return false
	}
	node := *v.Node(ad.Node)
	node.Usage = ad.usage.Without(t.grant)
	return !scheduler.Readmit(a, t.grant, &node)
}

// stop takes up an order to stop, and says so in the report before anything else can happen.
func (ad *Admission) stop(tx *store.Tx, t *tenant, stop model.Stop) {
	if t.report.Cause == "" {
		report := *t.report
		report.Cause = stop.Cause
		ad.put(tx, t, report)
	}
	t.runner.Stop(stop)
}
