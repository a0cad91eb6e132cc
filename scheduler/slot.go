package scheduler

import (
	"cmp"
	"slices"

	"caravan/model"
)

// A slot is one index of a group or, if the job runs on every node, one node.
type slot struct {
	slotKey

	members []*member
	// head is the latest alloc to have held the slot. Its fate says what the slot is owed. It is nil in a new slot.
	head *member
	// keeper is the alloc that serves the slot, or nil if the slot is vacant.
	keeper *member
	// leaver is an alloc that goes on serving until the keeper is fit to take over.
	leaver *member
}

type slotKey struct {
	index  int
	node   model.NodeID
	canary bool
}

func keyOf(p *model.Placement, jobType model.JobType) slotKey {
	if jobType.PerNode() {
		return slotKey{node: p.Node}
	}
	return slotKey{index: p.Index}
}

func (k slotKey) compare(other slotKey) int {
	if k.index != other.index {
		return cmp.Compare(k.index, other.index)
	}
	return cmp.Compare(k.node, other.node)
}

// sortIntoSlots returns the slots of one group's members, in order. It reorders members.
func sortIntoSlots(members []*member, jobType model.JobType) []*slot {
	if jobType.PerNode() {
		slices.SortFunc(members, func(a, b *member) int { return cmp.Compare(a.Node, b.Node) })
	} else {
		slices.SortFunc(members, func(a, b *member) int { return cmp.Compare(a.Index, b.Index) })
	}
	backing := make([]slot, 0, len(members))
	slots := make([]*slot, 0, len(members))
	for len(members) > 0 {
		key, n := keyOf(members[0].Placement, jobType), 1
		for n < len(members) && keyOf(members[n].Placement, jobType) == key {
			n++
		}
		slices.SortFunc(members[:n], compareSeniority)
		backing = append(backing, slot{slotKey: key, members: members[:n:n], head: members[n-1]})
		slots = append(slots, &backing[len(backing)-1])
		members = members[n:]
	}
	return slots
}

// compareSeniority orders the members of a slot so that its head comes last. Duplicates come first: they gave way
// to another copy, so their fate says nothing about the slot.
func compareSeniority(a, b *member) int {
	if order := compareBool(b.Cause() == model.CauseDuplicate, a.Cause() == model.CauseDuplicate); order != 0 {
		return order
	}
	if a.Generation != b.Generation {
		return cmp.Compare(a.Generation, b.Generation)
	}
	return cmp.Compare(a.ID, b.ID)
}

// compareBool puts false before true.
func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	default:
		return 1
	}
}

// held reports whether the slot has an alloc or is owed one.
func (s *slot) held() bool { return s.keeper != nil || s.head != nil && !s.head.retired() }

func (s *slot) has(test func(*member) bool) bool { return slices.ContainsFunc(s.members, test) }

// vacating reports whether an alloc of the slot is still stopping for this cause.
func (s *slot) vacating(cause model.Cause) bool {
	return s.has(func(m *member) bool { return m.stopping() && m.Cause() == cause })
}

// nextGeneration returns the generation that makes an alloc the slot's head.
func (s *slot) nextGeneration() int {
	if s.head == nil {
		return 0
	}
	return s.head.Generation + 1
}
