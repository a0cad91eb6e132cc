package scheduler

import (
	"cmp"
	"slices"

	"caravan/model"
)

// flaws scores an alloc by how gladly it is given up. Each flaw outweighs all those after it.
func (m *member) flaws() uint {
	return bits(m.rebooted(), m.leaving(), !m.running(), m.failing(), m.hasTurn(), !m.proven(), m.outdated)
}

// bits packs flags into a number, the first as the most significant.
func bits(flags ...bool) uint {
	var packed uint
	for _, flag := range flags {
		packed <<= 1
		if flag {
			packed |= 1
		}
	}
	return packed
}

// standing is a slot's place in the order in which slots are given up or replaced.
type standing struct {
	*slot

	flaws uint
	// crowd is how many better slots of the group are on the same node.
	crowd int
}

// vacantFlaws is worse than the flaws of any keeper.
const vacantFlaws = 1 << 8

func (s *slot) standing() standing {
	if s.keeper == nil {
		// A copy that may still be running is worth a little more than one that is known to have ended.
		return standing{slot: s, flaws: vacantFlaws | bits(s.head.Ended())}
	}
	return standing{slot: s, flaws: s.keeper.flaws()<<1 | bits(!s.keeper.reachable())}
}

func compareStanding(a, b standing) int {
	if a.flaws != b.flaws {
		return cmp.Compare(a.flaws, b.flaws)
	}
	if a.keeper != nil && a.keeper.outdated && a.keeper.Spec.Version != b.keeper.Spec.Version {
		return cmp.Compare(b.keeper.Spec.Version, a.keeper.Spec.Version)
	}
	return cmp.Or(cmp.Compare(a.crowd, b.crowd), a.compare(b.slotKey))
}

// worstFirst returns held slots in the order in which they are given up: vacant ones, then by the flaws of their
// keepers, then from the most crowded node and the highest index.
func worstFirst(slots []*slot) []*slot {
	order := make([]standing, len(slots))
	for i, s := range slots {
		order[i] = s.standing()
	}
	slices.SortFunc(order, compareStanding)
	crowds := map[model.NodeID]int{}
	for i, s := range order {
		if s.keeper != nil {
			order[i].crowd = crowds[s.keeper.Node]
			crowds[s.keeper.Node]++
		}
	}
	slices.SortFunc(order, compareStanding)

	sorted := make([]*slot, len(order))
	for i, s := range order {
		sorted[len(order)-1-i] = s.slot
	}
	return sorted
}

// filter returns the items that pass a test, in a new slice.
func filter[T any](items []T, test func(T) bool) []T {
	var passed []T
	for _, item := range items {
		if test(item) {
			passed = append(passed, item)
		}
	}
	return passed
}

// count returns how many items pass a test.
func count[T any](items []T, test func(T) bool) int {
	n := 0
	for _, item := range items {
		if test(item) {
			n++
		}
	}
	return n
}
