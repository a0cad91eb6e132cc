package scheduler

import (
	"slices"

	"caravan/model"
)

// callForCanaries gives the group's rollout its canaries, if the group asks for some and has allocs to replace.
// A system job's canary setting is a percentage of those.
func (g *groupReconciler) callForCanaries() {
	if !g.deploying() || g.rollout.Promoted || g.group.Update.Canary == 0 {
		return
	}
	// A canary would run beside the alloc whose data it needs.
	if g.group.Count == 0 || g.data.kind != model.NoData && !g.replicated && !g.Job.Type.PerNode() {
		g.rollout.DesiredCanaries, g.rollout.Canaries = 0, nil
		return
	}
	outdated := count(g.allocs, func(m *member) bool { return m.outdated && m.live() && !g.unpromoted(m) })
	switch {
	case outdated == 0 || g.rollout.DesiredCanaries > 0:
	case g.Job.Type.PerNode():
		g.rollout.DesiredCanaries = (outdated*min(g.group.Update.Canary, 100) + 99) / 100
	default:
		g.rollout.DesiredCanaries = g.group.Update.Canary
	}
}

// awaitsPromotion reports whether the current version has canaries in this group that are not promoted.
func (g *groupReconciler) awaitsPromotion() bool {
	return g.rollout != nil && g.rollout.DesiredCanaries > 0 && !g.rollout.Promoted
}

// unpromoted reports whether an alloc is a canary that runs beside the group's regular allocs. A system job's
// canaries never do: each takes the place of its node's alloc.
func (g *groupReconciler) unpromoted(m *member) bool {
	return !g.Job.Type.PerNode() && isCanary(m.Placement, g.deployment, g.Deployments)
}

// isCanary reports whether a placement is a canary whose deployment has not been promoted. The record of the
// current deployment, which may be nil, takes precedence.
func isCanary(p *model.Placement, current *model.Deployment, deployments []*model.Deployment) bool {
	if !p.Canary {
		return false
	}
	if current == nil || current.ID != p.Deployment {
		current = findDeployment(deployments, p.Deployment)
	}
	rollout := rolloutOf(current, p.Group)
	return rollout == nil || !rollout.Promoted
}

// setCanariesApart splits the group's allocs, and stops the canaries that can never be promoted.
func (g *groupReconciler) setCanariesApart() (regular, canaries []*member) {
	regular = make([]*member, 0, len(g.allocs))
	for _, m := range g.allocs {
		switch {
		case !g.unpromoted(m):
			regular = append(regular, m)
		case g.deploying() && m.Deployment == g.deployment.ID:
			canaries = append(canaries, m)
		case m.live():
			g.stop(m, model.CauseReplaced)
		}
	}
	return regular, canaries
}

// chooseCanarySlots gives each new canary the index of the alloc that it is to replace on promotion.
func (g *groupReconciler) chooseCanarySlots(known []*slot) {
	wanted := 0
	if g.deploying() && g.awaitsPromotion() {
		wanted = g.rollout.DesiredCanaries
	}
	var preferred []int
	if count(known, (*slot).held) < wanted {
		for _, s := range worstFirst(filter(g.slots, (*slot).held)) {
			preferred = append(preferred, s.index)
		}
	}
	g.canaries = g.keepBest(known, wanted, preferred)
	for _, s := range g.canaries {
		s.canary = true
	}
}

// systemCanariesDue returns how many more of a system job's allocs should be replaced by canaries.
func (g *groupReconciler) systemCanariesDue() int {
	if !g.Job.Type.PerNode() {
		return 0
	}
	return g.rollout.DesiredCanaries - count(g.slots, func(s *slot) bool {
		return s.held() && (s.head.Canary && g.onTrial(s.head) || s.keeper == nil && s.head.Cause() == model.CauseReplaced)
	})
}

// canaryKeepers returns the canaries that are serving.
func (g *groupReconciler) canaryKeepers() []*member {
	var keepers []*member
	for _, s := range slices.Concat(g.slots, g.canaries) {
		if m := s.keeper; m != nil && m.Canary && g.onTrial(m) {
			keepers = append(keepers, m)
		}
	}
	return keepers
}
