package scheduler

import (
	"cmp"
	"slices"

	"caravan/model"
)

// The steward only picks the node on which to preempt, and marks its offer. The node picks the victims, by the same
// function, since it alone knows what it holds. It stops them in the write that accepts the offer. Were the steward to
// stop them and offer afterwards, the room could go to other work meanwhile, or the node could refuse.

// Eviction is an alloc of another job that a plan expects to be preempted.
type Eviction struct {
	Occupant

	// Group is the one that gets the room, and Node the name of the node.
	Group, Node string
}

// ShortOfRoom reports whether some of the work that waits has a node that matches but is full, so that
// [Input.Occupants] could change the plan.
func (p *Plan) ShortOfRoom() bool {
	return slices.ContainsFunc(p.Waiting, func(short model.Shortfall) bool { return len(short.Exhausted) > 0 || short.ForData })
}

// pickToPreempt returns the node on which the least important allocs, and then the fewest, make way for a request. It
// returns nil if there is none, or if some node is about to have the room at no cost.
func (g *groupReconciler) pickToPreempt(p *placer, req request) (to *candidate, victims []Occupant) {
	if len(g.Occupants) == 0 || req.from != "" {
		return nil, nil
	}
	var best rank
	for _, c := range p.field(req, p.open) {
		crowded := p.hosts != nil && c.neighboursSoon > 0
		if crowded || c.node.Schema < model.PreemptionSchema || p.excluded(c, &req) != nil || !p.admits(c, &req) {
			continue
		}
		gone := displaced(c.soon, p.rules, g.Occupants[c.node.ID])
		if gone == nil {
			continue
		}
		stopped := filter(gone, func(o Occupant) bool { return !o.Ending })
		if len(stopped) == 0 {
			return nil, nil
		}
		rank, order := p.rank(c, &req), -1
		if victims != nil {
			order = cmp.Or(cmp.Compare(stopped[0].Priority, victims[0].Priority), cmp.Compare(len(stopped), len(victims)))
		}
		if order < 0 || order == 0 && rank.beats(best) {
			best, victims = rank, stopped
		}
	}
	return best.candidate, victims
}

// preempt makes an offer for which no node has room, and reports whether that is done or under way.
func (g *groupReconciler) preempt(s *slot, version *model.Job, draft *model.Placement, req request) bool {
	placer := g.placerFor(version)
	to, victims := g.pickToPreempt(placer, req)
	switch {
	case to == nil:
		return false
	case req.afterStop || placer.hosts != nil && to.neighboursNow > 0:
		g.await(s, "its replacement waits for an alloc to end")
	case g.isStartable(s, version, to.node):
		draft.Preempts = true
		g.reasons.evict(g.group.Name, to.node, victims)
		g.offer(s, version, req.instruct(draft), to)
		return true
	}
	placer.reserve(to)
	g.reasons.postpone(g.group.Name, s, to.node)
	g.reasons.evict(g.group.Name, to.node, victims)
	return true
}

// evict notes the victims of an offer. Those of an earlier offer to the same node are among them again.
func (s *reasons) evict(group string, node *model.NodeState, victims []Occupant) {
	if s == nil {
		return
	}
	for _, victim := range victims {
		if !slices.ContainsFunc(s.evictions, func(e Eviction) bool { return e.ID == victim.ID }) {
			s.evictions = append(s.evictions, Eviction{victim, group, node.Name})
		}
	}
}
