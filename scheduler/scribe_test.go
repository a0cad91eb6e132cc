package scheduler_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"caravan/model"
	"caravan/scheduler"
)

// A scribe puts decisions into words. It calls allocs a1, a2 and so on, as they turn up.
type scribe struct {
	ids          []model.AllocID
	waiting      string
	restartsHeld string
	states       map[model.DeploymentID]string
}

func newScribe() *scribe { return &scribe{states: map[model.DeploymentID]string{}} }

func (s *scribe) label(id model.AllocID) string {
	if !slices.Contains(s.ids, id) {
		s.ids = append(s.ids, id)
	}
	return fmt.Sprint("a", slices.Index(s.ids, id)+1)
}

func (s *scribe) alloc(p *model.Placement) string {
	return fmt.Sprintf("%s %s[%d] on %s", s.label(p.ID), p.Group, p.Index, strings.TrimPrefix(string(p.Node), "id-"))
}

// relabel replaces the short IDs in a sentence.
func (s *scribe) relabel(text string) string {
	for _, id := range s.ids {
		text = strings.ReplaceAll(text, model.Short(id), s.label(id))
	}
	return text
}

func (s *scribe) plan(in scheduler.Input, plan scheduler.Plan) []string {
	before := map[model.AllocID]*model.Alloc{}
	for _, a := range in.Allocs {
		before[a.ID] = a
	}
	var lines []string
	for _, a := range in.Allocs {
		if slices.Contains(plan.Withdraw, a.ID) {
			lines = append(lines, "withdraw "+s.alloc(a.Placement))
		}
	}
	for _, p := range plan.Placements {
		lines = append(lines, s.placement(in, before[p.ID], p))
	}
	for _, d := range plan.Deployments {
		state := d.Description
		for _, g := range d.Groups {
			if g.Promoted && d.Active() {
				state += "; " + g.Group + " promoted"
			}
		}
		if state != s.states[d.ID] {
			lines, s.states[d.ID] = append(lines, fmt.Sprintf("version %d: %s", d.Version, state)), state
		}
	}
	if plan.Revert != nil {
		lines = append(lines, fmt.Sprint("revert to version ", plan.Revert.Version))
	}
	if plan.RestartsHeld != s.restartsHeld {
		s.restartsHeld = plan.RestartsHeld
		lines = append(lines, "restarts held: "+cmp.Or(plan.RestartsHeld, "no longer"))
	}
	if plan.Rebalanced {
		lines = append(lines, "the rebalance is over")
	}
	if waiting := describeWaiting(plan.Waiting); waiting != s.waiting {
		s.waiting = waiting
		if waiting != "" {
			lines = append(lines, waiting)
		}
	}
	return lines
}

func (s *scribe) placement(in scheduler.Input, was *model.Alloc, p *model.Placement) string {
	switch {
	case was == nil:
		return s.start(in, p)
	case p.Stop != nil:
		return fmt.Sprintf("stop %s: %s", s.alloc(p), p.Stop.Cause)
	case was.Stop != nil:
		return "keep " + s.alloc(p) + " after all"
	case was.Claim != nil:
		return "offer " + s.alloc(p) + ", as claimed"
	case was.Canary && !p.Canary:
		return "promote " + s.alloc(p)
	case was.Revision != p.Revision || was.Deployment != p.Deployment:
		return "update " + s.alloc(p) + " in place"
	case was.RestartTurn != p.RestartTurn:
		return "let " + s.alloc(p) + " restart"
	case was.Generation != p.Generation:
		return "make head " + s.alloc(p)
	default:
		return "repeat " + s.alloc(p)
	}
}

func (s *scribe) start(in scheduler.Input, p *model.Placement) string {
	version := in.Versions[slices.IndexFunc(in.Versions, func(v *model.Job) bool { return v.Revision == p.Revision })]
	line := s.alloc(p) + " with " + imageOf(&model.Alloc{Placement: p, Spec: version})
	if p.Canary {
		line += ", canary"
	}
	if p.Motive != model.MotiveFirst {
		line += fmt.Sprintf(", %s after %s", p.Motive, s.label(p.Previous))
	}
	if p.From != "" {
		line += ", fetching from " + strings.TrimPrefix(string(p.From), "id-")
	}
	if len(p.Reschedules) > 0 {
		line += fmt.Sprintf(", %d attempts spent", len(p.Reschedules))
	}
	if p.Claim != nil {
		return "claim " + line + ", without " + strings.TrimPrefix(string(p.Claim.Without), "id-")
	}
	return "offer " + line
}

func describeWaiting(waiting []model.Shortfall) string {
	var parts []string
	for _, short := range waiting {
		part := fmt.Sprintf("waiting: %d of %s", short.Count, short.Group)
		if short.Held != "" {
			part += "; " + short.Held
		}
		for _, reasons := range []map[string]int{short.Filtered, short.Exhausted} {
			for _, reason := range slices.Sorted(maps.Keys(reasons)) {
				part += fmt.Sprintf("; %s on %d", reason, reasons[reason])
			}
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " | ")
}

func (s *scribe) forecast(f scheduler.Forecast) []string {
	var lines []string
	for _, change := range f.Groups {
		lines = append(lines, fmt.Sprintf("%+v", change))
	}
	for _, step := range f.Steps {
		line := fmt.Sprintf("%s %s on %s", step.Action, step.Name, step.Node)
		if step.Later {
			line += ", later"
		}
		lines = append(lines, line)
	}
	return append(lines, describeRefusals(f.Unplaced, f.PassedOver)...)
}

func (s *scribe) explanation(e scheduler.Explanation) []string {
	var lines []string
	for _, reason := range e.Allocs {
		lines = append(lines, fmt.Sprintf("%s on %s: %s", s.label(reason.Alloc), reason.Node, s.relabel(reason.Sentence)))
	}
	return append(lines, describeRefusals(e.Unplaced, e.PassedOver)...)
}

func describeRefusals(unplaced []scheduler.Unplaced, passedOver []scheduler.NodeRefusal) []string {
	var lines []string
	for _, work := range unplaced {
		lines = append(lines, fmt.Sprintf("unplaced: %d of %s", work.Count, work.Group))
		for _, node := range work.Nodes {
			lines = append(lines, "  "+node.NodeName+": "+node.Detail)
		}
	}
	for _, node := range passedOver {
		lines = append(lines, "passed over "+node.NodeName+": "+node.Detail)
	}
	return lines
}
