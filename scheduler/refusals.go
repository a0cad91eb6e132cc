package scheduler

import (
	"cmp"
	"time"

	"caravan/model"
)

// A node that has refused a group is not asked again until it has changed, or for a while that doubles with each
// refusal. The refused offer's record is the memory of that.
const (
	firstRefusalPause = 250 * time.Millisecond
	longestPause      = 30 * time.Second
)

// doubled returns first doubled n times, or longestPause if that is less.
func doubled(first time.Duration, n int) time.Duration {
	return min(first<<min(max(n, 0), 16), longestPause)
}

// rememberRefusal keeps the latest refusal of each node, and withdraws the others.
func (g *groupReconciler) rememberRefusal(m *member) {
	other := g.refusals[m.Node]
	if other != nil && cmp.Or(cmp.Compare(other.Report.ModifyIndex, m.Report.ModifyIndex), cmp.Compare(other.ID, m.ID)) > 0 {
		m, other = other, m
	}
	if other != nil {
		g.withdraw(other)
	}
	g.refusals[m.Node] = m
}

// refusalStands reports whether a refusal still keeps offers from its node, and asks to be woken when it lapses.
func (g *groupReconciler) refusalStands(m *member) bool {
	if m.node == nil || m.Spec.Digest != g.Job.Digest && !g.gated() {
		return false
	}
	if max(m.node.ModifyIndex, m.node.Control.ModifyIndex, m.node.Health.ModifyIndex) > m.Report.ModifyIndex {
		return false
	}
	return !g.elapsed(m.Heard, doubled(firstRefusalPause, m.Refusals))
}

// supersedeRefusal withdraws a node's refusal as it gets a new offer, and returns how many it has made in a row.
func (g *groupReconciler) supersedeRefusal(node model.NodeID) int {
	m := g.refusals[node]
	if m == nil {
		return 0
	}
	delete(g.refusals, node)
	g.withdraw(m)
	return m.Refusals + 1
}

// forgetRefusals withdraws the refusals that have lapsed.
func (g *groupReconciler) forgetRefusals() {
	for _, m := range g.refusals {
		if !g.refusalStands(m) {
			g.withdraw(m)
		}
	}
}

// clockSlack is how far a time may be ahead of Now before it is taken for the work of a wrong clock.
const clockSlack = time.Second

// elapsed reports whether a delay has passed since some time, and otherwise asks to be woken when it has.
func (r *reconciler) elapsed(since time.Time, delay time.Duration) bool {
	due := since.Add(delay)
	if delay == 0 || !due.After(r.Now) || since.After(r.Now.Add(clockSlack)) {
		return true
	}
	r.wakeAt(due)
	return false
}
