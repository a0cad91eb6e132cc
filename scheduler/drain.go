package scheduler

import (
	"slices"
	"time"

	"caravan/model"
)

// DrainStage is how far a node's drain has come.
type DrainStage uint8

// The stages of a drain.
const (
	// DrainMoving means that service or batch allocs are left.
	DrainMoving DrainStage = iota
	// DrainSystemLeft means that only allocs of system and sysbatch jobs are left, and it is their turn.
	DrainSystemLeft
	// DrainComplete means that nothing is left that the drain should remove.
	DrainComplete
)

// DrainProgress says how far a drain has come, given the allocs of all jobs on its node.
func DrainProgress(drain *model.Drain, allocs []*model.Alloc) DrainStage {
	stage := DrainComplete
	for _, a := range allocs {
		switch {
		case a.Report == nil || !a.Report.Live(): // a draining node accepts no offer
		case !a.Spec.Type.PerNode():
			return DrainMoving
		case !drain.IgnoreSystem:
			stage = DrainSystemLeft
		}
	}
	return stage
}

// DataIsLeaving reports whether a drain must wait for some of its node's data to reach its new home. The allocs are
// those of the jobs that use the data.
//
// It is not enough that the node's own allocs have ended. People turn a machine off as soon as its drain is done.
func DataIsLeaving(node *model.NodeState, job func(model.JobKey) (*model.Job, []*model.Alloc), now time.Time) bool {
	for _, c := range node.Copies {
		if c.Kind != model.MovableData || c.State != model.CopyActive && c.State != model.CopyGivenUp {
			continue
		}
		for _, user := range c.Users {
			current, allocs := job(user.Job)
			if current == nil || current.Stopped || current.Group(user.Group) == nil || !writesTo(current.Group(user.Group), user.Index, c) {
				continue
			}
			members := filter(join(allocs, func(model.NodeID) *model.NodeState { return node }), func(m *member) bool {
				return m.Slot() == user && !m.Refused()
			})
			if slices.ContainsFunc(members, func(m *member) bool { return m.live() && m.fetching() && m.From == node.ID }) {
				return true
			}
			// The work is between two allocs, and its next one will fetch the data.
			for _, s := range sortIntoSlots(members, current.Type) {
				owed := s.held() && versionSpan{current}.successionOf(s.head, current).never == ""
				here := s.head.Node == node.ID || s.head.From == node.ID && s.head.fetching()
				if owed && here && s.head.Data() != model.NoData && c.State == model.CopyActive && !pastDeadline(node.Control.Drain, now) {
					return true
				}
			}
		}
	}
	return false
}

// evict stops the allocs that a drain removes whether or not they have a successor.
func (g *groupReconciler) evict() {
	for _, m := range g.allocs {
		// An offer that is still open gets refused. To cut it short would pass a batch slot off as done.
		if !m.draining() || !m.serving() || m.Report == nil {
			continue
		}
		drain := m.node.Control.Drain
		switch {
		case g.Job.Type.PerNode() && drain.IgnoreSystem:
		case pastDeadline(drain, g.Now):
			g.stop(m, model.CauseDrainDeadline)
		case g.Job.Type == model.System && g.OnlySystemLeft[m.Node]:
			g.stop(m, model.CauseDrained)
		default:
			g.wakeAt(drain.ForceAt)
			if g.reasons != nil { // finding the kind of data takes a walk over the group's tasks
				g.reasons.note(m, drainNote(g.Job.Type, m.Data()))
			}
		}
	}
}

func pastDeadline(drain *model.Drain, now time.Time) bool {
	return !drain.ForceAt.IsZero() && !drain.ForceAt.After(now)
}

func drainNote(jobType model.JobType, data model.DataKind) string {
	switch jobType {
	case model.Service:
		if data == model.FixedData {
			return "its node is draining and its data is fixed there, so it runs until the deadline and then waits for the node"
		}
		return "its node is draining, and it waits for its turn to move"
	case model.System:
		return "its node is draining, and it is stopped when all other work has left"
	default:
		return "its node is draining, and it may finish until the deadline"
	}
}

// migrate moves a service's allocs off nodes that are draining or shutting down.
func (g *groupReconciler) migrate(slots []*slot) {
	leaving := filter(slots, func(s *slot) bool { return s.keeper != nil && s.keeper.leaving() })
	if g.Job.Type != model.Service || len(leaving) == 0 {
		return
	}
	budget := g.migrateBudget(slots)
	if budget <= 0 && !slices.ContainsFunc(leaving, func(s *slot) bool { return s.keeper.shuttingDown() }) {
		return
	}
	for _, s := range worstFirst(leaving) {
		switch {
		case g.replicated && s.keeper.shuttingDown():
			g.startSuccessor(s, model.MotiveShutdown)
		case budget <= 0:
		case g.hasHomes() && g.homeOf(s, s.keeper.GroupSpec()).node != "":
			version := g.versionFor(s)
			if g.moveData(s, version, g.draft(s, version, succession{attempts: s.keeper.Reschedules})) {
				budget--
			}
		case !s.keeper.draining():
		case g.replicated:
			g.startSuccessor(s, model.MotiveDrain)
			budget--
		case s.keeper.reachable():
			if to := g.successorsNode(s, g.versionFor(s)); to == nil || g.isPrepared(s, g.versionFor(s), to.node) {
				g.stopAll(s, model.CauseDrained)
			}
			budget--
		}
	}
}

// migrateBudget returns how many more of the group's allocs may be on the move, from all nodes together.
func (g *groupReconciler) migrateBudget(slots []*slot) int {
	return max(g.group.Migrate.MaxParallel, 1) - count(slots, g.moving)
}

func (g *groupReconciler) moving(s *slot) bool {
	switch {
	case s.leaver != nil:
		return !s.leaver.shuttingDown()
	case s.vacating(model.CauseDrained):
		return true
	case g.replicated:
		return false
	case s.keeper == nil:
		// These moves stop before they start, so whatever else is down counts too, unless it is down for good.
		return s.held() && g.span.successionOf(s.head, g.Job).never == ""
	default:
		return !s.keeper.leaving() && !s.keeper.well()
	}
}

// startSuccessor places a second alloc in a slot, to take over from its keeper.
func (g *groupReconciler) startSuccessor(s *slot, motive model.Motive) {
	version := g.versionFor(s)
	if next, ok := g.succeed(s, version); ok {
		draft := g.draft(s, version, next)
		if s.head == s.keeper {
			draft.Motive = motive
		}
		g.place(s, version, draft)
	}
}
