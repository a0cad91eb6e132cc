package scheduler

import (
	"cmp"
	"slices"

	"caravan/model"
)

// slotPerNode gives a system or sysbatch group one slot on each node that it is meant for. Other nodes are out of
// its scope, which is no failure unless that leaves none.
func (g *groupReconciler) slotPerNode(known []*slot) []*slot {
	byNode := make(map[model.NodeID]*slot, len(known))
	for _, s := range known {
		byNode[s.node] = s
		if g.group.Count == 0 {
			g.retire(s)
		}
	}
	if g.group.Count == 0 {
		return nil
	}
	rules := g.rulesFor(g.Job)
	closed := g.launchIsOver()

	var slots []*slot
	matched := false
	for _, node := range g.Nodes {
		s := cmp.Or(byNode[node.ID], &slot{slotKey: slotKey{node: node.ID}})
		if rules.outOfScope(node) != nil {
			g.leaveScope(s)
			continue
		}
		equipped := s.keeper != nil || rules.unequipped(node) == nil && rules.lacksData(node, &request{}) == nil
		matched = matched || equipped
		if s.keeper != nil || equipped && !closed && g.wantsAlloc(s, node) {
			slots = append(slots, s)
		}
	}
	if !matched && !closed {
		g.shortfall.unmatched = true
		g.blameNodes(g.Job, request{})
	}
	slices.SortFunc(slots, func(a, b *slot) int { return a.compare(b.slotKey) })
	return slots
}

// leaveScope empties the slot of a node that no longer matches. Work that was rightly begun there may finish.
func (g *groupReconciler) leaveScope(s *slot) {
	if s.keeper != nil && (g.Job.Type == model.System || !g.span.includes(s.keeper)) {
		g.stopAll(s, model.CauseScaledDown)
	}
}

// wantsAlloc reports whether a matching node without an alloc should get one.
func (g *groupReconciler) wantsAlloc(s *slot, node *model.NodeState) bool {
	joinedLater := g.Job.Parent != "" && s.head == nil && node.CreateIndex > g.Job.Registered
	switch {
	case joinedLater || !node.Eligible() || node.Liveness == model.Unreachable || g.isOver(s):
		return false
	case node.Liveness == model.Away || node.Phase == model.Restarting:
		g.pending = g.pending || g.Job.Type.Finishes() && g.untouched(s)
		return false
	default:
		return node.Phase == model.Serving
	}
}

// launchIsOver reports whether the job is a child that has run its course. Nodes that turn up later wait for the
// next launch.
func (g *groupReconciler) launchIsOver() bool {
	if g.Job.Parent == "" || slices.ContainsFunc(g.Allocs, func(a *model.Alloc) bool { return !a.Ended() }) {
		return false
	}
	node := func(id model.NodeID) *model.NodeState { return g.nodes[id] }
	return Status(g.Job, g.Allocs, g.Ledger, node, g.Now) == JobDead
}
