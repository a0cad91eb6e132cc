package sim

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"caravan/model"
	"caravan/store"
)

// These checks judge the decisions that need a term or a majority. Their callers hold the world's mutex.

// checkOffer judges an offer as it is made, on its steward's view.
func (w *World) checkOffer(steward *Node, v *store.View, o *offer) {
	if o.Motive == model.MotiveStandIn && w.calmFrom(o.made) && !w.excused() {
		w.violate(nothingMoves, "%v stands in for an alloc whose node was in reach", o)
	}
	if o.replicated() {
		return
	}
	for _, a := range v.Allocs(o.Job) {
		o.knew = append(o.knew, a.ID)
		if a.Cause() == model.CauseFinished && a.Heard.Before(steward.now()) && w.offers[a.ID].slot() == o.slot() {
			w.violate(finishedStaysDone, "%v is offered, though its steward knows that %v finished", o, w.offers[a.ID])
		}
	}

	// A slot with a home needs no claim: its home alone can run it.
	o.knewCopy = knowsCopy(v, o.Slot())
	if o.knewCopy || w.data.released[o.Job] {
		w.overruled[o.slot()] = true
		return
	}
	previous := v.Alloc(o.Previous)
	// The next alloc of a slot that was given up replaces nothing, though it may take over the data.
	o.fromAfar = previous != nil && (!previous.Ended() || o.Motive != model.MotiveFirst && isUnreachable(v.Node(previous.Node)))
	if o.fromAfar || o.Claim != nil && w.storedByMajority(v, o, o.Claim.Without) {
		w.overruled[o.slot()] = true
	}
	switch rule := o.job.Group(group).Disconnect; {
	case !o.fromAfar || w.excused():
	case !w.storedByMajority(v, o, previous.Node):
		w.violate(needsMajority, "%v is offered, and too few disks hold the claim", o)
	case !rule.Replace && rule.LostAfter == 0 && !previous.Ended():
		w.violate(needsMajority, "%v is offered, though its group says replace = false", o)
	}
}

func isUnreachable(node *model.NodeState) bool {
	return node == nil || node.Liveness == model.Unreachable
}

// storedByMajority reports whether a claim has reached the disks of most of the roster, leaving one node out. A later
// steward may have found and withdrawn it since.
func (w *World) storedByMajority(v *store.View, o *offer, without model.NodeID) bool {
	voters := slices.DeleteFunc(v.Roster(), func(m *model.Member) bool { return m.Node == without })
	holders := filter(voters, func(m *model.Member) bool { return w.byID[m.Node].disk.covers(o.claimed) })
	return 2*len(holders) > len(voters)
}

// checkAcceptance judges a node's acceptance of an offer, on its own view.
func (w *World) checkAcceptance(n *Node, v *store.View, o *offer) {
	a, held := v.Alloc(o.ID), v.Stewardship(o.Job)
	if a != nil && held != nil && a.Term < held.Term && len(o.runs) == 0 {
		w.violate(latestTerm, "%v accepts %v of term %d, and knows of term %d", n, o, a.Term.Round(), held.Term.Round())
	}
}

// checkTick judges the launch of a periodic job's child.
func (w *World) checkTick(n *Node, child *model.Job) {
	if earlier := w.ticks[child.Key]; earlier != nil && !w.excused() {
		w.violate(ticksOnce, "%v launches %v, as %v has", n, child.Key, earlier)
	}
	w.ticks[child.Key] = n

	// One wrong clock is outvoted, if there are others.
	_, suffix, _ := strings.Cut(child.Key.ID, model.PeriodicMarker)
	seconds, _ := strconv.ParseInt(suffix, 10, 64)
	if early := time.Until(time.Unix(seconds, 0)); early > time.Minute && w.founders > 2 && !w.excused() {
		w.violate(ticksOnce, "%v launches %v %v before its time", n, child.Key, early)
	}
}
