package scheduler

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"caravan/model"
)

// A move begins with a successor on the new node, which fetches the data while the old alloc still runs. It is the
// node that has the data that then stops the old alloc, so that it stops every other user of the data too.

const (
	// firstMovePause doubles with each move that has failed, since a late failure costs the work a restart.
	firstMovePause = 2 * time.Second
	// movesRemembered is how long a failed move counts against the next.
	movesRemembered = 10 * time.Minute
)

// fetching reports whether the alloc has yet to get its data from another node.
func (m *member) fetching() bool { return m.From != "" && (m.Report == nil || m.Report.Data == nil) }

func (m *member) failedMoveWithin(span time.Duration, now time.Time) bool {
	return m.From != "" && m.Cause() == model.CauseNoData && (!m.Ended() || now.Sub(m.endedAt()) < span)
}

// wantsMove reports whether data is to leave its home, and can.
func (g *groupReconciler) wantsMove(h *home) bool {
	node := g.nodes[h.node]
	return h.movable() && node != nil && (h.move != nil || node.Control.Drain != nil)
}

// heedMoveOrder has a slot's keeper give way if a person has asked for its data to move.
func (g *groupReconciler) heedMoveOrder(s *slot) {
	if m := s.keeper; m != nil && !m.fetching() {
		h := g.homeOf(s, m.GroupSpec())
		m.yielding = h.move != nil && g.wantsMove(&h)
	}
}

// moveData offers a slot a successor that brings its data along, if that can be done now. It reports whether
// the move has begun.
func (g *groupReconciler) moveData(s *slot, version *model.Job, draft *model.Placement) bool {
	h := g.homeOf(s, version.Group(g.group.Name))
	if !g.wantsMove(&h) || g.nodes[h.node].Liveness != model.Reachable || s.has(func(m *member) bool { return m.fetching() && m.stopping() }) {
		return false
	}
	req := g.moveRequest(s, &h)
	if failed := filter(s.members, func(m *member) bool { return m.failedMoveWithin(movesRemembered, g.Now) }); len(failed) > 0 {
		last := failed[len(failed)-1]
		askedSince := h.move != nil && h.move.ModifyIndex > last.CreateIndex
		if !askedSince && !g.elapsed(last.endedAt(), firstMovePause<<min(len(failed)-1, 8)) {
			g.reasons.note(s.keeper, "it stays for now, since its data could not be moved to "+last.nodeName()+": "+last.Report.Waiting)
			return false
		}
		for _, m := range failed {
			req.failures = append(req.failures, model.Attempt{Node: m.Node})
		}
	}
	g.preferPrepared(&req, s, version)
	best := g.placerFor(version).pick(req)
	if best == nil || !best.fitsNow {
		if s.keeper != nil {
			g.fallShort(s, version, req)
		}
		return false
	}
	if s.keeper != nil && !g.isPrepared(s, version, best.node) {
		return true
	}
	draft.Motive = model.MotiveDrain
	if h.move != nil {
		draft.Motive = model.MotiveMove
	}
	if s.keeper != nil {
		s.keeper.yielding = true
	}
	g.offer(s, version, req.instruct(draft), best)
	return true
}

func (g *groupReconciler) moveRequest(s *slot, h *home) request {
	req := request{index: s.index, from: h.node, volumes: h.volumes, not: []model.NodeID{h.node}, spokenFor: g.otherHomes(s)}
	if h.move != nil {
		req.only = h.move.To
	}
	// Another user of a volume may be moving it already. Two targets would only take turns at failing.
	for _, c := range g.data.inventory.Copies {
		if c.Incoming() && slices.ContainsFunc(h.copies, func(source *model.Copy) bool { return source.ID == c.Peer.ID }) {
			req.sticky = c.Node
		}
	}
	return req
}

