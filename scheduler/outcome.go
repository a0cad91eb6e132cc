package scheduler

import "caravan/model"

// Outcome is how things stand in one index of a group or, for a job that runs on every node, on one node.
type Outcome struct {
	// Alloc is the latest to have held the place.
	Alloc *model.Alloc
	// Final is set if that alloc has ended and no other will follow unless a person acts.
	Final bool
}

// Outcomes returns one for each place that the job still wants filled, and whose work has not finished well. An alloc
// that has been replaced is not among them, so a failure that was retried with success leaves no trace.
func Outcomes(job *model.Job, allocs []*model.Alloc, node NodeLookup) (outcomes []Outcome) {
	span, members := versionSpan{job}, join(allocs, node)
	for _, group := range job.Groups {
		for _, s := range sortIntoSlots(filter(members, func(m *member) bool { return m.Group == group.Name && m.Listed() }), job.Type) {
			head := s.head
			switch {
			case head.retired() || s.has(span.finished):
			case head.Ended() && !span.includes(head): // the job has changed since, and gets a new alloc
			case head.Ended() && job.Type == model.System && (!head.present() || !head.node.Eligible()):
			case head.Ended() && !job.Type.PerNode() && s.index >= group.Count && s.has(func(m *member) bool { return m.Spec.Version < job.Version }):
			default:
				final := head.Ended() && (span.closes(head) || span.successionOf(head, job).never != "")
				outcomes = append(outcomes, Outcome{Alloc: &head.Alloc, Final: final})
			}
		}
	}
	return outcomes
}
