package scheduler

import (
	"cmp"
	"fmt"
	"slices"

	"caravan/model"
)

// Readiness is how far a job or a group has come, for whoever waits for it.
type Readiness uint8

// The states, the best first. The zero value is for what nothing is known of.
const (
	Unknown Readiness = iota
	// Ready means that a service is healthy, or that batch work has succeeded.
	Ready
	Underway
	// Failed means that it will not be ready unless a person acts.
	Failed
)

// Result is how the current version of a job or a group stands.
type Result struct {
	Readiness Readiness
	// Reason completes "which ...", unless it is ready. It changes seldom, since each job that waits stores it.
	Reason string
}

func worse(a, b Result) Result {
	if b.Readiness > a.Readiness {
		return b
	}
	return a
}

// Records is what is read of the cluster's state to judge other jobs than the one that is being reconciled.
type Records interface {
	Job(model.JobKey) *model.Job
	Allocs(model.JobKey) []*model.Alloc
	Deployments(model.JobKey) []*model.Deployment
	Ledger(model.JobKey) *model.Ledger
	Node(model.NodeID) *model.NodeState
}

// ResultOf judges a job by its worst group.
func ResultOf(key model.JobKey, records Records) Result {
	job := records.Job(key)
	switch {
	case job == nil:
		return Result{Failed, "does not exist"}
	case job.Launches():
		return Result{Failed, "only launches other jobs, and so is never ready"}
	}
	j := judge{versionSpan{job}, join(records.Allocs(key), records.Node), records.Deployments(key), records.Ledger(key).Waiting}
	result := Result{Readiness: Ready}
	for _, group := range job.Groups {
		result = worse(result, j.group(group))
	}
	switch {
	case job.Stopped && (!job.Type.Finishes() || result.Readiness == Underway):
		return Result{Failed, "is stopped"}
	case !job.Type.Finishes() && !slices.ContainsFunc(job.Groups, func(g *model.Group) bool { return g.Count > 0 }):
		return Result{Failed, "is scaled to zero"}
	default:
		return result
	}
}

// judge has what the results of one job's groups rest on.
type judge struct {
	versionSpan

	members     []*member
	deployments []*model.Deployment
	waiting     []model.Shortfall
}

func (j judge) group(group *model.Group) Result {
	own := filter(j.members, func(m *member) bool { return m.Group == group.Name && m.Listed() && !m.withdrawn })
	switch {
	case group.Count == 0:
		return Result{Readiness: Ready}
	case j.job.Type.Finishes():
		return j.batch(group, own)
	default:
		return j.service(group, own)
	}
}

// batch finds a group ready once each of its slots has finished in the current run.
func (j judge) batch(group *model.Group, own []*member) Result {
	before := j.restored()
	if slices.Contains(before.Failed, group.Name) {
		return Result{Failed, "had failed before it was restored from a snapshot"}
	}
	done, open := len(before.Nodes[group.Name]), false
	done += count(before.Indexes[group.Name], func(index int) bool { return index < group.Count })
	for _, s := range sortIntoSlots(own, j.job.Type) {
		switch head := s.head; {
		case !j.job.Type.PerNode() && s.index >= group.Count:
		case s.has(j.finished):
			done++
		case !j.includes(head) || head.retired():
		case head.Ended() && (j.closes(head) || j.successionOf(head, j.job).never != ""):
			return Result{Failed, fmt.Sprintf("has failed (%s on %s: %s)", head.Name(), head.nodeName(), head.Cause())}
		default:
			// What was interrupted on a node that is gone or takes no more work is never taken up again.
			open = open || head.present() && (!head.Ended() || head.node.Eligible())
		}
	}
	complete := done >= group.Count
	if j.job.Type.PerNode() {
		short := slices.ContainsFunc(j.waiting, func(s model.Shortfall) bool { return s.Group == group.Name })
		complete = before.Everywhere || done > 0 && !open && !short
	}
	if complete {
		return Result{Readiness: Ready}
	}
	return Result{Underway, "has not finished"}
}

// service finds a group ready while its full count, or on each node its one alloc, runs the current version and is well.
func (j judge) service(group *model.Group, own []*member) Result {
	serving := filter(own, func(m *member) bool {
		return m.serving() && (j.job.Type.PerNode() || !isCanary(m.Placement, nil, j.deployments))
	})
	healthy := count(serving, func(m *member) bool { return m.Spec.Digest == j.job.Digest && m.well() })
	if healthy >= group.Count && (!j.job.Type.PerNode() || healthy == len(serving)) {
		return Result{Readiness: Ready}
	}
	if len(j.deployments) > 0 {
		last := slices.MaxFunc(j.deployments, func(a, b *model.Deployment) int { return cmp.Compare(a.Version, b.Version) })
		if last.Status == model.DeploymentFailed && last.Digest == j.job.Digest && last.Version >= j.job.Run {
			return Result{Failed, "has failed its deployment"}
		}
	}
	for _, s := range sortIntoSlots(own, j.job.Type) {
		if head := s.head; head.Ended() && j.successionOf(head, j.job).never != "" {
			return Result{Failed, fmt.Sprintf("has failed, and %s is not replaced", head.Name())}
		}
	}
	return Result{Underway, "is not healthy yet"}
}