// MayFollow returns why an alloc's group could not run on the node that its data is going to, or nil.
func MayFollow(a *model.Alloc, node *model.NodeState) *model.Refusal {
	rules := newRules(a.Spec, a.GroupSpec())
	if refusal := rules.outOfScope(node); refusal != nil {
		return refusal
	}
	return rules.unequipped(node)
}

// MoveRequest is a person's request to move a job's work.
type MoveRequest struct {
	// Group and Index, if set, narrow it to some of the job's slots.
	Group string
	Index *int
	// To is empty to leave the choice to the scheduler.
	To          model.NodeID
	WithoutData bool
}

// MovePlan is what a request to move comes to.
type MovePlan struct {
	Steps []MoveStep
	// Orders are to be stored, and Cancelled to be deleted.
	Orders, Cancelled []*model.DataOrder
}

// MoveStep is what becomes of one slot.
type MoveStep struct {
	Slot model.Slot
	// Data describes what moves, or is left behind, on the node From.
	Data string
	From model.NodeID
	// Waiting is set if the slot has no running alloc.
	Waiting bool

	orders []*model.DataOrder
	// refusal says why the step cannot be taken, which matters only if it turns out to be one that is meant.
	refusal error
}

// Move works out the orders for a request, or says why it cannot be carried out.
func Move(in Input, request MoveRequest) (plan MovePlan, err error) {
	if in.Job.Type.PerNode() {
		return plan, model.Invalid.Errorf("job %q runs on every node, so its data stays where it is", in.Job.Key)
	}
	if request.Group != "" && in.Job.Group(request.Group) == nil {
		return plan, model.NotFound.Errorf("job %q has no group %q", in.Job.Key, request.Group)
	}
	r := newReconciler(in, nil)
	if request.To != "" && r.nodes[request.To] == nil {
		return plan, model.NotFound.Errorf("node %s not found", request.To)
	}
	for _, group := range in.Job.Groups {
		g := r.newGroupReconciler(group)
		if request.Group != "" && request.Group != group.Name || g.data.inventory == nil {
			continue
		}
		for _, s := range g.slotsWithData() {
			if request.Index != nil && *request.Index != s.index {
				continue
			}
			if request.WithoutData {
				g.planRelease(&plan, s, request)
			} else if err := g.planMove(&plan, s, request); err != nil {
				return MovePlan{}, err
			}
		}
	}
	if err := plan.settle(in.Job, request); err != nil {
		return MovePlan{}, err
	}
	return plan, nil
}

// settle keeps the steps that the request can have meant. One dead node must not cost every index its data.
func (plan *MovePlan) settle(job *model.Job, request MoveRequest) error {
	if waiting := filter(plan.Steps, func(step MoveStep) bool { return step.Waiting }); request.WithoutData && len(plan.Steps) > 1 {
		if len(waiting) == 0 || slices.ContainsFunc(waiting, func(step MoveStep) bool { return step.From != waiting[0].From }) {
			return model.Conflict.Errorf("job %q has data for %d indexes: say with -group and -index which is to go on without", job.Key, len(plan.Steps))
		}
		plan.Steps = waiting
	}
	for _, step := range plan.Steps {
		if step.refusal != nil {
			return step.refusal
		}
		plan.Orders = append(plan.Orders, step.orders...)
	}
	if len(plan.Steps)+len(plan.Cancelled) == 0 {
		return model.Conflict.Errorf("job %q has no data to move, or has it there already: see `agent volume status`", job.Key)
	}
	return nil
}

// slotsWithData returns the slots that the group has now, or would take up if it were started.
func (g *groupReconciler) slotsWithData() []*slot {
	for _, m := range g.members {
		if m.Group == g.group.Name {
			g.enrol(m)
		}
	}
	g.chooseSlots()
	slices.SortFunc(g.slots, func(a, b *slot) int { return a.compare(b.slotKey) })
	return g.slots
}

