package scheduler

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"caravan/model"
)

// groupData is what is known about the data of one group.
type groupData struct {
	kind model.DataKind
	// inventory is nil if the group names no storage.
	inventory *model.Inventory
	// copies has, by index, those that the group's slots have written to. It has only the latest of any rivals.
	copies map[int][]*model.Copy
}

// surveyData finds a group's copies, and the kind of its data: what nodes have found, or else what the job suggests.
func (r *reconciler) surveyData(group *model.Group) groupData {
	data := groupData{kind: r.Job.PresumedData(group)}
	storage := group.StorageOf(0)
	if len(storage) == 0 {
		return data
	}
	if r.inventory == nil {
		r.inventory = model.InventoryOf(r.Nodes)
	}
	data.inventory, data.copies = r.inventory, map[int][]*model.Copy{}
	var found []model.DataKind
	for _, c := range r.inventory.Copies {
		for _, user := range c.Users {
			if user.Job == r.Job.Key && user.Group == group.Name && !c.Incoming() && r.inventory.Latest(c) == c {
				data.copies[user.Index] = append(data.copies[user.Index], c)
				if writesTo(group, user.Index, c) {
					found = append(found, c.Kind)
				}
			}
		}
	}
	for _, m := range r.members {
		if m.Group == group.Name && m.Report != nil && m.Report.Live() && (m.Report.Data != nil || m.Report.HoldsData()) &&
			(m.GroupSpec() == group || slices.Equal(m.GroupSpec().StorageOf(0), storage)) {
			found = append(found, m.Data())
		}
	}
	if _, declared := r.Job.DeclaredData(group); !declared && data.kind != model.NoData && found != nil {
		data.kind = slices.Max(found)
	}
	return data
}

// writesTo reports whether one index of a group names a copy's storage, and may write to it.
func writesTo(group *model.Group, index int, c *model.Copy) bool {
	return slices.ContainsFunc(group.StorageOf(index), func(use model.StorageUse) bool { return use.Storage == c.Storage && !use.ReadOnly })
}

// hasHomes reports whether each of the group's slots must stay with its data. A system job's slots are nodes anyway.
func (g *groupReconciler) hasHomes() bool {
	return g.data.kind.HasHome() && g.Job.Type == model.Service
}

// A home is where one slot's data is.
type home struct {
	// node is empty if the slot has no data yet, or a person has let it go on without.
	node model.NodeID
	// copies are in charge of the data. There are none if only an alloc, presumed, tells where it is.
	copies   []*model.Copy
	presumed *member
	// elsewhere, if set, has a part of the data, because a move was cut short between two pieces.
	elsewhere model.NodeID
	// volumes names those of Caravan's volumes that the slot has written to.
	volumes []string

	// move is a person's order to carry the data away.
	move *model.DataOrder
	// released is set if a person has let the slot go on without its data, on the node "to" if that is set.
	released bool
	to       model.NodeID
}

// homeOf returns the home of a slot, for an alloc of some version of the group.
func (g *groupReconciler) homeOf(s *slot, group *model.Group) (h home) {
	if !g.hasHomes() {
		return h
	}
	for _, c := range g.data.copies[s.index] {
		if !c.Kind.HasHome() || !writesTo(group, s.index, c) || g.data.inventory.Deleting(c) {
			continue
		}
		if c.Volume != nil {
			h.volumes = append(h.volumes, c.Name)
		}
		order := g.data.inventory.Order(c.ID)
		if !g.data.inventory.InCharge(c) {
			h.release(order)
			continue
		}
		h.copies = append(h.copies, c)
		if order != nil && c.State == model.CopyActive {
			h.move = order
		}
	}
	if len(h.copies) > 0 {
		h.gather()
	} else {
		g.presume(s, &h)
	}
	return h
}

func (h *home) release(order *model.DataOrder) {
	h.released = true
	if order != nil {
		h.to = order.To
	}
}

