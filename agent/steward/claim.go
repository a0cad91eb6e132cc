package steward

import (
	"slices"

	"caravan/cluster"
	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

// claim is a record that a majority must store before the steward acts on it: the placement of a replacement, or the
// mark of a tick. One pass writes it and asks for a fence. A later pass finds it confirmed, and acts. Without that:
//
//  1. A, the steward, has a majority in reach, and fires the tick of 02:00.
//  2. The network splits before anyone has heard of it.
//  3. B takes over with a majority, finds no trace of the tick, and fires it again.
//
// With it, B's majority shares a node with the one that stored A's claim, and B reads that node before it claims.
type claim struct {
	term  model.Term
	write model.Index
	// without is the node that is left out of the count, because the claim is to take its place. A tick has none.
	without model.NodeID
}

// claimOf returns the claim that a record makes, if it makes one.
func claimOf(record store.Value) (claim, bool) {
	switch r := record.(type) {
	case *model.Placement:
		if r.Claim != nil {
			return claim{r.Term, r.ModifyIndex, r.Claim.Without}, true
		}
	case *model.Tick:
		return claim{term: r.Term, write: r.ModifyIndex}, r.Claimed
	}
	return claim{}, false
}

func isClaim(record store.Value) bool {
	_, claims := claimOf(record)
	return claims
}

// confirmed reports whether a record is a claim that this steward may now act on. An earlier steward's never is: it
// may have been acted on already.
func (sn *snapshot) confirmed(record store.Value) bool {
	c, claims := claimOf(record)
	switch {
	case !claims || c.term != sn.held.term:
		return false
	case sn.Authority.Waived:
		return true
	case c.without == "":
		return sn.standing.Majority(cluster.Stored(c.write))
	default:
		return sn.standing.MajorityWithout(c.without, cluster.Stored(c.write))
	}
}

// pursueClaims has a pass's new claims fenced, and has the job looked at again whenever the peers' answers or their
// coming and going could let it go on.
func (t *transition) pursueClaims(sn *snapshot, ledger *model.Ledger) {
	t.fence = slices.ContainsFunc(t.writes, func(w write) bool { return w.op == put && isClaim(w.value) })
	if t.fence || sn.claimedTick() != nil || ledger.TickHeld != "" ||
		slices.ContainsFunc(sn.Allocs, func(a *model.Alloc) bool { return a.Claim != nil }) ||
		slices.ContainsFunc(ledger.Waiting, func(w model.Shortfall) bool { return w.Held != "" }) {
		t.waits.forPeers[sn.Job.Key] = true
	} else {
		delete(t.waits.forPeers, sn.Job.Key)
	}
}

// authority says what the scheduler may do about nodes that cannot be reached, under a term and its fence.
func authority(held heldTerm, waived bool, standing *cluster.Standing) scheduler.Authority {
	return scheduler.Authority{
		Term:     held.term,
		Waived:   waived,
		CutOff:   !standing.Majority(cluster.Fenced(0)),
		Majority: func(without model.NodeID) bool { return standing.MajorityWithout(without, cluster.Fenced(held.fence)) },
	}
}

// doubt tells the scheduler that an earlier steward, which has not been read, may have filled any slot that it knew
// of: those of the job as it was when the present term was taken. Filling one of them then needs a claim.
func (sn *snapshot) doubt(predecessor model.NodeID, taken model.Index) {
	sn.Authority.Predecessor = predecessor
	for _, version := range sn.Versions {
		if version.CreateIndex < taken {
			sn.Authority.Doubtful = func(name string, index int) bool {
				group := version.Group(name)
				return !version.Stopped && group != nil && index < group.Count
			}
			return
		}
	}
}
