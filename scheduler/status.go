package scheduler

import (
	"slices"
	"time"

	"caravan/model"
)

// NodeLookup returns the state of a node, or nil if it is not known.
type NodeLookup func(model.NodeID) *model.NodeState

// JobStatus is how far a job has come.
type JobStatus string

// The job statuses.
const (
	// JobPending means that the job waits for its first alloc.
	JobPending JobStatus = "pending"
	// JobRunning means that the job has an alloc that has not ended, or will get one unaided.
	JobRunning JobStatus = "running"
	// JobDead means that nothing more will happen unless a person acts.
	JobDead JobStatus = "dead"
)

// Status returns a job's status. The ledger may be nil.
func Status(job *model.Job, allocs []*model.Alloc, ledger *model.Ledger, node NodeLookup, now time.Time) JobStatus {
	placed, offered := false, false
	for _, a := range allocs {
		if !a.Listed() {
			offered = true
			continue
		}
		placed = true
		status := a.Status(node(a.Node), now)
		if status == model.AllocPending || status == model.AllocRunning || status == model.AllocUnknown && !job.Stopped {
			return JobRunning
		}
	}
	switch {
	case job.Stopped:
		return JobDead
	case job.Launches() || job.Type == model.System:
		return JobRunning
	}
	queued := func(s model.Shortfall) bool { return s.Count > 0 && s.Gate != model.GateAbandoned }
	unsettled := ledger == nil || ledger.Reconciled != job.Revision || ledger.Pending || slices.ContainsFunc(ledger.Waiting, queued)
	switch {
	case !placed && (unsettled || offered):
		return JobPending
	case unsettled || offered || isOwedAlloc(job, allocs, ledger, node):
		return JobRunning
	default:
		return JobDead
	}
}

// isOwedAlloc reports whether an alloc that has ended or is lost will be replaced. The ledger says so too, but only
// once the steward has seen it end.
func isOwedAlloc(job *model.Job, allocs []*model.Alloc, ledger *model.Ledger, node NodeLookup) bool {
	span := versionSpan{job}
	if !slices.ContainsFunc(allocs, func(a *model.Alloc) bool { return !span.finished(&member{Alloc: *a}) }) {
		return false
	}
	members := join(allocs, node)
	for _, group := range job.Groups {
		if slices.ContainsFunc(ledger.Waiting, func(s model.Shortfall) bool { return s.Group == group.Name && s.Gate == model.GateAbandoned }) {
			continue
		}
		own := filter(members, func(m *member) bool { return m.Group == group.Name && !m.Canary })
		for _, s := range sortIntoSlots(own, job.Type) {
			wanted := job.Type != model.Batch || s.index < group.Count
			if job.Type.PerNode() {
				wanted = s.head.present() && s.head.node.Eligible() && span.includes(s.head)
			}
			if wanted && s.held() && !s.has(span.closes) && span.successionOf(s.head, job).never == "" {
				return true
			}
		}
	}
	return false
}

// GroupSummary counts a group's allocs by status.
type GroupSummary struct {
	Queued, Starting, Running, Complete, Failed, Lost, Unknown int
}

// Summarize counts a job's allocs, by group. It keeps no tallies that could drift. The ledger may be nil.
func Summarize(job *model.Job, allocs []*model.Alloc, ledger *model.Ledger, node NodeLookup, now time.Time) map[string]GroupSummary {
	summaries := make(map[string]GroupSummary, len(job.Groups))
	for _, group := range job.Groups {
		summaries[group.Name] = GroupSummary{}
	}
	if ledger != nil && ledger.Reconciled == job.Revision && !job.Stopped {
		for _, short := range ledger.Waiting {
			summaries[short.Group] = GroupSummary{Queued: short.Count}
		}
	}
	for _, a := range allocs {
		if a.Listed() {
			summary := summaries[a.Group]
			summary.add(a.Status(node(a.Node), now))
			summaries[a.Group] = summary
		}
	}
	return summaries
}

func (s *GroupSummary) add(status model.AllocStatus) {
	switch status {
	case model.AllocPending:
		s.Starting++
	case model.AllocRunning:
		s.Running++
	case model.AllocComplete:
		s.Complete++
	case model.AllocFailed:
		s.Failed++
	case model.AllocLost:
		s.Lost++
	case model.AllocUnknown:
		s.Unknown++
	}
}