// gather chooses the node for a slot's copies: that of any fixed one, or else the one that a piece went to last.
func (h *home) gather() {
	anchor := slices.MaxFunc(h.copies, func(a, b *model.Copy) int {
		if a.Kind != b.Kind {
			return int(a.Kind) - int(b.Kind)
		}
		return a.Used.Compare(b.Used)
	})
	h.node, h.released, h.to = anchor.Home(), false, ""
	for _, c := range h.copies {
		if c.Home() != h.node {
			h.elsewhere = c.Home()
		}
	}
}

// presume finds the home of a slot whose node has told of no copy, from the latest alloc that may have written one.
//
// That alloc may have been started by an earlier release. Or its node was cut off just after it got the offer: the
// task then runs and takes writes, and nobody on this side has heard of it.
func (g *groupReconciler) presume(s *slot, h *home) {
	for _, m := range slices.Backward(s.members) {
		switch {
		case m.Report != nil && m.Report.Data != nil:
			return
		case !m.mayHaveUntoldData():
		case g.data.inventory.OrderAbout(m.ID) != nil:
			h.release(g.data.inventory.OrderAbout(m.ID))
			return
		default:
			h.node, h.presumed, h.released, h.to = m.Node, m, false, ""
			return
		}
	}
}

func (m *member) mayHaveUntoldData() bool {
	if m.From != "" || m.Report != nil && m.Report.Data != nil || !m.Data().HasHome() {
		return false
	}
	return m.lost() || m.Report != nil && m.Report.HoldsData() && m.Cause() != model.CauseDuplicate
}

// movable reports whether Caravan can carry all of the data to another node.
func (h *home) movable() bool {
	return len(h.copies) > 0 && !slices.ContainsFunc(h.copies, func(c *model.Copy) bool { return c.Kind != model.MovableData })
}

// what describes the data in a few words.
func (h *home) what() string {
	var pieces []string
	for _, c := range h.copies {
		pieces = append(pieces, model.Storage{Kind: c.Storage.Kind, Name: c.Name}.String())
	}
	if pieces == nil {
		return "its data"
	}
	slices.Sort(pieces)
	return "its data (" + strings.Join(pieces, ", ") + ")"
}

// confine narrows a request to the nodes on which a slot's next alloc finds its data.
func (g *groupReconciler) confine(req *request, s *slot, version *model.Job) {
	if g.data.inventory == nil || g.Job.Type.PerNode() {
		return
	}
	h := g.homeOf(s, version.Group(g.group.Name))
	req.volumes = h.volumes
	switch {
	case h.node != "":
		req.only, req.from, req.stays = h.node, h.elsewhere, g.mayStay(h.node)
	case h.to != "":
		req.only = h.to
	case h.released:
		req.sticky, req.not = "", g.leftBehindOn(s)
		if s.head != nil {
			req.failures = []model.Attempt{{Node: s.head.Node}} // whoever asked for this meant it to leave
		}
	default:
		req.spokenFor = g.otherHomes(s)
		for _, c := range g.namedCopies(s, version) {
			req.among = append(req.among, c.Node)
		}
	}
}

// otherHomes lists the homes of the group's other slots, if a node can take only one of its allocs. A slot that is
// between two allocs would otherwise find its home taken, and could run nowhere.
func (g *groupReconciler) otherHomes(s *slot) (nodes []model.NodeID) {
	exclusivePort := func(port model.Port) bool { return port.Static != 0 && !port.IgnoreCollision }
	if !g.hasHomes() || g.rulesFor(g.Job).hosts == nil && !slices.ContainsFunc(g.group.Network.Ports, exclusivePort) {
		return nil
	}
	for _, other := range g.slots {
		if other != s && other.keeper == nil {
			nodes = append(nodes, g.homeOf(other, g.group).node)
		}
	}
	return nodes
}

// mayStay reports whether work may go on at home on a node that is draining, since its data has yet to leave.
func (g *groupReconciler) mayStay(id model.NodeID) bool {
	node := g.nodes[id]
	return node != nil && node.Control.Drain != nil && !pastDeadline(node.Control.Drain, g.Now)
}

