package store

import (
	"cmp"
	"slices"
	"time"

	"caravan/model"
)

func (v *View) node(id model.NodeID) *nodeEntry {
	entry := v.nodes[id]
	if entry == nil {
		// Until it is heard from or given up, a node is neither counted on nor replaced.
		entry = &nodeEntry{state: &model.NodeState{
			Control: &model.NodeControl{Node: id}, Health: &model.NodeHealth{Node: id},
			Liveness: model.Away, Silent: v.now(),
		}}
		assign(&v.nodes, id, entry)
	}
	return entry
}

// edit replaces the node's state, which readers may be holding, with a changed copy.
func (e *nodeEntry) edit(change func(*model.NodeState)) {
	e.state = new(*e.state)
	change(e.state)
}

// changeNode stores a value that belongs to a node, or removes the subject if the value is nil.
func (v *View) changeNode(subject, value Value) (id model.NodeID) {
	switch s := subject.(type) {
	case *model.Node:
		id = s.ID
		was, is := v.node(id).state.Node, as[model.Node](value)
		v.node(id).edit(func(state *model.NodeState) { state.Node = is })
		if was == nil || is == nil || was.Name != is.Name || was.Datacenter != is.Datacenter {
			v.announceAllocs(id)
		}
	case *model.NodeControl:
		id = s.Node
		control := cmp.Or(as[model.NodeControl](value), &model.NodeControl{Node: id})
		v.node(id).edit(func(state *model.NodeState) { state.Control = control })
	case *model.NodeHealth:
		id = s.Node
		health := cmp.Or(as[model.NodeHealth](value), &model.NodeHealth{Node: id})
		v.node(id).edit(func(state *model.NodeState) { state.Health = health })
	case *model.Member:
		id = s.Node
		v.node(id).edit(func(state *model.NodeState) { state.Member = as[model.Member](value) })
	}
	return id
}

func (v *View) setLiveness(id model.NodeID, liveness model.Liveness, silent time.Time) {
	entry := v.node(id)
	was := entry.state.Liveness
	entry.edit(func(state *model.NodeState) { state.Liveness, state.Silent = liveness, silent })
	if was != liveness {
		if liveness == model.Reachable {
			entry.edit(func(state *model.NodeState) { state.Since = v.now() })
		}
		v.announce(id, was == model.Unreachable || liveness == model.Unreachable)
	}
}

// announce tells of a change to a node's liveness, which may bear on its allocs.
func (v *View) announce(id model.NodeID, withAllocs bool) {
	v.index++
	if withAllocs {
		v.announceAllocs(id)
	}
	v.notify(Change{Kind: KindLiveness, Node: id})
}

// nameStrangers lists the nodes that hold allocs, data or a place on the roster, but whose own records were lost to damage.
// Otherwise one that is gone for good could be neither given up nor forgotten. Its record, if it comes, takes over.
func (v *View) nameStrangers() {
	for id, entry := range v.nodes {
		if entry.state.Node == nil && (entry.state.Member != nil || len(entry.allocs)+len(entry.state.Copies) > 0) {
			entry.edit(func(state *model.NodeState) { state.Node = &model.Node{ID: id, Name: model.Short(id)} })
		}
	}
}

// Node returns all that is known about a node, or nil.
func (v *View) Node(id model.NodeID) *model.NodeState {
	if entry := v.nodes[id]; entry != nil && entry.state.Node != nil {
		return entry.state
	}
	return nil
}

// Nodes lists every node that has ever joined, forgotten ones too.
func (v *View) Nodes() []*model.NodeState {
	nodes := make([]*model.NodeState, 0, len(v.nodes))
	for _, entry := range v.nodes {
		if entry.state.Node != nil {
			nodes = append(nodes, entry.state)
		}
	}
	return nodes
}

// Roster lists the nodes that count towards a majority, the oldest first.
func (v *View) Roster() []*model.Member {
	var members []*model.Member
	for _, entry := range v.nodes {
		if entry.state.Member != nil {
			members = append(members, entry.state.Member)
		}
	}
	slices.SortFunc(members, func(a, b *model.Member) int {
		return cmp.Or(cmp.Compare(a.CreateIndex, b.CreateIndex), cmp.Compare(a.Node, b.Node))
	})
	return members
}

// SchedulerConfig returns the scheduler's settings. Their indexes are zero until a person has changed them.
func (v *View) SchedulerConfig() *model.SchedulerConfig {
	if v.scheduler == nil {
		return model.DefaultSchedulerConfig()
	}
	return v.scheduler
}
