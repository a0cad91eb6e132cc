package scheduler

import "caravan/model"

// RunAfter returns the Run of a version that follows the current one.
func RunAfter(current, next *model.Job) uint64 {
	if current.Stopped || current.Digest != next.Digest {
		return next.Version
	}
	return current.Run
}

// A versionSpan is the stretch of a job's versions since it was last changed or started again. Work that finished, and
// attempts that were spent, count only within their span.
type versionSpan struct{ job *model.Job }

// includes goes by version numbers, which the two sides of a partition may both have used. In doubt, finished work
// does not run again.
func (r versionSpan) includes(m *member) bool {
	return m.Spec.Digest == r.job.Digest && m.Spec.Version >= r.job.Run
}

// finished reports whether the alloc did its slot's work to the end.
func (r versionSpan) finished(m *member) bool {
	return r.job.Type.Finishes() && m.Cause() == model.CauseFinished && r.includes(m)
}

// closes reports whether the alloc leaves nothing to be done in its slot: it finished, or was cut short for good.
func (r versionSpan) closes(m *member) bool {
	cutShort := m.Cause() == model.CauseTimedOut || m.Cause() == model.CauseDrainDeadline
	return r.finished(m) || cutShort && r.job.Type.Finishes() && r.includes(m)
}
