package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"caravan/model"
)

// recheckRestarts is how often restarts that wait for some other alloc are looked at. A check that begins to pass
// prompts no pass by itself.
const recheckRestarts = 2 * time.Second

func (m *member) restart() model.RollingRestart {
	if m.Report == nil {
		return model.RollingRestart{}
	}
	return m.Report.Restart
}

// wantsTurn reports whether the alloc waits for the steward's leave to restart.
func (m *member) wantsTurn() bool {
	return m.restart().Stage == model.RestartAsked && m.RestartTurn < m.restart().Turn && m.serving()
}

// hasTurn reports whether the alloc has been given a turn to restart, and has not given it back. A report that
// knows nothing of the turn is from before a crash of its agent.
func (m *member) hasTurn() bool {
	return (m.restart().Stage != model.NotRestarting || m.RestartTurn > m.restart().Turn) && m.serving() && !m.wantsTurn()
}

// rollRestarts gives turns to the allocs that a changed template or secret is to restart, the worst first, so that
// no more than max_parallel are out of service at once.
func (g *groupReconciler) rollRestarts() {
	budget, held := len(g.allocs), ""
	if update := g.group.Update; update != nil && update.MaxParallel > 0 {
		budget = update.MaxParallel
	}
	for _, m := range filter(g.allocs, (*member).hasTurn) {
		budget--
		if restart := m.restart(); restart.Stage == model.RestartOverdue {
			held = cmp.Or(held, fmt.Sprintf("%s on %s has not come back from its restart: %s", m.Name(), m.nodeName(), restart.Trouble))
			g.reasons.note(m, "it was restarted for a change, and has not come back: "+restart.Trouble)
		} else {
			g.reasons.note(m, "it is restarting for a change, and has yet to be healthy again")
		}
	}
	if asking := filter(g.allocs, (*member).wantsTurn); len(asking) > 0 {
		for _, s := range g.slots {
			if down, fault := g.downWithNewValues(s); down {
				budget, held = budget-1, cmp.Or(held, fault)
				g.wakeAt(g.Now.Add(recheckRestarts))
			}
		}
		if g.giveTurns(asking, budget) == 0 && !slices.ContainsFunc(g.allocs, (*member).restartOverdue) {
			held = ""
		}
	}
	g.restartsHeld = cmp.Or(g.restartsHeld, held)
}

func (m *member) restartOverdue() bool {
	return m.serving() && m.restart().Stage == model.RestartOverdue
}

// giveTurns returns how many allocs are left waiting.
func (g *groupReconciler) giveTurns(asking []*member, budget int) (left int) {
	slices.SortFunc(asking, func(a, b *member) int {
		return cmp.Or(cmp.Compare(b.flaws(), a.flaws()), comparePlacements(a.Placement, b.Placement))
	})
	for _, m := range asking {
		if budget <= 0 || !m.reachable() {
			left++
			g.reasons.note(m, "a change calls for a restart, and it goes on as it is until its turn")
			continue
		}
		budget--
		g.amend(m, func(p *model.Placement) { p.RestartTurn, p.Amended = m.restart().Turn, true })
	}
	return left
}

// downWithNewValues reports whether a slot that owes no restart is out of service and, if that is more than a matter
// of time, what is wrong. It counts like one that is restarting. Otherwise:
//
//  1. The new password is wrong. The first replica restarts, fails for good, and so gives up its turn.
//  2. Its replacement starts with the same password, and never asks for a turn.
//  3. The second replica restarts, and then the third, until none is left.
func (g *groupReconciler) downWithNewValues(s *slot) (down bool, fault string) {
	m := s.keeper
	switch {
	case m == nil && s.head != nil && s.head.Cause().Failure():
		return true, fmt.Sprintf("%s on %s has failed", s.head.Name(), s.head.nodeName())
	case m == nil || m.restart().Stage != model.NotRestarting:
		return false, ""
	case m.Health() == model.Unhealthy && (!m.well() || !g.hasLasted(m)), m.proven() && m.failing():
		return true, fmt.Sprintf("%s on %s is not healthy", m.Name(), m.nodeName())
	case !m.well() && m.Motive == model.MotiveReschedule:
		return true, fmt.Sprintf("%s has failed, and its replacement on %s is not healthy yet", m.Name(), m.nodeName())
	default:
		return !m.well(), ""
	}
}

// hasLasted tells an alloc that has recovered since it missed its deadline from one that is between two crashes.
func (g *groupReconciler) hasLasted(m *member) bool {
	return g.group.Update == nil || g.elapsed(time.Unix(m.runningSince()+1, 0), g.group.Update.Health.MinTime)
}