// leftBehindOn lists the nodes on which a slot has had fixed data. Their paths still hold those files, so work that is
// to go on without its data would start on them, and nobody has chosen them.
func (g *groupReconciler) leftBehindOn(s *slot) (nodes []model.NodeID) {
	slot := model.Slot{Job: g.Job.Key, Group: g.group.Name, Index: s.index}
	for _, c := range g.data.inventory.Copies {
		if c.UsedBy(slot) && c.Kind == model.FixedData {
			nodes = append(nodes, c.Node)
		}
	}
	if slices.ContainsFunc(g.group.StorageOf(s.index), func(use model.StorageUse) bool { return use.Kind != model.StickyDisk && !use.ReadOnly }) {
		for _, m := range filter(s.members, (*member).mayHaveUntoldData) {
			nodes = append(nodes, m.Node)
		}
	}
	return nodes
}

// namedCopies returns the fixed data that a slot without a home names, and must be placed with: that of the job as
// it was called before, say, or of the database that it backs up. Any one of them will do.
func (g *groupReconciler) namedCopies(s *slot, version *model.Job) (best []*model.Copy) {
	rules, inventory := g.rulesFor(version), g.data.inventory
	uses := rules.group.StorageOf(s.index)
	// Several indexes that each keep data of their own, or that must be kept apart, cannot all go to one copy.
	byIndex := rules.group.Count > 1 && (g.hasHomes() || rules.distinguishes())
	for _, c := range inventory.Copies {
		node := g.nodes[c.Node]
		if c.Kind != model.FixedData || c.Owned() || !inventory.Usable(c) || inventory.OrderFor(c.ID, g.Job.Key.Family()) != nil ||
			byIndex && (c.PerNode || !slices.ContainsFunc(c.Users, func(user model.Slot) bool { return user.Index == s.index })) ||
			!slices.ContainsFunc(uses, func(use model.StorageUse) bool { return g.names(use, s.index, node, c) }) ||
			rules.outOfScope(node) != nil {
			continue
		}
		// What one service has on one node says more than what a system job has on all.
		switch {
		case len(best) == 0 || best[0].PerNode && !c.PerNode || best[0].PerNode == c.PerNode && c.Generation > best[0].Generation:
			best = []*model.Copy{c}
		case best[0].PerNode == c.PerNode && c.Generation == best[0].Generation:
			best = append(best, c)
		}
	}
	return best
}

// names reports whether a use of storage leads to a copy on its node, or into a folder of it.
func (g *groupReconciler) names(use model.StorageUse, index int, node *model.NodeState, c *model.Copy) bool {
	name := use.Name
	if strings.Contains(name, "${") {
		name = strings.NewReplacer(
			"${NOMAD_NAMESPACE}", g.Job.Key.Namespace, "${NOMAD_JOB_ID}", g.Job.Key.ID, "${NOMAD_JOB_NAME}", g.Job.Name,
			"${NOMAD_GROUP_NAME}", g.group.Name, "${NOMAD_TASK_NAME}", use.Task, "${NOMAD_ALLOC_INDEX}", strconv.Itoa(index),
		).Replace(name)
	}
	if use.Kind == c.Storage.Kind && (name == c.Name || name == c.Storage.Name) {
		return true
	}
	if use.Kind == model.NamedVolume {
		name = node.HostVolumes[name].Path
	}
	return use.Kind != model.DockerVolume && name != "" && c.Path != "" && model.Within(name, c.Path)
}

// dismissMisplaced stops the allocs of a slot that are not with its data, and not on their way to it.
func (g *groupReconciler) dismissMisplaced(s *slot) {
	for _, m := range s.members {
		if !m.live() {
			continue
		}
		h := g.homeOf(s, m.GroupSpec())
		if cause := g.misplaced(m, &h); cause != "" {
			g.stop(m, cause)
		}
	}
}

