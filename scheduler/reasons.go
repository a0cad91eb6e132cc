package scheduler

import (
	"cmp"
	"slices"

	"caravan/model"
)

// NodeRefusal is one node's reason for not getting an alloc of one group.
type NodeRefusal struct {
	model.Refusal

	Group    string
	Node     model.NodeID
	NodeName string
}

// Unplaced is the work of one group that has no node.
type Unplaced struct {
	Group string
	// Count is zero for a system or sysbatch group that matches no node at all.
	Count int
	// Held, if set, says why the work waits for word from an unreachable node, and which command frees it.
	Held  string
	Nodes []NodeRefusal
}

// reasons collects those that a reconcile has no need of. A nil one collects nothing.
type reasons struct {
	// These are of the latest round.
	notes     map[model.AllocID]string // what each alloc is waiting for
	postponed []postponed
	unplaced  []Unplaced

	passedOver map[groupOnNode]*model.NodeState
	evictions  []Eviction
}

type groupOnNode struct {
	group string
	node  model.NodeID
}

// postponed is a start that is wanted, but not part of the plan.
type postponed struct {
	group string
	slot  slotKey
	node  *model.NodeState // where room is kept for it; nil if it has nowhere to go
}

func newReasons() *reasons { return &reasons{passedOver: map[groupOnNode]*model.NodeState{}} }

func (s *reasons) restart() {
	if s != nil {
		s.notes, s.postponed, s.unplaced = map[model.AllocID]string{}, nil, nil
	}
}

func (s *reasons) note(m *member, reason string) {
	if s != nil && m != nil {
		s.notes[m.ID] = reason
	}
}

func (s *reasons) postpone(group string, slot *slot, node *model.NodeState) {
	if s != nil {
		s.postponed = append(s.postponed, postponed{group, slot.slotKey, node})
	}
}

func (s *reasons) unplace(short model.Shortfall, refusals map[model.NodeID]*model.Refusal, nodes map[model.NodeID]*model.NodeState) {
	if s == nil {
		return
	}
	work := Unplaced{Group: short.Group, Count: short.Count, Held: short.Held}
	for id, refusal := range refusals {
		work.Nodes = append(work.Nodes, NodeRefusal{*refusal, short.Group, id, nodes[id].Name})
	}
	slices.SortFunc(work.Nodes, compareRefusals)
	s.unplaced = append(s.unplaced, work)
}

// passOver notes the nodes that match a group, but are under more pressure than the one that was chosen.
func (s *reasons) passOver(p *placer, chosen *candidate) {
	if s == nil || p.job.Type.PerNode() {
		return
	}
	for _, c := range p.all {
		if c.node.Health.Pressure > chosen.node.Health.Pressure {
			s.passOverNode(p.rules, c.node)
		}
	}
}

func (s *reasons) passOverNode(rules *rules, node *model.NodeState) {
	key := groupOnNode{rules.group.Name, node.ID}
	if s.passedOver[key] != nil {
		return
	}
	// Of the checks that exclude a node, only that of its pressure finds it exhausted.
	if refusal := rules.excludes(node); refusal == nil || refusal.Exhausted {
		s.passedOver[key] = node
	}
}

func (s *reasons) passedOverNodes() []NodeRefusal {
	var nodes []NodeRefusal
	for key, node := range s.passedOver {
		nodes = append(nodes, NodeRefusal{*underPressure(node), key.group, node.ID, node.Name})
	}
	slices.SortFunc(nodes, compareRefusals)
	return nodes
}

func compareRefusals(a, b NodeRefusal) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.NodeName, b.NodeName), cmp.Compare(a.Node, b.Node))
}
