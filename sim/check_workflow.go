package sim

import (
	"slices"

	"caravan/model"
)

// The jobs of a workload wait only for batch jobs, and never change what they wait for or their limit.

// checkOrder judges a process that is about to start against the jobs that it is to come after.
func (w *World) checkOrder(p *Process) {
	for _, named := range p.offer.job.Dependencies() {
		if !slices.ContainsFunc(w.processes[named], func(other *Process) bool { return other.fate == finished }) {
			w.violate(startsInOrder, "%v starts, and nothing of %v has finished", p, named)
		}
	}
}

// checkLimit judges a process that is about to start against the others of its family. The sides of a partition each
// keep to the limit, so only what was placed while all nodes were in reach counts.
func (w *World) checkLimit(p *Process) {
	limit := p.offer.job.MaxRunning()
	if limit == 0 || w.excused() || !w.calmFrom(p.offer.made) {
		return
	}
	others := filter(w.processes[p.Job.Family()], func(other *Process) bool {
		return other.Alloc != p.Alloc && other.fate == running && !other.offer.deleted && w.calmFrom(other.offer.made)
	})
	if len(others) >= limit {
		w.violate(keepsToLimit, "%v starts beside %v, with a limit of %d", p, others, limit)
	}
}

// checkPreStop judges a process that gets its kill signal. An action cannot run while the plugin is away, and a node
// that has lost a job's record knows of none. Nor does an agent that has started since the job was purged.
func (w *World) checkPreStop(p *Process) {
	forgotten := p.offer.deleted && p.Node.instance.began.After(p.Started)
	if p.offer.job.Group(group).Tasks[0].PreStop() != nil && !p.warned && !p.orphaned && !forgotten && p.offer.cause != "" {
		w.violate(actionBeforeSignal, "%v is signalled without it", p)
	}
}

// rightlyWaits reports whether a job says that it waits for another, and that one has indeed not done its work.
func (w *World) rightlyWaits(job *model.Job, state *outcome) bool {
	undone := func(key model.JobKey) bool {
		named := state.jobs[key]
		if named == nil {
			return true
		}
		done := map[int]bool{}
		for _, a := range state.allocs {
			if a.Job == key && a.Cause() == model.CauseFinished && a.Spec.Version >= named.Run && a.Index < named.Group(group).Count {
				done[a.Index] = true
			}
		}
		return len(done) < named.Group(group).Count
	}
	atGate := slices.ContainsFunc(state.waiting[job.Key], func(s model.Shortfall) bool { return s.Gate != "" })
	return atGate && slices.ContainsFunc(job.Dependencies(), undone)
}
