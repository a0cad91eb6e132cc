package scheduler

import (
	"cmp"
	"fmt"
	"slices"

	"caravan/internal/cycle"
	"caravan/model"
)

// CheckCycle refuses a version of a job that would wait for itself, by way of other jobs.
func CheckCycle(job *model.Job, records Records) error {
	if loop := cycleThrough(job, records); loop != "" {
		return model.Invalid.Errorf("%s makes a cycle: %s", model.MetaAfter, loop)
	}
	return nil
}

// cycleThrough describes a cycle that a job is in or waits for, if there is one. A stopped job waits for nothing.
func cycleThrough(job *model.Job, records Records) string {
	loop := cycle.Find([]model.JobKey{job.Key}, func(key model.JobKey) []model.JobKey {
		waiter := job
		if key != job.Key {
			waiter = records.Job(key)
		}
		if waiter == nil || waiter.Stopped {
			return nil
		}
		return waiter.Dependencies()
	})
	return cycle.Describe(loop, func(key model.JobKey) string { return key.ID })
}

// AsDependency is ResultOf for a job that another waits for. Refusing cycles at submit is not enough:
//
//  1. A's steward accepts "A after B" while B's accepts "B after A". Neither knows of the other.
//  2. Each job finds the other underway, and both would wait for ever without a word.
func AsDependency(key model.JobKey, records Records) Result {
	result := ResultOf(key, records)
	if result.Readiness == Underway {
		if loop := cycleThrough(records.Job(key), records); loop != "" {
			return Result{Failed, "is caught in a cycle: " + loop}
		}
	}
	return result
}

// A gate keeps the current version of a group from starting. The zero value is open.
type gate struct {
	kind   model.Gate
	reason string
}

// findGate returns what the group must wait for before its current version starts. A launch that can never go on
// takes no place in a queue.
func (g *groupReconciler) findGate() gate {
	found := g.awaitedDependency()
	if g.Queued && found.kind != model.GateAbandoned {
		return gate{model.GateQueue, fmt.Sprintf("it waits for its turn under the %s of job %q", model.MetaMaxRunning, g.Job.Key.Family().ID)}
	}
	return found
}

// awaitedDependency returns a gate for the dependency that is furthest from being ready.
//
// Dependencies count only until the first alloc of a run is placed. Otherwise a database that failed one check would
// stop its clients' rollout half way, and keep their failed allocs from being replaced.
func (g *groupReconciler) awaitedDependency() gate {
	jobs, groups := g.Job.After(g.group)
	if len(jobs)+len(groups) == 0 || g.hasBegun(g.group) || g.reverting() {
		return gate{}
	}
	worst, found := Ready, gate{}
	consider := func(what string, result Result, ifFailed model.Gate) {
		if result.Readiness > worst {
			worst, found = result.Readiness, gate{model.GateDependency, "it waits for " + what + ", which " + result.Reason}
			if worst == Failed {
				found.kind = ifFailed
			}
		}
	}
	afterFailedGroup := model.GateBroken
	if g.Job.Type.Finishes() {
		afterFailedGroup = model.GateAbandoned
	}
	for _, other := range groups {
		consider(fmt.Sprintf("group %q", other.Name), g.resultOfGroup(other), afterFailedGroup)
	}
	for _, key := range jobs {
		consider(fmt.Sprintf("job %q", key.ID), cmp.Or(g.Dependencies[key], Result{Failed, "does not exist"}), model.GateBroken)
	}
	return found
}

// hasBegun reports whether a group has had an alloc in the current run, or had before a restore.
func (r *reconciler) hasBegun(group *model.Group) bool {
	before := r.span.restored()
	return len(before.Indexes[group.Name])+len(before.Nodes[group.Name]) > 0 || slices.ContainsFunc(r.members, func(m *member) bool {
		return m.Group == group.Name && !m.withdrawn && m.Listed() && r.span.includes(m)
	})
}

// resultOfGroup judges one of the job's own groups. A step of a pipeline has failed too if one before it has.
func (r *reconciler) resultOfGroup(group *model.Group) Result {
	if result, known := r.results[group]; known {
		return result
	}
	if r.results == nil {
		r.results = map[*model.Group]Result{}
	}
	result := judge{r.span, r.members, r.Deployments, r.Ledger.Waiting}.group(group)
	r.results[group] = result // also ends the search in a cycle, which the first release would have stored
	if _, earlier := r.Job.After(group); result.Readiness == Underway && !r.hasBegun(group) {
		if at := slices.IndexFunc(earlier, func(g *model.Group) bool { return r.resultOfGroup(g).Readiness == Failed }); at >= 0 {
			r.results[group] = Result{Failed, fmt.Sprintf("follows group %q, which did not succeed", earlier[at].Name)}
		}
	}
	return r.results[group]
}

// versionBehindGate returns the earlier version that a slot goes on with while the current one may not start. If there
// is none, it returns the current one, and the slot must wait. Batch work that has been superseded is not taken up
// again, and nor is a version that a person has stopped.
func (g *groupReconciler) versionBehindGate(s *slot) *model.Job {
	version := g.Job
	switch {
	case g.Job.Type.Finishes():
	case s.held():
		version = s.head.Spec
	case slices.ContainsFunc(g.allocs, (*member).live):
		version = g.incumbent()
	}
	if slices.ContainsFunc(g.Versions, func(v *model.Job) bool { return v.Stopped && v.Version > version.Version }) {
		return g.Job
	}
	return version
}

// waitAt notes that a slot waits at a gate.
func (g *groupReconciler) waitAt(closed gate, s *slot) {
	g.shortfall.count++
	if g.shortfall.gate == (gate{}) {
		g.shortfall.gate = closed
	}
	if s.keeper != nil {
		g.reasons.note(s.keeper, "it stays on its version, because "+closed.reason)
	} else {
		g.reasons.postpone(g.group.Name, s, nil)
	}
}

// Failures returns the waiting work but for that whose gate opens by itself. Nomad's clients take what an evaluation or
// a plan leaves unplaced for an error, which waiting one's turn is not.
func (p *Plan) Failures() []model.Shortfall {
	return slices.DeleteFunc(slices.Clone(p.Waiting), func(s model.Shortfall) bool { return s.Gate.Routine() })
}
