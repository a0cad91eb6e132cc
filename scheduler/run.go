package scheduler

import (
	"slices"

	"caravan/model"
)

// A run is the stretch of a job's versions since it was last changed or started again. Scaling goes on with the
// same run. Work that finished, and attempts that were spent, count only within their run.
type run struct {
	job   *model.Job
	first uint64
}

func currentRun(job *model.Job, versions []*model.Job, allocs []*model.Alloc) run {
	r := run{job: job}
	for _, v := range versions {
		// Two sides of a partition may each have made a version of one number. The run is unbroken if either goes
		// on with it: in doubt, finished work does not run again.
		goesOn := func(w *model.Job) bool { return w.Version == v.Version && !w.Stopped && w.Digest == job.Digest }
		if v.Version < job.Version && !goesOn(v) && !slices.ContainsFunc(versions, goesOn) {
			r.first = max(r.first, v.Version+1)
		}
	}
	for _, a := range allocs {
		if r.hearsFrom(a) {
			r.first = max(r.first, a.Run)
		}
	}
	return r
}

// hearsFrom reports whether an alloc bears witness to when the run began, should the versions no longer show it.
func (r run) hearsFrom(a *model.Alloc) bool {
	return a.Report != nil && !a.Refused() && a.Spec.Digest == r.job.Digest && a.Spec.Version <= r.job.Version
}

func (r run) includes(m *member) bool {
	return m.Spec.Digest == r.job.Digest && m.Spec.Version >= r.first
}

// finished reports whether the alloc did its slot's work to the end.
func (r run) finished(m *member) bool {
	return r.job.Type.Finishes() && m.Cause() == model.CauseFinished && r.includes(m)
}

// closes reports whether the alloc leaves nothing to be done in its slot: it finished, or was cut short for good.
func (r run) closes(m *member) bool {
	cutShort := m.Cause() == model.CauseTimedOut || m.Cause() == model.CauseDrainDeadline
	return r.finished(m) || cutShort && r.job.Type.Finishes() && r.includes(m)
}