// misplaced returns the cause for which an alloc must go, or "".
func (g *groupReconciler) misplaced(m *member, h *home) model.Cause {
	inventory := g.data.inventory
	switch {
	case m.lost():
		// It cannot have got the data while that is known to be at home. Were it left, it would hold up the move.
		if source := g.nodes[h.node]; m.fetching() && h.node == m.From && source != nil && source.Liveness == model.Reachable {
			return model.CauseDuplicate
		}
	case m.Report != nil && m.Report.Data != nil:
		for _, id := range m.Report.Data.Copies {
			switch c := inventory.Copy(id); {
			case c == nil || !c.Kind.HasHome() || inventory.Usable(c):
			case c.State != model.CopyGivenUp && inventory.Latest(c) != c:
				return model.CauseDuplicate
			default:
				return model.CauseMoved
			}
		}
	case inventory.OrderAbout(m.ID) != nil:
		return model.CauseMoved
	case h.to != "" && h.to != m.Node:
		return model.CauseDuplicate
	case h.node == "" || h.node == m.Node || h.presumed != nil && m.mayHaveUntoldData():
	case m.From == "" || !g.wantsMove(h) || g.nodes[h.node].Liveness == model.Unreachable ||
		h.move != nil && h.move.To != "" && h.move.To != m.Node:
		return model.CauseDuplicate
	}
	return ""
}

// waitForData notes that a slot's next alloc can run only where some data is, and that it cannot run there now.
func (g *groupReconciler) waitForData(s *slot, version *model.Job, req request) {
	h := g.homeOf(s, version.Group(g.group.Name))
	id, what := req.only, h.what()
	if id == "" {
		named := g.namedCopies(s, version)[0]
		id, what = named.Node, named.String()+", which it names,"
	}
	job := g.Job.Key.Family()
	command := "agent job move "
	if job.Namespace != model.DefaultNamespace {
		command += "-namespace " + job.Namespace + " "
	}
	reason := "which cannot be reached; it starts when that is back"
	remedy := "to start without the data, run `" + command + "-without-data " + job.ID + "`"
	if node := g.nodes[id]; node != nil && node.Liveness == model.Reachable {
		placer := g.placerFor(version)
		if refusal := placer.refusalOf(placer.on(id), req); refusal != nil {
			reason = "which cannot take it: " + refusal.Detail
		}
		if h.movable() {
			remedy = "to take the data elsewhere, run `" + command + job.ID + "`; " + remedy
		}
	}
	g.hold(s, what+" is on node "+g.nodeName(id)+", "+reason+"; "+remedy)
	g.shortfall.forData = true
}

func (r *reconciler) nodeName(id model.NodeID) string {
	if node := r.nodes[id]; node != nil {
		return node.Name
	}
	return model.Short(id)
}

// lastGivenUpFirst orders the free indexes of a group that has data, so that a stop and start resumes those that
// were running, and scaling up takes first the one that was given up last.
func (g *groupReconciler) lastGivenUpFirst(free map[int]*slot) []int {
	type candidate struct {
		index   int
		version uint64
		stopped bool
		used    int64
	}
	var candidates []candidate
	for index, s := range free {
		if s.head.Stop != nil {
			candidates = append(candidates, candidate{index: index, version: s.head.Stop.Version, stopped: s.head.Stop.Cause == model.CauseJobStopped})
		} else {
			candidates = append(candidates, candidate{index: index})
		}
	}
	// After a purge, or the loss of the state, only the copies remember.
	for index, copies := range g.data.copies {
		if free[index] == nil {
			candidates = append(candidates, candidate{index: index, used: copies[0].Used.Unix()})
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.version, a.version), compareBool(b.stopped, a.stopped), cmp.Compare(b.used, a.used), cmp.Compare(a.index, b.index))
	})
	indexes := make([]int, len(candidates))
	for i, c := range candidates {
		indexes[i] = c.index
	}
	return indexes
}
