package scheduler

import (
	"slices"
	"time"

	"caravan/model"
)

// progress is how one group's rollout stands.
type progress struct {
	*model.GroupRollout

	done          bool
	needsPromoted bool
	canariesReady bool
	failure       string // if set, the description of the deployment's failure
}

// advanceDeployment counts how the rollout stands, and promotes, fails or completes it. It waits for a round that
// changes nothing, since only then do the slots show all that the plan does.
func (r *reconciler) advanceDeployment(groups []*groupReconciler) {
	d := r.deployment
	if r.changed || d == nil || !d.Active() {
		return
	}
	if d.Term != r.Authority.Term {
		d.Term = r.Authority.Term
		restartDeadlines(d)
	}
	var all []progress
	for _, g := range groups {
		if g.rollout != nil {
			all = append(all, g.measure())
		}
	}
	if d.Status == model.DeploymentPaused {
		return
	}

	failed := filter(all, func(p progress) bool { return p.failure != "" })
	unpromoted := filter(all, func(p progress) bool { return p.needsPromoted })
	switch {
	case len(failed) > 0:
		revert := slices.ContainsFunc(failed, func(p progress) bool { return p.AutoRevert })
		failDeployment(d, failed[0].failure, revert, r.Job, r.Versions)
		r.changed = true
	case len(unpromoted) > 0:
		r.autoPromote(unpromoted)
	case slices.ContainsFunc(all, func(p progress) bool { return !p.done }):
		d.Description = describeRunning
		if r.preparation != "" {
			d.Description += "; " + r.preparation
		}
		if at := slices.IndexFunc(r.waiting, func(s model.Shortfall) bool { return s.Gate != "" }); at >= 0 {
			d.Description += "; group " + r.waiting[at].Group + ": " + r.waiting[at].Held
		}
	default:
		d.Status, d.Description = model.DeploymentSuccessful, describeSuccessful
		// A version of which nothing has run is not one to fall back on.
		r.stable = slices.ContainsFunc(all, func(p progress) bool { return p.Healthy > 0 })
		r.changed = true
	}
}

// autoPromote promotes all groups together, once all have asked for that and have healthy canaries.
func (r *reconciler) autoPromote(groups []progress) {
	switch {
	case slices.ContainsFunc(groups, func(p progress) bool { return !p.AutoPromote }):
		r.deployment.Description = describeNeedsManual
	case slices.ContainsFunc(groups, func(p progress) bool { return !p.canariesReady }):
		r.deployment.Description = describeNeedsAuto
	default:
		for _, p := range groups {
			p.Promoted = true
		}
		r.changed = true
	}
}

// measure brings the group's part of the deployment up to date.
func (g *groupReconciler) measure() progress {
	p := progress{GroupRollout: g.rollout, needsPromoted: g.awaitsPromotion()}
	healthy := func(m *member) bool { return m != nil && g.onTrial(m) && m.Health() == model.Healthy }
	wasHealthy := p.Healthy
	p.Healthy = count(slices.Concat(g.slots, g.canaries), func(s *slot) bool { return healthy(s.keeper) })
	p.DesiredTotal = g.desiredTotal()
	p.Placed = count(g.allocs, g.onTrial)
	p.Unhealthy = count(g.allocs, func(m *member) bool {
		return g.onTrial(m) && (m.Health() == model.Unhealthy || m.Health() == model.Undecided && m.Cause().Failure())
	})

	if p.needsPromoted {
		if g.Job.Type.PerNode() {
			p.DesiredCanaries = max(1, min(p.DesiredCanaries, p.DesiredTotal))
		}
		canaries := g.canaryKeepers()
		p.Canaries = nil
		for _, m := range canaries {
			p.Canaries = append(p.Canaries, m.ID)
		}
		slices.Sort(p.Canaries)
		p.canariesReady = count(canaries, healthy) >= p.DesiredCanaries
	}
	p.done = !p.needsPromoted && p.Healthy >= p.DesiredTotal && (p.Healthy > 0 || g.shortfall.count == 0)

	overdue := g.keepDeadline(p, p.Healthy > wasHealthy)
	condemned := slices.ContainsFunc(g.allocs, func(m *member) bool { return g.onTrial(m) && m.Verdict == model.Unhealthy })
	switch unstartable := g.unstartable(); {
	case unstartable != "":
		p.failure = describeCannotStart + unstartable
	case condemned || p.Unhealthy > 0 && p.ProgressDeadline == 0:
		p.failure = describeUnhealthy
	case g.hopeless != "":
		p.failure = describeUnprepared + g.hopeless
	case overdue:
		p.failure = describeNoProgress
	}
	return p
}

// unstartable names a task of the rollout that has met an error which trying again would not help, and the error. To
// wait for the progress deadline would only put off the rollback, while the slots that were replaced serve nothing.
func (g *groupReconciler) unstartable() string {
	for _, m := range g.allocs {
		if !g.onTrial(m) || m.Report == nil || m.Health() == model.Healthy || !m.Cause().Failure() {
			continue
		}
		for _, task := range m.Report.Tasks {
			if at := slices.IndexFunc(task.Events, func(e model.TaskEvent) bool { return e.Unrecoverable }); at >= 0 {
				return "task " + task.Name + " on " + m.nodeName() + ": " + task.Events[at].Message
			}
		}
	}
	return ""
}

// desiredTotal returns how many healthy allocs complete the rollout. For a system job, that leaves out nodes that
// never had room for it, and those that cannot be updated because they take no new allocs.
func (g *groupReconciler) desiredTotal() int {
	if !g.Job.Type.PerNode() {
		return g.group.Count
	}
	return count(g.slots, func(s *slot) bool {
		return s.held() && (s.keeper == nil || !s.keeper.outdated || g.replaceable(s))
	})
}

// keepDeadline moves the progress deadline on, and reports whether it has passed. It applies only while the
// rollout waits for allocs, and not for a person.
func (g *groupReconciler) keepDeadline(p progress, progressed bool) bool {
	applies := p.ProgressDeadline > 0 && (p.Placed > 0 || g.shortfall.unprepared) && !p.done && !p.canariesReady &&
		g.deployment.Status == model.DeploymentRunning
	if !applies {
		p.ProgressBy = time.Time{}
		return false
	}
	if fresh := g.Now.Add(p.ProgressDeadline); progressed || p.ProgressBy.IsZero() || p.ProgressBy.After(fresh) {
		p.ProgressBy = fresh
	}
	g.wakeAt(p.ProgressBy)
	return !p.ProgressBy.After(g.Now)
}
