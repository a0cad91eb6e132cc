package scheduler

import "caravan/model"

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

// evict stops the allocs that a drain removes whether or not they have a successor.
func (g *groupPass) evict() {
	for _, m := range g.allocs {
		// An offer that is still open gets refused. To cut it short would pass a batch slot off as done.
		if !m.draining() || !m.serving() || m.Report == nil {
			continue
		}
		drain := m.node.Control.Drain
		switch {
		case g.Job.Type.PerNode() && drain.IgnoreSystem:
		case !drain.ForceAt.IsZero() && !drain.ForceAt.After(g.Now):
			g.stop(m, model.CauseDrainDeadline)
		case g.Job.Type == model.System && g.OnlySystemLeft[m.Node]:
			g.stop(m, model.CauseDrained)
		default:
			g.wakeAt(drain.ForceAt)
			g.story.note(m, drainNote(g.Job.Type))
		}
	}
}

func drainNote(jobType model.JobType) string {
	switch jobType {
	case model.Service:
		return "its node is draining, and it waits for its turn to move"
	case model.System:
		return "its node is draining, and it is stopped when all other work has left"
	default:
		return "its node is draining, and it may finish until the deadline"
	}
}

// migrate moves a service's allocs off nodes that are draining or shutting down.
func (g *groupPass) migrate(slots []*slot) {
	leaving := filter(slots, func(s *slot) bool { return s.keeper != nil && s.keeper.leaving() })
	if g.Job.Type != model.Service || len(leaving) == 0 {
		return
	}
	budget := g.migrateBudget(slots)
	for _, s := range worstFirst(leaving) {
		switch {
		case g.replicated && s.keeper.shuttingDown():
			g.startSuccessor(s, model.MotiveShutdown)
		case budget <= 0 || !s.keeper.draining():
		case g.replicated:
			g.startSuccessor(s, model.MotiveDrain)
			budget--
		case s.keeper.reachable():
			g.stopAll(s, model.CauseDrained)
			budget--
		}
	}
}

// migrateBudget returns how many more of the group's allocs may be on the move, from all nodes together.
func (g *groupPass) migrateBudget(slots []*slot) int {
	return max(g.group.Migrate.MaxParallel, 1) - count(slots, g.moving)
}

func (g *groupPass) moving(s *slot) bool {
	switch {
	case s.leaver != nil:
		return !s.leaver.shuttingDown()
	case s.vacating(model.CauseDrained):
		return true
	case g.replicated:
		return false
	case s.keeper == nil:
		// These moves stop before they start, so whatever else is down counts too, unless it is down for good.
		return s.held() && g.run.successionOf(s.head, g.Job).never == ""
	default:
		return !s.keeper.leaving() && !s.keeper.well()
	}
}

// startSuccessor places a second alloc in a slot, to take over from its keeper.
func (g *groupPass) startSuccessor(s *slot, motive model.Motive) {
	version := g.versionFor(s)
	if next, ok := g.succeed(s, version); ok {
		draft := g.draft(s, version, next)
		if s.head == s.keeper {
			draft.Motive = motive
		}
		g.place(s, version, draft)
	}
}
