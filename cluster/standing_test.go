package cluster

import (
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"caravan/model"
)

// side returns the standing of the first of some nodes that reach only each other.
func side(roster []model.NodeID, nodes ...model.NodeID) *Standing {
	s := &Standing{Roster: roster, self: Peer{ID: nodes[0]}}
	for _, id := range nodes[1:] {
		s.Peers = append(s.Peers, Peer{ID: id})
	}
	return s
}

func TestAtMostOneSideHasAMajority(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var roster []model.NodeID
		sides := map[int][]model.NodeID{}
		for i := range rapid.IntRange(1, 9).Draw(t, "size") {
			id, at := model.NodeID(strconv.Itoa(i)), rapid.IntRange(0, 2).Draw(t, "side")
			roster, sides[at] = append(roster, id), append(sides[at], id)
		}
		left := rapid.SampledFrom(roster).Draw(t, "left out")
		majorities, without := 0, 0
		for _, nodes := range sides {
			s := side(roster, nodes...)
			if s.Majority(Fenced(0)) {
				majorities++
			}
			if s.MajorityWithout(left, Fenced(0)) {
				without++
			}
		}
		if majorities > 1 || without > 1 || len(sides) <= 2 && majorities != 1 {
			t.Fatalf("%d sides have a majority, and %d have one without %s", majorities, without, left)
		}
	})
}

func TestAMajorityDuringAChangeOverlapsThoseBeforeAndAfterIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var roster, these, those []model.NodeID
		for i := range rapid.IntRange(2, 9).Draw(t, "size") {
			id := model.NodeID(strconv.Itoa(i))
			roster = append(roster, id)
			if rapid.Bool().Draw(t, "side") {
				these = append(these, id)
			} else {
				those = append(those, id)
			}
		}
		if len(these) == 0 || len(those) == 0 {
			return
		}
		during, left := side(roster, these...), rapid.SampledFrom(roster).Draw(t, "left out")
		during.changing = []model.NodeID{rapid.SampledFrom(roster).Draw(t, "changing")}
		for _, known := range [][]model.NodeID{roster, without(roster, during.changing[0])} {
			other := side(known, those...)
			if during.Majority(Fenced(0)) && other.Majority(Fenced(0)) ||
				during.MajorityWithout(left, Fenced(0)) && other.MajorityWithout(left, Fenced(0)) {
				t.Fatalf("%v are a majority, and so are %v of %v", these, those, known)
			}
		}
	})
}

func TestANewcomerThatIsLeftAloneIsAMajority(t *testing.T) {
	s := side([]model.NodeID{"newcomer"}, "newcomer")
	s.changing = s.Roster
	if !s.Majority(Fenced(0)) {
		t.Error("it could never complete its own admission")
	}
}

func TestOneWrongClockMovesNoTickAhead(t *testing.T) {
	now := time.Now()
	const year = 365 * 24 * time.Hour
	for name, test := range map[string]struct {
		own   time.Duration
		peers []time.Duration
		want  time.Duration
	}{
		"this node is ahead":    {year, []time.Duration{0, 0}, 0},
		"this node is behind":   {-56 * year, []time.Duration{0, 0}, 0},
		"a peer is ahead":       {0, []time.Duration{year, 0}, 0},
		"one of two is ahead":   {year, []time.Duration{0}, 0},
		"it is the only member": {year, nil, year},
	} {
		s := &Standing{Roster: []model.NodeID{"self"}, self: Peer{ID: "self"}}
		for i, skew := range test.peers {
			id := model.NodeID(strconv.Itoa(i))
			s.Roster, s.Peers = append(s.Roster, id), append(s.Peers, Peer{ID: id, Reading: NewReading(now.Add(skew))})
		}
		if got, ok := s.Agreed(now.Add(test.own), Fenced(0)); !ok || got.Sub(now).Round(time.Hour) != test.want {
			t.Errorf("%s: the agreed time is off by %v", name, got.Sub(now))
		}
	}
}

func TestAJoinHandsOverOnlyWhatTheNewcomerWins(t *testing.T) {
	var nodes []*model.NodeState
	for i := range 6 {
		nodes = append(nodes, &model.NodeState{Node: &model.Node{ID: model.NodeID(strconv.Itoa(i))}})
	}
	all := func(*model.NodeState) bool { return true }
	won := 0
	for i := range 600 {
		before, after := Best(strconv.Itoa(i), nodes[:5], all), Best(strconv.Itoa(i), nodes, all)
		if after == "5" {
			won++
		} else if after != before {
			t.Fatalf("subject %d moved from %s to %s", i, before, after)
		}
	}
	if won < 70 || won > 130 {
		t.Errorf("the sixth node wins %d of 600", won)
	}
}
