package scheduler

import (
	"fmt"
	"time"

	"caravan/model"
)

// fill gives a vacant slot an alloc, as soon as it may have one.
func (g *groupReconciler) fill(s *slot) {
	version := g.versionFor(s)
	next, ok := g.succeed(s, version)
	if !ok {
		return
	}
	if closed := g.gateFor(s, version); closed != (gate{}) {
		g.waitAt(closed, s)
		return
	}
	clearance := g.clear(s, version)
	if clearance.held != "" {
		g.hold(s, clearance.held)
		return
	}
	draft := g.draft(s, version, next)
	draft.Claim = clearance.claim
	if !g.pursueClaim(s, draft) && !g.moveData(s, version, draft) {
		g.place(s, version, draft)
	}
}

// succeed returns what follows the slot's head, and whether its time has come.
func (g *groupReconciler) succeed(s *slot, version *model.Job) (succession, bool) {
	next := g.span.successionOf(s.head, version)
	switch {
	case next.never != "":
		g.reasons.note(s.head, next.never)
	case next.afterEnd && !s.head.Ended():
		g.await(s, "it is replaced once it has ended")
	case next.afterEnd && !g.elapsed(s.head.endedAt(), next.delay):
		left := s.head.endedAt().Add(next.delay).Sub(g.Now)
		g.await(s, fmt.Sprintf("it is replaced in %s, after a delay of %s", left.Round(time.Second), next.delay))
	default:
		return next, true
	}
	return next, false
}

// draft returns the placement for a slot's next alloc, all but its ID and node.
func (g *groupReconciler) draft(s *slot, version *model.Job, next succession) *model.Placement {
	p := &model.Placement{
		Job: g.Job.Key, Revision: version.Revision, Group: g.group.Name, Index: s.index,
		Created: g.Now, Eval: g.Eval, Term: g.Authority.Term,
		Motive: next.motive, Generation: s.nextGeneration(),
		Reschedules: next.attempts, Interruptions: next.interruptions,
	}
	if next.motive == model.MotiveReschedule && next.afterEnd {
		p.Reschedules[len(p.Reschedules)-1].Time = g.Now
	}
	if s.held() || s.head != nil && (!s.head.Ended() || g.group.Disk.Sticky) {
		p.Previous = s.head.ID
	}
	if version == g.Job && g.deploying() {
		p.Deployment = g.deployment.ID
		p.Canary = s.canary || g.Job.Type.PerNode() && g.awaitsPromotion()
	}
	return p
}

// requestFor says what one slot's next alloc wants of its node.
func (g *groupReconciler) requestFor(s *slot, version *model.Job) request {
	req := request{index: s.index, only: s.node}
	if s.head != nil && (version.Group(g.group.Name).Disk.Sticky || g.hasHomes()) {
		req.sticky = s.head.Node
	}
	g.confine(&req, s, version)
	g.preferPrepared(&req, s, version)
	return req
}

// place offers a drafted placement to the best node. If it must wait for allocs to end, their room is kept for it.
func (g *groupReconciler) place(s *slot, version *model.Job, draft *model.Placement) {
	req := g.requestFor(s, version)
	req.afterStop = !g.replicated && s.has((*member).stopping)
	switch {
	case draft.Motive == model.MotiveReschedule:
		req.failures = draft.Reschedules
	case draft.Motive == model.MotiveResume && (s.head.Cause().Failure() || s.head.Cause() == model.CauseNoData):
		req.failures = []model.Attempt{{Node: s.head.Node}}
	}
	if last := g.nodes[req.sticky]; last != nil && last.Liveness == model.Away && req.only == "" {
		g.await(s, "its replacement waits for "+last.Name+", which has its sticky disk")
		return
	}

	placer := g.placerFor(version)
	best := placer.pick(req)
	switch {
	case best == nil:
		preempting := g.preempt(s, version, draft, req)
		if !preempting {
			g.fallShort(s, version, req)
		}
	case req.afterStop || !best.fitsNow:
		placer.reserve(best)
		g.await(s, "its replacement waits for an alloc to end")
		g.reasons.postpone(g.group.Name, s, best.node)
	default:
		g.offer(s, version, req.instruct(draft), best)
	}
}

// instruct tells a placement's node what the request assumed about its data.
func (req request) instruct(draft *model.Placement) *model.Placement {
	draft.From, draft.Volumes, draft.Stays = req.from, req.volumes, req.stays
	return draft
}

func (g *groupReconciler) offer(s *slot, version *model.Job, draft *model.Placement, to *candidate) {
	draft.ID, draft.Node, draft.Asks = g.ids.next(), to.node.ID, g.placer.asks
	draft.Refusals = g.supersedeRefusal(to.node.ID)
	g.reasons.passOver(g.placer, to)
	g.placer.occupy(to)

	m := &member{Alloc: model.Alloc{Placement: draft, Spec: version}, node: to.node}
	g.members, g.changed = append(g.members, m), true
	g.running++
	s.members = append(s.members, m)
	s.head, s.keeper, s.leaver = m, m, s.keeper
}
