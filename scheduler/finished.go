package scheduler

import (
	"slices"
	"time"

	"caravan/model"
)

// FinishedWork returns the part of a job that will not run again unless a person acts, or nil if there is none. The
// ledger may be nil.
func FinishedWork(job *model.Job, allocs []*model.Alloc, ledger *model.Ledger, node NodeLookup, now time.Time) *model.FinishedWork {
	if !job.Type.Finishes() || job.Launches() || job.Stopped {
		return nil
	}
	span, members := versionSpan{job}, join(allocs, node)
	before := span.restored()
	work := &model.FinishedWork{
		Indexes: map[string][]int{}, Nodes: map[string][]string{},
		Everywhere: job.Type.PerNode() && Status(job, allocs, ledger, node, now) == JobDead,
	}
	for _, group := range job.Groups {
		indexes, nodes := slices.Clone(before.Indexes[group.Name]), slices.Clone(before.Nodes[group.Name])
		for _, s := range sortIntoSlots(filter(members, func(m *member) bool { return m.Group == group.Name && m.Listed() }), job.Type) {
			failedForGood := s.head.Ended() && span.successionOf(s.head, job).never != ""
			switch {
			case !s.has(span.closes) && !failedForGood:
			case job.Type.PerNode():
				nodes = append(nodes, s.head.nodeName())
			default:
				indexes = append(indexes, s.index)
			}
		}
		if (judge{versionSpan: span, members: members}).group(group).Readiness == Failed {
			work.Failed = append(work.Failed, group.Name)
		}
		slices.Sort(indexes)
		work.Indexes[group.Name], work.Nodes[group.Name] = indexes, nodes
	}
	return work
}

// restored returns the work of this run that was over before the job was restored from a snapshot.
func (r versionSpan) restored() model.FinishedWork {
	if work := r.job.Finished; work != nil && work.Run == r.job.Run {
		return *work
	}
	return model.FinishedWork{}
}

// isOver reports whether nothing is left to be done in a slot.
func (g *groupReconciler) isOver(s *slot) bool {
	work := g.span.restored()
	_, listed := slices.BinarySearch(work.Indexes[g.group.Name], s.index)
	if node := g.nodes[s.node]; node != nil {
		listed = work.Everywhere || slices.Contains(work.Nodes[g.group.Name], node.Name)
	}
	return listed || s.has(g.span.closes)
}
