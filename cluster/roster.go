package cluster

import (
	"context"
	"slices"
	"time"

	"caravan/model"
	"caravan/store"
)

// DropAfter is how long a member may be unreachable before a majority drops it from the roster.
const DropAfter = 10 * time.Minute

// rosterChange is the next step for the roster. At most one of its parts is set.
type rosterChange struct {
	found []model.NodeID
	admit model.NodeID
	drop  model.NodeID
	// due is when a member will have been gone long enough, if there is nothing to do until then.
	due time.Duration
}

// keepRoster admits newcomers and drops members that have long been gone.
//
// The roster changes by one node at a time, and a majority has stored it before each change. Any majority before
// a change therefore overlaps any majority after it.
func (c *Cluster) keepRoster(ctx context.Context) error {
	defer c.store.Watch(func(*store.View, store.Change) { c.rosterMoved.Ring() },
		store.KindMember.Topic(), store.KindNode.Topic(), store.KindControl.Topic())()
	select {
	case <-c.settled:
	case <-ctx.Done():
		return nil
	}
	var fence model.Index // the write that a majority must store before the next change
	for {
		var change rosterChange
		var standing *Standing
		c.Observe(func(s *Standing, v *store.View) { standing, change = s, c.nextChange(s, v) })
		switch {
		case len(change.found) > 0:
			c.changeRoster(change)
		case change.admit == "" && change.drop == "":
			fence = 0
		case fence == 0:
			// Writing its own membership again gives the keeper a fresh write to fence.
			c.store.Write(func(tx *store.Tx) {
				if slices.ContainsFunc(tx.Roster(), func(m *model.Member) bool { return m.Node == c.self }) {
					tx.Put(&model.Member{Node: c.self})
				}
			})
			fence = c.store.Written().Index
			c.Fence(fence)
		case standing.Majority(Stored(fence)):
			c.changeRoster(change)
			fence = 0
		}
		var due <-chan time.Time
		if change.due > 0 {
			due = time.After(change.due)
		}
		select {
		case <-c.rosterMoved:
		case <-due:
		case <-ctx.Done():
			return nil
		}
	}
}

// nextChange says what this node should do to the roster. That falls to the oldest member in reach.
func (c *Cluster) nextChange(s *Standing, v *store.View) (change rosterChange) {
	var newcomers []model.NodeID
	nodes := v.Nodes()
	for _, node := range nodes {
		if node.Liveness == model.Reachable && !node.Control.Forgotten && !slices.Contains(s.Roster, node.ID) {
			newcomers = append(newcomers, node.ID)
		}
	}
	slices.Sort(newcomers)
	if len(s.Roster) == 0 {
		// A node that was told to join others, and has never met one, cannot know how many there are.
		lost := c.options.Joins && len(nodes) == 1
		// Nor does one found a roster of its own while it is in the middle of meeting others.
		meeting := slices.ContainsFunc(s.Peers, func(p Peer) bool { return p.undecided })
		if !lost && !meeting && len(newcomers) > 0 && newcomers[0] == c.self {
			change.found = newcomers
		}
		return change
	}
	keeper := slices.IndexFunc(s.Roster, func(id model.NodeID) bool { return s.Node(id).Liveness == model.Reachable })
	if keeper < 0 || s.Roster[keeper] != c.self || !s.Majority(Fenced(0)) {
		return change
	}
	if len(newcomers) > 0 {
		return rosterChange{admit: newcomers[0]}
	}
	for _, id := range s.Roster {
		if node := v.Node(id); node != nil && node.Liveness == model.Unreachable {
			left := DropAfter - c.options.Now().Sub(node.Silent)
			if left <= 0 {
				return rosterChange{drop: id}
			}
			if change.due == 0 || left < change.due {
				change.due = left
			}
		}
	}
	return change
}

func (c *Cluster) changeRoster(change rosterChange) {
	c.store.Write(func(tx *store.Tx) {
		for _, id := range change.found {
			tx.Put(&model.Member{Node: id})
		}
		if change.admit != "" {
			tx.Put(&model.Member{Node: change.admit})
		}
		if change.drop != "" {
			c.log.Warn("dropped a node that has long been gone from the roster", "node", change.drop)
			tx.Delete(&model.Member{Node: change.drop})
		}
	})
}
