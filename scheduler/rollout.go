package scheduler

import (
	"math"

	"caravan/model"
)

// markOutdated finds the allocs that cannot take on the current version where they are.
func (g *groupReconciler) markOutdated() {
	for _, m := range g.allocs {
		m.outdated = m.Revision != g.Job.Revision && !m.Ended() && !g.updatesInPlace(m)
	}
}

func (g *groupReconciler) updatesInPlace(m *member) bool {
	switch {
	case m.GroupSpec().RunDigest != g.group.RunDigest:
		return false
	case m.Spec.Digest == g.Job.Digest || !m.serving():
		return true
	}
	rules := g.rulesFor(g.Job)
	return rules.outOfScope(m.node) == nil && (!rules.distinguishes() || g.placerFor(g.Job).isDistinct(m))
}

// updateInPlace brings a keeper to the current version and deployment, if that needs no new alloc.
func (g *groupReconciler) updateInPlace(m *member) {
	if m.outdated || !m.reachable() {
		return
	}
	deployment := m.Deployment
	if g.deploying() {
		deployment = g.deployment.ID
	}
	canary := m.Canary && g.awaitsPromotion() && m.Deployment == g.deployment.ID
	if m.Revision == g.Job.Revision && m.Deployment == deployment && m.Canary == canary {
		return
	}
	g.amend(m, func(p *model.Placement) {
		if p.Deployment != deployment {
			p.Verdict = model.Undecided
		}
		p.Revision, p.Deployment, p.Canary, p.Amended = g.Job.Revision, deployment, canary, true
	})
	m.Spec = g.Job
}

// deploying reports whether the group is part of a deployment that has yet to end.
func (g *groupReconciler) deploying() bool { return g.rollout != nil && g.deployment.Active() }

// halted reports whether the group is part of a deployment that is paused or has failed.
func (g *groupReconciler) halted() bool {
	return g.rollout != nil &&
		(g.deployment.Status == model.DeploymentPaused || g.deployment.Status == model.DeploymentFailed)
}

// gated reports whether the current version may not spread to the slots that older ones hold.
func (g *groupReconciler) gated() bool { return g.halted() || g.awaitsPromotion() }

// versionFor returns the version that a slot's next alloc should run.
func (g *groupReconciler) versionFor(s *slot) *model.Job {
	if g.gate != (gate{}) {
		return g.versionBehindGate(s)
	}
	if s.canary || !g.gated() || !g.halted() && g.systemCanariesDue() > 0 {
		return g.Job
	}
	if !s.held() {
		return g.incumbent()
	}
	// A step that began before a pause is finished, and so is a system job's step to a canary.
	midStep := s.head.Cause() == model.CauseReplaced && g.deploying() && (s.node != "" || !g.awaitsPromotion())
	if midStep || s.head.GroupSpec().RunDigest == g.group.RunDigest {
		return g.Job
	}
	return s.head.Spec
}

// incumbent returns the version for a new slot while the current one is gated: the last good one, or else itself.
// That is the newest of those that it is to replace, leaving out any that were rejected too, and of the stable ones.
func (g *groupReconciler) incumbent() *model.Job {
	good := latestStable(g.Job, g.Versions)
	for _, m := range g.allocs {
		if m.outdated && m.live() && !m.Canary && (good == nil || compareVersions(m.Spec, good) > 0 && !g.rejected(m.Spec)) {
			good = m.Spec
		}
	}
	if good == nil || good.Group(g.group.Name) == nil || good.Digest == g.Job.Digest {
		return g.Job
	}
	return good
}

// roll replaces outdated keepers, the worst first, as far as the group's update rule allows. A keeper is stopped
// only if its successor has somewhere to go, and that node is ready for it.
func (g *groupReconciler) roll() {
	outdated := filter(g.slots, g.replaceable)
	if len(outdated) == 0 {
		return
	}
	for _, s := range outdated {
		g.reasons.note(s.keeper, g.rolloutNote())
	}
	budget := g.rolloutBudget()
	if budget <= 0 {
		return
	}
	var stuck []*slot
	for _, s := range worstFirst(outdated) {
		switch {
		case budget == 0:
			return
		case !s.keeper.reachable():
			continue
		}
		to := g.successorsNode(s, g.Job)
		if to == nil {
			stuck = append(stuck, s)
			continue
		}
		budget--
		if g.isPrepared(s, g.Job, to.node) {
			g.stop(s.keeper, model.CauseReplaced)
			s.keeper = s.leaver
		}
	}
	for _, s := range stuck[:min(len(stuck), budget)] {
		g.placer.weigh(s.keeper, -1)
		g.fallShort(s, g.Job, g.requestFor(s, g.Job))
		g.placer.weigh(s.keeper, +1)
	}
}

// successorsNode returns where a slot's next alloc would go if its keeper were stopped, or nil.
func (g *groupReconciler) successorsNode(s *slot, version *model.Job) *candidate {
	req := g.requestFor(s, version)
	req.afterStop = !g.replicated
	placer := g.placerFor(version)
	if to := placer.pickInsteadOf(s.keeper, req); to != nil {
		return to
	}
	placer.weigh(s.keeper, -1)
	defer placer.weigh(s.keeper, +1)
	to, _ := g.pickToPreempt(placer, req)
	return to
}

// replaceable reports whether a slot's keeper is the rollout's to replace. A service's allocs get the new version
// as they move off a draining node, and a system job's cannot get it on a node that takes no new allocs.
func (g *groupReconciler) replaceable(s *slot) bool {
	switch m := s.keeper; {
	case m == nil || !m.outdated:
		return false
	case g.hasHomes():
		return !m.fetching() // until its data can leave, a slot is updated where it is
	case g.Job.Type.PerNode():
		return m.node.Eligible() && !m.leaving()
	default:
		return g.Job.Type.Finishes() || !m.leaving()
	}
}

// rolloutBudget returns how many more keepers may be replaced now.
func (g *groupReconciler) rolloutBudget() int {
	update := g.group.Update
	switch {
	case g.halted():
		return 0
	case update == nil || update.MaxParallel == 0 || g.Job.Type.Finishes():
		return math.MaxInt
	}
	budget := update.MaxParallel - count(g.slots, g.inFlux)
	if g.awaitsPromotion() {
		return min(budget, g.systemCanariesDue())
	}
	return budget
}

// inFlux reports whether a slot is between two versions: its old alloc is still stopping, or its new one is not
// healthy yet.
func (g *groupReconciler) inFlux(s *slot) bool {
	switch m := s.keeper; {
	case s.vacating(model.CauseReplaced):
		return true
	case m == nil:
		return s.held() && (s.head.Cause() == model.CauseReplaced || g.onTrial(s.head))
	case g.deploying():
		return g.onTrial(m) && m.Health() != model.Healthy
	default:
		return g.onTrial(m) && !m.well()
	}
}

// onTrial reports whether an alloc is one that the rollout has made. Outside a deployment, that is one of the
// stragglers that are rolled after a partition has healed.
func (g *groupReconciler) onTrial(m *member) bool {
	if g.deploying() {
		return m.Deployment == g.deployment.ID
	}
	return m.Revision == g.Job.Revision && m.Motive == model.MotiveUpdate && m.Deployment == ""
}

func (g *groupReconciler) rolloutNote() string {
	switch {
	case g.halted():
		return "it stays on its version, because the deployment is " + string(g.deployment.Status)
	case g.awaitsPromotion():
		return "it stays on its version until the canaries are promoted"
	default:
		return "it waits for its turn in the rollout"
	}
}