func (g *groupReconciler) step(s *slot, data string, from model.NodeID) MoveStep {
	return MoveStep{
		Slot: model.Slot{Job: g.Job.Key, Group: g.group.Name, Index: s.index}, Data: data, From: from,
		Waiting: !s.has(func(m *member) bool { return m.serving() && m.running() && m.Report.Waiting == "" }),
	}
}

func (g *groupReconciler) planMove(plan *MovePlan, s *slot, request MoveRequest) error {
	h := g.homeOf(s, g.group)
	step := g.step(s, h.what(), h.node)
	switch source := g.nodes[h.node]; {
	case h.node == "":
		return nil
	case h.node == request.To:
		for _, c := range h.copies {
			if order := g.data.inventory.Order(c.ID); order != nil {
				plan.Cancelled = append(plan.Cancelled, order)
			}
		}
		return nil
	case !h.movable():
		return model.Conflict.Errorf("%s cannot move, since %s is fixed on node %s. To go on without it, add -without-data; "+
			"if you have copied it yourself, add -node too", step.Slot, h.what(), g.nodeName(h.node))
	case source == nil || source.Liveness != model.Reachable:
		return model.Conflict.Errorf("%s cannot move, since %s is on node %s, which cannot be reached. To go on without it, add -without-data",
			step.Slot, h.what(), g.nodeName(h.node))
	}
	h.move = &model.DataOrder{To: request.To}
	if err := g.checkTarget(step.Slot, g.moveRequest(s, &h)); err != nil {
		return err
	}
	for _, c := range h.copies {
		step.orders = append(step.orders, &model.DataOrder{Action: model.MoveData, Node: c.Node, Copy: c.ID, To: request.To})
	}
	plan.Steps = append(plan.Steps, step)
	return nil
}

func (g *groupReconciler) planRelease(plan *MovePlan, s *slot, move MoveRequest) {
	h := g.homeOf(s, g.group)
	step := g.step(s, h.what(), h.node)
	release := func(order model.DataOrder) {
		order.Action, order.To = model.ReleaseData, move.To
		step.orders, step.From = append(step.orders, &order), cmp.Or(step.From, order.Node)
	}
	// That takes in data which was released before, so that a person can name another node for it, and the notes of
	// where shared storage was mounted.
	for _, c := range g.data.copies[s.index] {
		if writesTo(g.group, s.index, c) && !g.data.inventory.Deleting(c) && (c.Kind.HasHome() || step.Waiting) {
			release(model.DataOrder{Node: c.Node, Copy: c.ID})
		}
	}
	for _, m := range filter(s.members, (*member).mayHaveUntoldData) {
		release(model.DataOrder{Node: m.Node, Alloc: m.ID})
	}
	if step.orders == nil {
		for _, c := range g.namedCopies(s, g.Job) {
			step.Data = c.String()
			release(model.DataOrder{Node: c.Node, Copy: c.ID, Only: g.Job.Key.Family()})
		}
	}
	if step.orders == nil {
		return
	}
	req := request{index: s.index, only: move.To, volumes: h.volumes}
	if move.To == "" {
		req.not = g.leftBehindOn(s)
	}
	if s.keeper != nil {
		g.placerFor(g.Job).weigh(s.keeper, -1)
	}
	step.refusal = g.checkTarget(step.Slot, req)
	plan.Steps = append(plan.Steps, step)
}

// checkTarget returns an error unless some node can take a slot with its data, and sets room aside there.
func (g *groupReconciler) checkTarget(slot model.Slot, req request) error {
	placer := g.placerFor(g.Job)
	if best := placer.pick(req); best != nil {
		placer.reserve(best)
		return nil
	}
	var reasons []string
	for _, c := range placer.field(req, placer.all) {
		if refusal := placer.refusalOf(c, req); refusal != nil && c.node.ID != req.from {
			reasons = append(reasons, "; "+c.node.Name+": "+refusal.Detail)
		}
	}
	return model.Conflict.Errorf("no other node can take %s%s", slot, strings.Join(reasons[:min(len(reasons), 5)], ""))
}
