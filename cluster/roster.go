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
	// member is the record of a node that is to join or leave.
	member model.Member
	// due is when a member will have been gone long enough, if there is nothing to do until then.
	due time.Duration
}

// maintainRoster admits newcomers and drops members that have long been gone.
//
// A change takes two steps. The member's record first announces it, and from then on a majority must be one of the
// roster both before and after. It takes effect once such a majority has stored that, so no side that has missed the
// change can have a majority of its own. One step would not do, since half of a roster, with its oldest member, is a
// majority:
//
//  1. The roster is A, B and C. A adds D, and only D hears of it before the network splits.
//  2. A and D are half of the new roster, with its oldest member. B and C are most of the old one.
//  3. Both sides fire the same periodic tick.
func (c *Cluster) maintainRoster(ctx context.Context) error {
	defer c.store.Watch(func(*store.View, store.Change) { c.rosterMoved.Ring() },
		store.KindMember.Topic(), store.KindNode.Topic(), store.KindControl.Topic())()
	select {
	case <-c.settled:
	case <-ctx.Done():
		return nil
	}
	var announced model.Member
	var fence model.Index // the write that announced it
	for {
		var change rosterChange
		var standing *Standing
		c.Observe(func(s *Standing, v *store.View) { standing, change = s, c.nextChange(s, v) })
		switch {
		case len(change.found) > 0:
			c.foundRoster(change.found)
		case change.member.Node == "":
			announced = model.Member{}
		case change.member != announced || !slices.Contains(standing.changing, announced.Node):
			// An announcement that another node has left unfinished is made again, since only one's own writes can be fenced.
			announced = model.Member{}
			made := c.editRoster(standing, func(tx *store.Tx) { tx.Put(new(change.member)) })
			if made {
				announced, fence = change.member, c.store.Written().Index
				c.Fence(fence)
			}
		case standing.Majority(Stored(fence)):
			c.complete(announced, standing)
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
		meeting := slices.ContainsFunc(s.Peers, func(p Peer) bool { return p.Undecided })
		if !lost && !meeting && len(newcomers) > 0 && newcomers[0] == c.self {
			change.found = newcomers
		}
		return change
	}
	// A member that has just fallen silent keeps its turn. Otherwise, in the first seconds of a partition, the next
	// oldest could announce a newcomer that it has yet to find silent. The newcomer is on the other side, and the
	// majority that it raises may be more than this side has.
	oldest := slices.IndexFunc(s.Roster, func(id model.NodeID) bool { return !s.Node(id).Gone() })
	if oldest < 0 || s.Roster[oldest] != c.self || !s.Majority(Fenced(0)) {
		return change
	}
	for _, member := range v.Roster() {
		if member.Change != "" {
			return rosterChange{member: model.Member{Node: member.Node, Change: member.Change}}
		}
	}
	if len(newcomers) > 0 {
		return rosterChange{member: model.Member{Node: newcomers[0], Change: model.Joining}}
	}
	for _, id := range s.Roster {
		if node := v.Node(id); node != nil && node.Liveness == model.Unreachable {
			left := DropAfter - c.options.Now().Sub(node.Silent)
			if left <= 0 {
				return rosterChange{member: model.Member{Node: id, Change: model.Leaving}}
			}
			if change.due == 0 || left < change.due {
				change.due = left
			}
		}
	}
	return change
}

func (c *Cluster) foundRoster(members []model.NodeID) {
	c.store.Write(func(tx *store.Tx) {
		for _, id := range members {
			tx.Put(&model.Member{Node: id})
		}
	})
}

// complete takes the second step of a change.
func (c *Cluster) complete(member model.Member, decided *Standing) {
	c.editRoster(decided, func(tx *store.Tx) {
		if member.Change == model.Joining {
			tx.Put(&model.Member{Node: member.Node})
			return
		}
		c.log.Warn("dropped a node that has long been gone from the roster", "node", member.Node)
		tx.Delete(&member)
	})
}

// editRoster makes an edit, and reports true, unless the roster has changed since it was decided on. That prompts
// another look.
func (c *Cluster) editRoster(decided *Standing, edit func(*store.Tx)) (made bool) {
	c.store.Write(func(tx *store.Tx) {
		made = tx.Index(store.KindMember.Topic()) == decided.rosterIndex
		if made {
			edit(tx)
		}
	})
	return made
}
