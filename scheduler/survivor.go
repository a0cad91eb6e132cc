package scheduler

import (
	"cmp"
	"slices"
	"time"

	"caravan/internal/times"
	"caravan/model"
)

// electAll sorts members into slots, and gives each slot at most one keeper.
func (g *groupReconciler) electAll(members []*member) []*slot {
	slots := sortIntoSlots(members, g.Job.Type)
	for _, s := range slots {
		g.elect(s)
	}
	return slots
}

func (g *groupReconciler) elect(s *slot) {
	if g.hasHomes() {
		g.dismissMisplaced(s)
		defer g.heedMoveOrder(s)
	}
	switch {
	case s.has(g.span.finished):
		g.stopAll(s, model.CauseDuplicate)
	case count(s.members, (*member).serving) == 1 && s.head.serving():
		// The others are over, or on their way out.
		s.keeper, s.head.yielding = s.head, false
	case len(s.members) > 1:
		g.chooseAmong(s, filter(s.members, (*member).serving))
		g.makeHead(s)
	}
}

// chooseAmong settles a slot that may have several copies: after a partition, after a promotion, or in a move.
func (g *groupReconciler) chooseAmong(s *slot, copies []*member) {
	for _, m := range copies {
		m.yielding = slices.ContainsFunc(copies, func(next *member) bool {
			return next.Motive == model.MotiveRebalance && next.Previous == m.ID || next.fetching() && next.From == m.Node
		})
	}
	stayer := g.survivor(filter(copies, func(m *member) bool { return !m.leaving() }))
	leaver := g.survivor(filter(copies, (*member).leaving))
	switch {
	case stayer == nil || leaver == nil:
		s.keeper = cmp.Or(stayer, leaver)
	case stayer.fetching():
		s.keeper, s.leaver = stayer, leaver
		g.reasons.note(leaver, "it goes on while its data is copied to "+stayer.nodeName())
	case leaver.yielding && stayer.Health() == model.Unhealthy:
		g.stop(stayer, model.CauseDuplicate)
		s.keeper, leaver.yielding, g.rebalancing = leaver, false, false
	case stayer.reachable() && g.relieves(stayer, leaver):
		g.stop(leaver, g.causeOfLeaving(leaver))
		s.keeper = stayer
	default:
		s.keeper, s.leaver = stayer, leaver
		g.reasons.note(leaver, "it goes on until its replacement on "+stayer.nodeName()+" is healthy")
	}
}

// survivor returns the best of some copies, if any, and stops the rest. While the best is only presumed to be
// running, the rest go on too.
func (g *groupReconciler) survivor(copies []*member) *member {
	if len(copies) == 0 {
		return nil
	}
	best := slices.MinFunc(copies, g.compareCopies)
	presumed := !best.reachable() || len(copies) > 1 && g.beingAdopted(best)
	for _, m := range copies {
		switch {
		case m == best || presumed:
		case m.outdated && !best.outdated:
			g.stop(m, model.CauseReplaced)
		default:
			g.stop(m, model.CauseDuplicate)
		}
	}
	return best
}

// adoption is how long an agent that has started may take to find out what has become of its tasks.
const adoption = 2 * time.Second

// beingAdopted reports whether the last word on an alloc is from before its agent started, and that agent has only just
// started or been reached. One that has lost its state learns of the alloc, and can correct that word, only from a peer.
func (g *groupReconciler) beingAdopted(m *member) bool {
	return m.Report != nil && m.Report.Updated.Before(m.node.Started) && !g.elapsed(times.Latest(m.node.Started, m.node.Since), adoption)
}

// compareCopies puts the copy to keep first.
func (g *groupReconciler) compareCopies(a, b *member) int {
	if order := cmp.Compare(a.flaws(), b.flaws()); order != 0 {
		return order
	}
	// Of two copies of batch work, the one that began first has the less left to do.
	if g.Job.Type.Finishes() && g.group.Disconnect.Survivor == model.BestScore && a.running() && !a.Report.Began.Equal(b.Report.Began) {
		return a.Report.Began.Compare(b.Report.Began)
	}
	original := cmp.Or(cmp.Compare(a.Generation, b.Generation), cmp.Compare(a.ID, b.ID))
	switch g.group.Disconnect.Survivor {
	case model.KeepOriginal:
		return original
	case model.KeepReplacement:
		return -original
	case model.LongestRunning:
		return cmp.Or(cmp.Compare(a.runningSince(), b.runningSince()), original)
	default:
		return cmp.Or(
			cmp.Compare(g.crowdOn(a.Node), g.crowdOn(b.Node)),
			cmp.Compare(a.node.Health.Pressure, b.node.Health.Pressure),
			original,
		)
	}
}

// runningSince returns when the last of the alloc's tasks was started, in Unix seconds.
func (m *member) runningSince() int64 {
	var since int64
	if m.Report != nil {
		for _, task := range m.Report.Tasks {
			since = max(since, task.Started.Unix(), task.LastRestart.Unix())
		}
	}
	return since
}

// crowdOn returns how many of the group's allocs are to stay on a node.
func (g *groupReconciler) crowdOn(node model.NodeID) int {
	if g.placer == nil {
		g.placerFor(g.Job)
	}
	return g.placer.on(node).replicas
}

// relieves reports whether an alloc that is leaving is no longer needed beside its successor.
func (g *groupReconciler) relieves(successor, leaver *member) bool {
	switch {
	case !g.replicated || !leaver.running():
		return true
	case leaver.shuttingDown():
		return successor.running()
	default:
		return successor.well()
	}
}

func (g *groupReconciler) causeOfLeaving(m *member) model.Cause {
	switch {
	case g.Job.Type != model.Service:
		return model.CauseDuplicate
	case m.shuttingDown():
		return model.CauseInterrupted
	case m.draining():
		return model.CauseDrained
	default:
		return model.CauseReplaced
	}
}

// makeHead makes a keeper its slot's head if it has outlived a later alloc, so that its own fate decides what comes
// next. A keeper that is leaving does not become the head: the fate of its last successor paces the next try.
func (g *groupReconciler) makeHead(s *slot) {
	s.head = slices.MaxFunc(s.members, compareSeniority)
	keeper := s.keeper
	if keeper == nil || s.head.live() || keeper.leaving() || !keeper.reachable() {
		return
	}
	if s.head.Motive == model.MotiveRebalance {
		g.rebalancing = false
	}
	g.amend(keeper, func(p *model.Placement) { p.Generation = s.nextGeneration() })
	s.head = keeper
}
