package scheduler

import (
	"fmt"
	"time"

	"caravan/model"
)

// takeOver settles what earlier stewards left open. A reachable node has stored this term, so whatever it has not
// acted on by now, it never will. On any other node, an earlier order may have been carried out, and is left alone.
func (r *reconciler) takeOver() {
	for _, m := range r.members {
		if m.Term == r.Authority.Term || !m.reachable() || m.Refused() {
			continue
		}
		switch {
		case m.Report == nil:
			r.withdraw(m)
		case m.Claim != nil:
			// The offer was made and accepted; only the record of making it is missing.
			r.amend(m, func(p *model.Placement) { p.Claim = nil })
		case m.Report.Cause != "" || m.stoppedByPerson():
		case m.Stop != nil:
			r.amend(m, func(p *model.Placement) { p.Stop = nil })
		case m.Amended:
			r.amend(m, func(*model.Placement) {})
		}
	}
}

// isClaim reports whether a member is this steward's own claim, which no node can have acted on.
func (r *reconciler) isClaim(m *member) bool {
	return m.Claim != nil && m.Term == r.Authority.Term && m.Report == nil
}

// clearance says whether a vacant slot may be filled although nodes are unreachable.
type clearance struct {
	claim *model.Claim // set if a majority must store the placement first
	held  string       // if set, why the slot may not be filled now
}

// clear decides what it takes to fill a slot.
func (g *groupReconciler) clear(s *slot, version *model.Job) clearance {
	home := g.homeOf(s, version.Group(g.group.Name))
	switch {
	case g.Authority.CutOff && g.group.Disconnect.StopAfter > 0:
		return clearance{held: "the group says stop_on_client_after, and the nodes on this side are not a majority; " +
			"if the others are off for good, run `agent node forget NAME` for each"}
	case s.node != "":
		return clearance{} // only its own node can have filled the slot, and that has been read
	case home.node != "":
		return clearance{} // only its home can run it, and that lets one alloc at a time have the data
	case home.released:
		return clearance{} // a person has given up whatever may be running elsewhere
	case s.head != nil && s.head.lost():
		if until := g.seenByAnother(s); !until.IsZero() {
			g.wakeAt(until)
			return heldFor(s.head.nodeName(), "another node has reached it since")
		}
		return g.clearStandIn(s.head)
	case g.replicated:
		return clearance{}
	case !s.held() && s.has(mayRunUnseen):
		// The slot was given up by a side that did not know of this copy.
		return g.clearStandIn(filter(s.members, mayRunUnseen)[0])
	case s.held() && !s.head.present():
		// It has ended, but on its node's side of a partition it may be replaced without anyone's leave.
		return g.claimWithout(s.head.Node, "its side may have replaced it")
	case !g.untouched(s) && !g.endedInOtherTerm(s.head):
		return clearance{}
	case g.Authority.Doubtful != nil && g.Authority.Doubtful(g.group.Name, s.index):
		return g.claimWithout(g.Authority.Predecessor, "may have started it as the job's steward")
	default:
		return clearance{}
	}
}

func mayRunUnseen(m *member) bool { return m.live() && m.lost() }

// untouched reports whether nothing is known to have held the slot for the work that is now wanted of it.
func (g *groupReconciler) untouched(s *slot) bool {
	if !s.held() {
		return true
	}
	return g.Job.Type.Finishes() && !g.span.includes(s.head) && s.head.Cause() != model.CauseReplaced
}

// endedInOtherTerm reports whether another steward may have seen an alloc end, and so have replaced it.
func (g *groupReconciler) endedInOtherTerm(m *member) bool {
	return m.Ended() && m.Report.EndedIn != g.Authority.Term
}

// reunion is how long it may take, once one node has reached a peer again, until all have. A replicated group waits
// less, since the peer may as well have died, and a copy too many does it little harm.
const (
	reunion           = 10 * time.Second
	replicatedReunion = 2 * time.Second
)

// seenByAnother returns until when a lost alloc gets no second stand-in, or zero. Links come back one by one. If its
// stand-in has just been stopped as a duplicate, some steward has reached its node, and so will this.
func (g *groupReconciler) seenByAnother(s *slot) time.Time {
	lost, patience := s.head, reunion
	if lost.node == nil || lost.node.Control.Forgotten {
		return time.Time{}
	}
	if g.replicated {
		patience = replicatedReunion
	}
	for _, m := range s.members {
		if m.gaveWayWithin(patience, g.Now) && m.Report.Updated.After(lost.node.Silent) {
			return m.Report.Updated.Add(patience)
		}
	}
	return time.Time{}
}

