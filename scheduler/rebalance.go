package scheduler

import (
	"cmp"
	"slices"

	"caravan/model"
)

// rebalance moves allocs of a service from crowded nodes to those that the ranking prefers. Each move narrows the
// gap between two nodes, so the moves come to an end.
func (g *groupReconciler) rebalance() {
	if !g.rebalancing || !g.replicated {
		return
	}
	if g.deploying() || count(g.slots, g.moving) > 0 {
		g.uneven = true
	}
	if g.deploying() {
		return
	}
	budget := g.migrateBudget(g.slots) - count(g.slots, func(s *slot) bool { return s.vacating(model.CauseReplaced) })
	placer := g.placerFor(g.Job)
	for _, s := range mostCrowdedFirst(filter(g.slots, (*slot).movable), placer) {
		from := placer.on(s.keeper.Node)
		placer.tally(from, -1)
		to := placer.pick(request{index: s.index})
		better := to != nil && to.fitsNow && to.replicas < from.replicas
		g.uneven = g.uneven || better
		if !better || budget <= 0 {
			placer.tally(from, +1)
			continue
		}
		g.move(s, to)
		budget--
	}
}

// separate moves a replica that shares with others a node or a property that its group keeps distinct, as it may
// once each side of a partition has placed some. Each gets one try, so that a successor that fails makes no loop.
func (g *groupReconciler) separate() {
	if !g.replicated || g.deploying() || !g.rulesFor(g.Job).distinguishes() || slices.ContainsFunc(g.slots, (*slot).unsettled) {
		return
	}
	placer := g.placerFor(g.Job)
	for _, s := range worstFirst(filter(g.slots, (*slot).movable)) {
		tried := s.has(func(m *member) bool { return m.Motive == model.MotiveRebalance && m.Previous == s.keeper.ID })
		if tried || placer.isDistinct(s.keeper) {
			continue
		}
		if to := placer.pick(request{index: s.index}); to != nil && to.fitsNow {
			g.move(s, to)
			return
		}
	}
}

// unsettled reports whether the slot has several copies, of which all but one are yet to go.
func (s *slot) unsettled() bool { return count(s.members, (*member).serving) > 1 }

func (s *slot) movable() bool {
	m := s.keeper
	return m != nil && m == s.head && s.leaver == nil && m.reachable() && !m.leaving() && !m.outdated
}

// move starts a successor, to which the slot's keeper gives way once that is well.
func (g *groupReconciler) move(s *slot, to *candidate) {
	s.keeper.yielding = true
	g.offer(s, g.Job, g.draft(s, g.Job, succession{motive: model.MotiveRebalance, attempts: s.head.Reschedules}), to)
}

func mostCrowdedFirst(slots []*slot, placer *placer) []*slot {
	slots = worstFirst(slots)
	slices.SortStableFunc(slots, func(a, b *slot) int {
		return cmp.Compare(placer.on(b.keeper.Node).replicas, placer.on(a.keeper.Node).replicas)
	})
	return slots
}
