package alloc

import (
	"fmt"
	"time"

	"caravan/internal/times"
	"caravan/model"
)

// wellness says since when an alloc has been well without a break, or else what is wrong with it.
type wellness struct {
	since   time.Time
	trouble string
}

// assess finds how well an alloc is. Hooks that run once count only while they keep failing.
func assess(source model.HealthSource, tasks []*task, services []model.ServiceInstance) wellness {
	var well wellness
	for _, t := range tasks {
		switch {
		case t.isOneShot() && t.stage == backingOff:
			return wellness{trouble: fmt.Sprintf("task %q keeps failing", t.id.Name)}
		case t.isOneShot():
		case !t.isUp():
			return wellness{trouble: fmt.Sprintf("task %q is not running", t.id.Name)}
		default:
			well.since = times.Latest(well.since, t.state.Started)
		}
	}
	if source != model.HealthByChecks {
		return well
	}
	for _, service := range services {
		for _, c := range service.Checks {
			switch {
			case c.OnUpdate == model.IgnoreCheck:
			case c.Status == model.CheckPassing, c.Status == model.CheckWarning && c.OnUpdate == model.IgnoreWarnings:
				well.since = times.Latest(well.since, c.Since)
			default:
				return wellness{trouble: fmt.Sprintf("check %q of service %q is not passing", c.Name, service.Name)}
			}
		}
	}
	return well
}

// verdict judges an alloc that has been watched since began.
func verdict(rule model.HealthRule, well wellness, began time.Time, clock *timer) model.Verdict {
	switch {
	case well.trouble == "" && clock.due(well.since.Add(rule.MinTime)):
		return model.Healthy
	case rule.Deadline > 0 && clock.due(began.Add(rule.Deadline)):
		return model.Unhealthy
	default:
		return model.Undecided
	}
}

// healthRule returns the rule that the node judges an alloc by, if it is to judge it.
func healthRule(a *model.Alloc) (rule model.HealthRule, judged bool) {
	group := a.GroupSpec()
	if a.Deployment != "" && group.Update != nil {
		return group.Update.Health, group.Update.Health.Source != model.HealthByOperator
	}
	return group.Migrate.Health, a.Spec.Type == model.Service
}

// judgeHealth reaches a verdict, once for each deployment that the alloc is part of.
func judgeHealth(s *state) {
	rule, judged := healthRule(s.alloc)
	if !judged || s.report.Health.Verdict != model.Undecided && s.report.Health.Deployment == s.alloc.Deployment {
		return
	}
	reached := model.Unhealthy
	switch {
	case s.report.Cause.Failure():
	case s.isWindingDown() || s.halting || s.report.Waiting != "":
		return
	default:
		well := assess(rule.Source, s.tasks, s.report.Services)
		clock := s.timer // a copy, so that a verdict leaves no alarm behind
		reached = verdict(rule, well, s.judgedSince, &clock)
		if reached == model.Undecided {
			s.timer = clock
			return
		}
		if reached == model.Unhealthy {
			explainUnhealthy(s, rule, well)
		}
	}
	s.report.Health = model.Health{Verdict: reached, Deployment: s.alloc.Deployment, Time: s.now}
}

// whyNot says why an alloc is not healthy at its deadline.
func (w wellness) whyNot(rule model.HealthRule) string {
	if w.trouble == "" {
		return fmt.Sprintf("it has not been well for the min_healthy_time of %v", rule.MinTime)
	}
	return w.trouble
}

func explainUnhealthy(s *state, rule model.HealthRule, well wellness) {
	why := well.whyNot(rule)
	for _, t := range s.tasks {
		if t.stage != dead && t.spec.Hook != model.Poststop {
			s.addEvent(t, EventUnhealthy, "The alloc is not healthy by its deadline of %v: %s", rule.Deadline, why)
		}
	}
}
