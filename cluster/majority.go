package cluster

import (
	"slices"

	"caravan/model"
)

// Witness says which nodes count towards a majority.
type Witness func(Peer) bool

// Fenced counts the reachable nodes that have been read since they took in this node's writes up to the index.
func Fenced(upTo model.Index) Witness {
	return func(p Peer) bool { return p.Liveness == model.Reachable && p.ReadUpTo >= upTo }
}

// Stored counts those of them that have the writes on disk.
func Stored(upTo model.Index) Witness {
	return func(p Peer) bool { return p.Liveness == model.Reachable && p.StoredUpTo >= upTo }
}

// MajorityWithout reports whether the witnesses are over half of the roster, leaving one node out of both.
func (s *Standing) MajorityWithout(left model.NodeID, counts Witness) bool {
	return holdsThroughChanges(without(s.Roster, left), s.changing, func(roster []model.NodeID) bool {
		return 2*s.count(roster, counts) > len(roster)
	})
}

// Majority reports whether the witnesses are over half of the roster, or half of it with its oldest member.
func (s *Standing) Majority(counts Witness) bool {
	return holdsThroughChanges(s.Roster, s.changing, func(roster []model.NodeID) bool {
		twice := 2 * s.count(roster, counts)
		return twice > len(roster) || twice > 0 && twice == len(roster) && counts(s.Node(roster[0]))
	})
}

// holdsThroughChanges reports whether a rule holds for the roster both with and without each member that is changing.
// Some nodes may have yet to hear of the change, and count as before it, while others have heard of its end and count
// as after it. A majority by both counts overlaps any that either of them can find.
func holdsThroughChanges(roster, changing []model.NodeID, holds func(roster []model.NodeID) bool) bool {
	// A last member always counts, as when the one that was admitting it has been forgotten.
	if len(changing) == 0 || len(roster) == 1 {
		return holds(roster)
	}
	return holdsThroughChanges(roster, changing[1:], holds) && holdsThroughChanges(without(roster, changing[0]), changing[1:], holds)
}

func without(roster []model.NodeID, left model.NodeID) []model.NodeID {
	return slices.DeleteFunc(slices.Clone(roster), func(id model.NodeID) bool { return id == left })
}

func (s *Standing) count(roster []model.NodeID, counts Witness) (witnesses int) {
	for _, id := range roster {
		if counts(s.Node(id)) {
			witnesses++
		}
	}
	return witnesses
}