func (m *member) gaveWayWithin(span time.Duration, now time.Time) bool {
	return m.Report != nil && m.Report.Cause == model.CauseDuplicate && now.Sub(m.Report.Updated).Abs() < span
}

func (g *groupReconciler) clearStandIn(lost *member) clearance {
	if lost.node != nil && lost.node.Control.Forgotten {
		return clearance{}
	}
	rule := g.group.Disconnect
	grace, reason := time.Duration(0), ""
	if !g.replicated && lost.node != nil {
		grace, reason = standInAfter, fmt.Sprintf("has %s to come back", standInAfter)
	}
	if stopped := rule.StopAfter + noticingCutOff + timeToStop(g.group); rule.StopAfter > 0 && stopped > grace {
		grace, reason = stopped, fmt.Sprintf("has %s in all to stop it, by its stop_on_client_after", stopped)
	}
	if !g.replicated && (lost.Data() == model.SharedData || lost.Data().HasHome() && g.data.kind == model.SharedData) {
		if held := g.clearSharedStandIn(lost); held != "" {
			return heldFor(lost.nodeName(), held)
		}
	}
	if !rule.Replace {
		if rule.LostAfter == 0 {
			return heldFor(lost.nodeName(), "the group says replace = false")
		}
		if rule.LostAfter > grace {
			grace, reason = rule.LostAfter, fmt.Sprintf("its lost_after of %s has not passed", rule.LostAfter)
		}
	}
	if grace > 0 && (lost.node == nil || g.Now.Before(lost.node.Silent.Add(grace))) {
		if lost.node != nil {
			g.wakeAt(lost.node.Silent.Add(grace))
		}
		return heldFor(lost.nodeName(), reason)
	}
	if g.replicated {
		return clearance{}
	}
	return g.claimWithout(lost.Node, "may still be running it")
}

// standInAfter is how long a node must have been silent before work that is not replicated is started elsewhere. Its
// author has not allowed two copies, and most silences are a switch that restarts, not a machine that has died.
const standInAfter = 15 * time.Second

// noticingCutOff is how long a node may take to find that it has lost its majority.
const noticingCutOff = 3 * time.Second

// timeToStop returns how long a group's tasks may take to end, were they stopped one after another.
func timeToStop(group *model.Group) time.Duration {
	total := group.ShutdownDelay
	for _, task := range group.Tasks {
		total += task.ShutdownDelay + task.KillTimeout
	}
	return total
}

// claimWithout asks for a majority that leaves out one node, of which something is feared.
func (g *groupReconciler) claimWithout(id model.NodeID, fear string) clearance {
	node, name := g.nodes[id], model.Short(id)
	if node != nil {
		name = node.Name
	}
	switch {
	case g.Authority.Waived || node != nil && node.Control.Forgotten:
		return clearance{}
	case g.Authority.Majority != nil && g.Authority.Majority(id):
		return clearance{claim: &model.Claim{Without: id}}
	default:
		return heldFor(name, fear+", and the nodes on this side are not a majority")
	}
}

func heldFor(node, reason string) clearance {
	return clearance{held: fmt.Sprintf(
		"node %s cannot be reached and %s; if it is off for good, run `agent node forget %s`", node, reason, node)}
}

// pursueClaim carries on with the slot's claim if that is still the placement that is wanted, and reports whether
// it is. A rival that has turned up meanwhile is the slot's head now, and so spoils the claim.
func (g *groupReconciler) pursueClaim(s *slot, wanted *model.Placement) bool {
	m := g.claims[s.slotKey]
	if m == nil {
		return false
	}
	delete(g.claims, s.slotKey)
	same := m.Previous == wanted.Previous && m.Generation == wanted.Generation && m.Revision == wanted.Revision &&
		wanted.Claim != nil && *wanted.Claim == *m.Claim
	switch {
	case !same || m.node == nil || unavailable(m.node) != nil || s.has((*member).stopping):
		g.withdraw(m) // the next round starts afresh, with the claim's room free
	case m.stored != nil && g.Authority.Confirmed != nil && g.Authority.Confirmed(m.ID):
		g.amend(m, func(p *model.Placement) { p.Claim = nil })
	default:
		g.await(s, "its replacement starts once a majority of the nodes has stored the claim to it")
	}
	return true
}
