package alloc

import (
	"fmt"
	"slices"

	"caravan/model"
)

// A changed secret reaches all replicas of a service in the same instant. If each restarted at once the service would be
// down, and with a wrong secret it would stay down. So each asks the job's steward for a turn, and keeps that until it
// is healthy again. See [model.RollingRestart].

func owesRestart(t *task) bool { return t.pending.restart && t.isUp() }

// mayRestartForChange reports whether a task that is due a restart may have it now. If not, it asks for a turn.
func (s *state) mayRestartForChange(t *task) bool {
	a := model.Alloc{Placement: s.alloc.Placement, Spec: s.alloc.Spec, Report: &s.report}
	restart := &s.report.Restart
	switch {
	case !a.RestartsRoll():
		return true
	case restart.HasTurn(), restart.Stage == model.RestartAsked && s.turnGiven >= restart.Turn:
		// An alloc that has not come back needs no second turn: this change may be the one that mends it.
		*restart = model.RollingRestart{Turn: restart.Turn, Stage: model.RestartUnderWay, Since: s.now}
		return true
	case s.hasYetToServe():
		return true
	case restart.Stage == model.NotRestarting:
		// The placement has the higher number if a crash has lost the report that asked for it.
		turn := max(restart.Turn, s.alloc.RestartTurn, s.turnGiven) + 1
		*restart = model.RollingRestart{Turn: turn, Stage: model.RestartAsked, Since: s.now}
		s.addEvent(t, EventHookMessage, "A change calls for a restart; waiting for this alloc's turn")
	}
	return false
}

// hasYetToServe reports whether the alloc is new and is not well, so that a restart takes nothing away. The members of
// a new cluster may all need one, with the full list of their peers, before any of them can pass its checks.
func (s *state) hasYetToServe() bool {
	rule, judged := healthRule(s.alloc)
	return judged && s.report.Health.Verdict == model.Undecided && assess(rule.Source, s.tasks, s.report.Services).trouble != ""
}

// judgeRestart gives the alloc's turn back once it is healthy again.
func judgeRestart(s *state, listed []*service) {
	restart, update := &s.report.Restart, s.alloc.GroupSpec().Update
	if s.isWindingDown() || s.halting {
		return
	}
	owed := slices.ContainsFunc(s.tasks, owesRestart)
	// A crash of the agent may lose the report that took a turn, and the one that asked for it too. The task has been
	// restarted all the same, so the alloc must prove itself before the next goes. So must one that crashed while it waited.
	if s.alloc.RestartTurn > restart.Turn || restart.Stage == model.RestartAsked && !owed {
		*restart = model.RollingRestart{Turn: max(restart.Turn, s.alloc.RestartTurn), Stage: model.RestartUnderWay, Since: s.now}
	}
	over := model.RollingRestart{Turn: restart.Turn}
	if update == nil {
		*restart = over
	}
	if !restart.HasTurn() {
		return
	}
	rule := update.Health
	well := assess(rule.Source, s.tasks, s.report.Services)
	if well.trouble == "" && rule.Source == model.HealthByChecks {
		well.trouble = staleCheck(s.tasks, listed)
	}
	if well.trouble == "" && owed {
		return // another of its tasks is waiting out its splay, and restarts in the same turn
	}
	switch verdict(rule, well, restart.Since, &s.timer) {
	case model.Healthy:
		*restart = over
	case model.Unhealthy:
		if restart.Stage == model.RestartUnderWay {
			restart.Stage, restart.Trouble = model.RestartOverdue, well.whyNot(rule)
		}
	case model.Undecided:
	}
}

// staleCheck names a check that has not been probed since the tasks started, if there is one. A group's services stay
// listed through the restart, so a check with a long interval still shows what it found of the old process.
func staleCheck(tasks []*task, listed []*service) (trouble string) {
	for _, entry := range listed {
		for _, m := range entry.monitors {
			startedSince := func(t *task) bool { return !t.isOneShot() && t.state.Started.After(m.probedAt) }
			if m.check.OnUpdate != model.IgnoreCheck && slices.ContainsFunc(tasks, startedSince) {
				return fmt.Sprintf("check %q of service %q has not run since the restart", m.check.Name, entry.instance.Name)
			}
		}
	}
	return ""
}
