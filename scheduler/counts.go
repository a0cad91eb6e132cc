package scheduler

import (
	"fmt"
	"slices"

	"caravan/model"
)

// CountRule is what a submit says about counts. The zero value keeps a scaled count unless the file's was edited.
type CountRule struct {
	PreserveAll bool
	Preserve    []string // the groups whose live counts stay
	Reset       bool     // every group gets the file's count
}

// ResolveCounts returns next with the counts that it should run with. Current is nil for a new job.
func ResolveCounts(current, next *model.Job, rule CountRule) (*model.Job, []model.CountChoice, error) {
	if rule.Reset && (rule.PreserveAll || len(rule.Preserve) > 0) {
		return nil, nil, model.Invalid.Errorf("-reset-counts and -preserve-counts contradict each other: give only one")
	}
	for _, name := range rule.Preserve {
		if next.Group(name) == nil {
			return nil, nil, model.Invalid.Errorf("-preserve-counts names group %q, which job %q does not have", name, next.Key.ID)
		}
	}
	var choices []model.CountChoice
	for _, group := range next.Groups {
		var live *model.Group
		if current != nil {
			live = current.Group(group.Name)
		}
		choice := chooseCount(live, group, rule)
		choice.Routine = choice.Count == group.Count && (live == nil || live.Count == group.Count)
		choices = append(choices, choice)
		if choice.Count != group.Count {
			next = withCount(next, group.Name, choice.Count)
		}
	}
	if current != nil && current.Finished != nil && next.Finished == nil {
		// A new count does not start a new run, so what was done before a restore stays done.
		next = new(*next)
		next.Finished = current.Finished
	}
	return next, choices, next.CheckTotalCount()
}

func chooseCount(live, next *model.Group, rule CountRule) model.CountChoice {
	keep, reason := keepsCount(live, next, rule)
	choice := model.CountChoice{Group: next.Name, Count: next.Count}
	if !keep {
		choice.Reason = fmt.Sprintf("Group %q uses the file's count of %d, because %s.", next.Name, next.Count, reason)
		return choice
	}
	choice.Count = live.Count
	if next.Scaling != nil {
		choice.Count = min(max(live.Count, next.Scaling.Min), next.Scaling.Max)
	}
	if choice.Count != live.Count {
		reason += fmt.Sprintf(", but its scaling range of %d to %d makes that %d", next.Scaling.Min, next.Scaling.Max, choice.Count)
	}
	choice.Reason = fmt.Sprintf("Group %q keeps its live count of %d, because %s.", next.Name, live.Count, reason)
	return choice
}

func keepsCount(live, next *model.Group, rule CountRule) (keep bool, reason string) {
	switch {
	case live == nil:
		return false, "it is new"
	case rule.Reset:
		return false, "-reset-counts was given"
	case rule.PreserveAll || slices.Contains(rule.Preserve, next.Name):
		return true, "-preserve-counts was given"
	case next.Scaling == nil:
		return false, "it has no scaling block"
	case next.SubmittedCount == nil:
		return true, "it has a scaling block and the file gives no count"
	case live.SubmittedCount != nil && *live.SubmittedCount == *next.SubmittedCount:
		return true, "it has a scaling block and the file's count has not changed"
	default:
		return false, "that was edited"
	}
}

// withCount returns a copy of a job in which one group has another count.
func withCount(job *model.Job, name string, count int) *model.Job {
	scaled := *job
	scaled.Groups = slices.Clone(job.Groups)
	for i, group := range scaled.Groups {
		if group.Name == name {
			changed := *group
			changed.Count = count
			scaled.Groups[i] = &changed
		}
	}
	return &scaled
}

// Scale returns the job with one group's count changed; override lets that leave the scaling block's range. The
// caller makes the result a new version.
func Scale(job *model.Job, group string, count int, override bool) (*model.Job, error) {
	spec := job.Group(group)
	switch {
	case spec == nil:
		return nil, model.Invalid.Errorf("job %q has no group %q", job.Key.ID, group)
	case count < 0 || count > model.MaxCount:
		return nil, model.Invalid.Errorf("count %d is not between 0 and %d", count, model.MaxCount)
	case job.Type.PerNode() && count > 1:
		return nil, model.Invalid.Errorf("a %s job runs once on each node: its count can be only 0 or 1", job.Type)
	case spec.Scaling == nil || override:
	case count < spec.Scaling.Min:
		return nil, model.Invalid.Errorf("count %d is less than group %q's scaling min of %d", count, group, spec.Scaling.Min)
	case count > spec.Scaling.Max:
		return nil, model.Invalid.Errorf("count %d is greater than group %q's scaling max of %d", count, group, spec.Scaling.Max)
	}
	scaled := withCount(job, group, count)
	if err := scaled.CheckTotalCount(); err != nil && count > spec.Count {
		return nil, err
	}
	return scaled, nil
}

// CheckUpdate says why next may not follow current, or returns nil. Current is nil for a new job.
func CheckUpdate(current, next *model.Job) error {
	if current != nil && kindOf(current) != kindOf(next) {
		return model.Invalid.Errorf("job %q is a %s job and cannot become a %s job: purge it first, or use another ID",
			current.Key.ID, kindOf(current), kindOf(next))
	}
	return nil
}

// kindOf names what no update may change about a job.
func kindOf(job *model.Job) string {
	kind := string(job.Type)
	if job.Periodic != nil {
		kind = "periodic " + kind
	}
	if job.Parameterized != nil {
		kind = "parameterized " + kind
	}
	return kind
}
