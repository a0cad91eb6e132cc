package scheduler

import (
	"slices"

	"caravan/model"
)

// A groupReconciler is one look over one group of the current version.
type groupReconciler struct {
	*reconciler

	group      *model.Group
	data       groupData
	replicated bool
	// rollout is the group's part in the current version's deployment, or nil.
	rollout *model.GroupRollout
	// gate is what the current version waits for before it starts.
	gate gate

	allocs   []*member // without the claims and refusals
	claims   map[slotKey]*member
	refusals map[model.NodeID]*member

	// slots are those that should have an alloc. Canaries that await promotion have slots of their own.
	slots, canaries []*slot

	placer    *placer // nil until something is to be placed
	shortfall shortfall
}

func (r *reconciler) newGroupReconciler(group *model.Group) *groupReconciler {
	data := r.surveyData(group)
	return &groupReconciler{
		data:       data,
		reconciler: r,
		group:      group,
		replicated: group.Replicated(r.Job.Type, data.kind),
		rollout:    rolloutOf(r.deployment, group.Name),
		claims:     map[slotKey]*member{},
		refusals:   map[model.NodeID]*member{},
	}
}

func (g *groupReconciler) enrol(m *member) {
	switch {
	case m.Refused() && m.Stop != nil:
		g.withdraw(m) // the answer to a cancelled offer says nothing about the node
	case m.Refused():
		g.rememberRefusal(m)
	case g.isClaim(m):
		key := slotKey{index: m.Index, canary: m.Canary}
		if other := g.claims[key]; other != nil {
			g.withdraw(other)
		}
		g.claims[key] = m
	default:
		g.allocs = append(g.allocs, m)
	}
}

// settle takes the group's decisions, the most pressing first.
func (g *groupReconciler) settle() {
	g.gate = g.findGate()
	open := g.gate == gate{}
	g.markOutdated()
	if open {
		g.callForCanaries()
	}
	g.evict()
	g.chooseSlots()

	all := slices.Concat(g.slots, g.canaries)
	for _, s := range all {
		switch {
		case s.keeper != nil && open:
			g.updateInPlace(s.keeper)
		case s.keeper != nil:
			g.waitAt(g.gate, s)
		case !g.isOver(s):
			g.fill(s)
		}
	}
	g.fillUnusedIndexes()
	g.migrate(all)
	if open {
		g.roll()
		g.separate()
		g.rebalance()
	}

	g.rollRestarts()

	for _, unwanted := range g.claims {
		g.withdraw(unwanted)
	}
	g.forgetRefusals()
	g.reportShortfall()
}

// chooseSlots picks each slot's keeper, gives up the slots that are not wanted, and adds those that are missing.
func (g *groupReconciler) chooseSlots() {
	regular, canaries := g.setCanariesApart()
	slots := g.electAll(regular)
	switch {
	case g.Job.Type.PerNode():
		g.slots = g.slotPerNode(slots)
	case g.Job.Type.Finishes():
		g.slots = g.slotPerIndex(slots)
	default:
		g.slots = g.keepBest(slots, g.slotsAtFirst(slots), nil)
		g.chooseCanarySlots(g.electAll(canaries))
	}
}

// slotPerIndex gives a batch group the indexes below its count. A batch alloc's index is its share of the work,
// so no other can stand for it.
func (g *groupReconciler) slotPerIndex(known []*slot) []*slot {
	slots := make([]*slot, g.slotsAtFirst(known))
	for _, s := range known {
		if 0 <= s.index && s.index < len(slots) {
			slots[s.index] = s
		} else {
			g.stopAll(s, model.CauseScaledDown)
		}
	}
	for index, s := range slots {
		if s == nil {
			slots[index] = &slot{slotKey: slotKey{index: index}}
		}
	}
	return slots
}

// keepBest returns as many slots as are wanted: the best of those that are held, and then new ones. Those take the
// preferred indexes, and after them the lowest that are free.
func (g *groupReconciler) keepBest(known []*slot, wanted int, preferred []int) []*slot {
	slots := filter(known, (*slot).held)
	if excess := len(slots) - wanted; excess >= 0 {
		if excess > 0 {
			slots = worstFirst(slots)
			for _, s := range slots[:excess] {
				g.retire(s)
			}
			slices.Reverse(slots)
		}
		return slots[:wanted]
	}

	free, taken := map[int]*slot{}, make(map[int]bool, wanted)
	for _, s := range known {
		if s.held() {
			taken[s.index] = true
			continue
		}
		free[s.index] = s
		// A copy that must not overlap its successor has to share a slot with it, whatever its index was.
		if !g.replicated && (s.head.lost() || s.has((*member).stopping)) {
			preferred = slices.Insert(preferred, 0, s.index)
		}
	}
	if g.hasHomes() {
		preferred = g.lastGivenUpFirst(free)
	}
	take := func(index int) {
		if taken[index] || len(slots) == wanted {
			return
		}
		s := free[index]
		if s == nil {
			s = &slot{slotKey: slotKey{index: index}}
		}
		slots, taken[index] = append(slots, s), true
	}
	for _, index := range preferred {
		take(index)
	}
	for index := 0; len(slots) < wanted; index++ {
		take(index)
	}
	return slots
}

// retire gives a slot up. A head that has ended is marked too, or it would be owed a replacement when the group
// grows again.
func (g *groupReconciler) retire(s *slot) {
	g.stopAll(s, model.CauseScaledDown)
	if s.head.Ended() && !s.head.retired() {
		g.orderStop(s.head, model.CauseScaledDown)
	}
}

// stopAll stops what is live in a slot, on nodes that cannot be reached too.
func (g *groupReconciler) stopAll(s *slot, cause model.Cause) {
	for _, m := range s.members {
		if m.live() {
			g.stop(m, cause)
		}
	}
	s.keeper, s.leaver = nil, nil
}

// stop orders a live alloc to end, and reckons with its room for what is placed after.
func (g *groupReconciler) stop(m *member, cause model.Cause) {
	if m.present() {
		if g.placer != nil {
			g.placer.weigh(m, -1)
		} else if g.sites != nil {
			g.sites.of(m.Node).soon.add(m.grant(), -1)
		}
	}
	g.orderStop(m, cause)
}

// await notes that a slot is due an alloc, and why it must wait.
func (g *groupReconciler) await(s *slot, reason string) {
	g.pending = true
	g.reasons.note(s.head, reason)
}
