package scheduler

// A group may ask for far more allocs than the cluster has room for, and is looked at again whenever room is freed.
// So that this costs only as much as can be placed, the indexes far above any that has had an alloc get their slots
// one by one, for as long as there is room.

// spareSlots is how many indexes above the highest in use get a slot from the start.
const spareSlots = 64

// slotsAtFirst returns how many slots a group has before fillUnusedIndexes adds to them.
func (g *groupReconciler) slotsAtFirst(known []*slot) int {
	highest := -1
	if over := g.span.restored().Indexes[g.group.Name]; len(over) > 0 {
		highest = over[len(over)-1]
	}
	for _, s := range known {
		highest = max(highest, s.index)
	}
	for index := range g.data.copies {
		highest = max(highest, index)
	}
	return min(g.group.Count, highest+1+spareSlots)
}

// fillUnusedIndexes adds and fills the slots that slotsAtFirst has left out. Once one has to wait, the rest are
// only counted, unless a claim may hold room for one of them or reasons are to be given of each.
func (g *groupReconciler) fillUnusedIndexes() {
	if g.Job.Type.PerNode() || len(g.slots) >= g.group.Count {
		return
	}
	taken := make(map[int]bool, len(g.slots))
	for _, s := range g.slots {
		taken[s.index] = true
	}
	for index := 0; len(g.slots) < g.group.Count; index++ {
		if taken[index] {
			continue
		}
		s := &slot{slotKey: slotKey{index: index}}
		g.slots = append(g.slots, s)
		g.fill(s)
		full := g.shortfall.gate != gate{} || g.placer != nil && g.placer.full
		if s.keeper == nil && full && len(g.claims) == 0 && g.reasons == nil {
			g.shortfall.count += g.group.Count - len(g.slots)
			return
		}
	}
}
