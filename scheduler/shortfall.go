package scheduler

import (
	"cmp"

	"caravan/model"
)

// shortfall gathers the work of one group that one round could not place.
type shortfall struct {
	count      int
	held       string
	gate       gate
	unprepared bool
	forData    bool
	unmatched  bool // the group runs on every node that matches, and none does
	refusals   map[model.NodeID]*model.Refusal
}

// hold notes that a slot must wait for word from an unreachable node.
func (g *groupReconciler) hold(s *slot, reason string) {
	g.shortfall.count++
	g.shortfall.held = cmp.Or(g.shortfall.held, reason)
	g.reasons.note(cmp.Or(s.keeper, s.head), "it is not replaced yet: "+reason)
	g.reasons.postpone(g.group.Name, s, nil)
}

// fallShort notes that no node can take a slot's next alloc.
func (g *groupReconciler) fallShort(s *slot, version *model.Job, req request) {
	if req.not == nil && (req.among != nil || req.only != "" && g.homeOf(s, version.Group(g.group.Name)).node == req.only) {
		g.waitForData(s, version, req)
		return
	}
	g.shortfall.count++
	g.reasons.note(cmp.Or(s.keeper, s.head), "no node can take its replacement yet")
	g.reasons.postpone(g.group.Name, s, nil)
	if req.only != "" || g.shortfall.refusals == nil {
		g.blameNodes(version, req)
	}
}

// blameNodes records why each node that a request could go to does not get it.
func (g *groupReconciler) blameNodes(version *model.Job, req request) {
	placer := g.placerFor(version)
	if g.shortfall.refusals == nil {
		g.shortfall.refusals = map[model.NodeID]*model.Refusal{}
	}
	for _, c := range placer.field(req, placer.all) {
		if refusal := placer.refusalOf(c, req); refusal != nil {
			g.shortfall.refusals[c.node.ID] = refusal
		}
	}
}

func (g *groupReconciler) reportShortfall() {
	found := g.shortfall
	if found.count == 0 && !found.unmatched {
		return
	}
	report := model.Shortfall{
		Group: g.group.Name, Count: found.count, Held: found.held, ForData: found.forData,
		Evaluated: len(found.refusals),
	}
	// What is short of a node or a majority says more than a gate does.
	if found.gate != (gate{}) && found.held == "" && found.refusals == nil {
		report.Gate, report.Held = found.gate.kind, found.gate.reason
	}
	for id, refusal := range found.refusals {
		if node := g.nodes[id]; node.Liveness == model.Reachable && node.Eligible() {
			increment(&report.Available, node.Datacenter)
		}
		if refusal.Exhausted {
			increment(&report.Exhausted, refusal.Reason)
		} else {
			increment(&report.Filtered, refusal.Reason)
		}
	}
	g.waiting = append(g.waiting, report)
	g.reasons.unplace(report, found.refusals, g.nodes)
}

// increment leaves a map nil until it has a key, as it is when read back from the store.
func increment(counts *map[string]int, key string) {
	if *counts == nil {
		*counts = map[string]int{}
	}
	(*counts)[key]++
}
