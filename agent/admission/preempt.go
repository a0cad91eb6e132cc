package admission

import (
	"maps"
	"slices"

	"caravan/model"
	"caravan/scheduler"
)

// An offer that preempts is accepted at once, with room that its victims still hold, and they are told to stop in the
// same write. Both then count against the node, so no other offer can take the room as it comes free. The alloc gets a
// runner only when the drivers have confirmed that the last victim is gone.

// occupants lists the allocs that an offer could displace, or wait for.
func (s *step) occupants(offer *model.Alloc) (all []scheduler.Occupant) {
	for _, l := range s.allocs {
		switch a := wanted(s.records, l.id); {
		case l.phase == removing || l.phase == supervised && l.report.Cause != "":
			all = append(all, scheduler.Occupant{ID: l.id, Grant: l.report.Grant, Ending: true})
		case l.phase == supervised && a != nil && a.Job != offer.Job:
			all = append(all, scheduler.OccupantOf(&model.Alloc{Placement: a.Placement, Spec: a.Spec, Report: l.report}))
		}
	}
	return all
}

// awaitsRoom reports whether an alloc must not start yet, because one whose room it was granted may have a process left.
// Until the drivers have listed their tasks, any of them may.
func (s *step) awaitsRoom(l *localAlloc) bool {
	if l.report == nil || l.report.Preemption == nil || !l.report.Began.IsZero() {
		return false
	}
	return !s.listed || slices.ContainsFunc(l.report.Preemption.Awaited(), func(id model.AllocID) bool { return s.allocs[id] != nil })
}

// makeRoom stops an alloc's victims. It is repeated until they have ended, since a crash may have lost the first order
// while a peer has kept the acceptance.
func (s *step) makeRoom(l *localAlloc) {
	s.preempting[l.id] = true
	for _, id := range l.report.Preemption.Awaited() {
		if victim := s.allocs[id]; victim != nil && victim.phase == supervised && victim.report.Cause == "" {
			s.stop(victim, model.Stop{Cause: model.CausePreempted})
		}
	}
}

// resumePreempting ends each step. It starts the allocs whose room has come free.
func (s *step) resumePreempting() {
	if len(s.preempting) == 0 {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(s.preempting)) {
		switch l := s.allocs[id]; {
		case l == nil || l.phase != waiting || l.report == nil:
			delete(s.preempting, id)
		case s.awaitsRoom(l):
			s.makeRoom(l)
		case !s.poweringOff:
			delete(s.preempting, id)
			s.resume(l)
		}
	}
}

// usageBesides returns what the allocs take up, leaving out one and those that wait for their victims.
func (s *step) usageBesides(l *localAlloc) model.Usage {
	usage := s.usage.Without(l.report.Grant)
	for id := range s.preempting {
		if other := s.allocs[id]; other != nil && other != l && other.report != nil {
			usage = usage.Without(other.report.Grant)
		}
	}
	return usage
}
