package scheduler

import (
	"cmp"
	"slices"

	"caravan/model"
)

// rebalance moves allocs of a service from crowded nodes to those that the ranking prefers. Each move narrows the
// gap between two nodes, so the moves come to an end.
func (g *groupPass) rebalance() {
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
	movable := filter(g.slots, func(s *slot) bool {
		m := s.keeper
		return m != nil && m == s.head && s.leaver == nil && m.reachable() && !m.leaving() && !m.outdated
	})
	placer := g.placerFor(g.Job)
	for _, s := range mostCrowdedFirst(movable, placer) {
		from := placer.on(s.keeper.Node)
		placer.tally(from, -1)
		to := placer.pick(request{index: s.index})
		better := to != nil && to.fitsNow && to.replicas < from.replicas
		g.uneven = g.uneven || better
		if !better || budget <= 0 {
			placer.tally(from, +1)
			continue
		}
		s.keeper.yielding = true
		g.offer(s, g.Job, g.draft(s, g.Job, succession{motive: model.MotiveRebalance, attempts: s.head.Reschedules}), to)
		budget--
	}
}

func mostCrowdedFirst(slots []*slot, placer *placer) []*slot {
	slots = worstFirst(slots)
	slices.SortStableFunc(slots, func(a, b *slot) int {
		return cmp.Compare(placer.on(b.keeper.Node).replicas, placer.on(a.keeper.Node).replicas)
	})
	return slots
}
