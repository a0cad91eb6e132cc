package scheduler

import (
	"cmp"
	"slices"
	"time"

	"caravan/internal/times"
	"caravan/model"
)

// Work on shared storage is replaced from afar only once its own node must have stopped it.
//
// Node A runs a database on NFS, and is cut off from B and C but not from the file server. Were B to start a second
// copy at once, both would write to the same files. So A stops its copy once it has had no majority for
// stopSharedAfter, and B and C wait that long, and for the tasks to end, while they have the majority themselves.
const stopSharedAfter = 30 * time.Second

// smallestRoster is the fewest nodes that can do this. Of two, neither has a majority when the other is off.
const smallestRoster = 3

// NeedsMajority reports whether an alloc may run only on a node that reaches over half of a roster of some size.
func NeedsMajority(a *model.Alloc, data model.DataKind, roster int) bool {
	return HasOneWriter(a.Spec.Type, a.GroupSpec(), data) && roster >= smallestRoster && a.GroupSpec().Disconnect.Replace
}

// HasOneWriter reports whether a group's allocs must take turns at shared storage. Whatever the roster's size, each
// then needs over half of it to begin: two sides of a partition that both saw the last one end would both start the next.
func HasOneWriter(jobType model.JobType, group *model.Group, data model.DataKind) bool {
	return data == model.SharedData && !jobType.PerNode() && !group.Replicated(jobType, data)
}

// awaitsMajority reports whether a slot's next alloc could not take up its shared storage now. Its keeper then goes on.
func (g *groupReconciler) awaitsMajority(s *slot, version *model.Job) bool {
	if !HasOneWriter(version.Type, version.Group(g.group.Name), g.data.kind) {
		return false
	}
	roster := filter(g.Nodes, func(node *model.NodeState) bool { return node.Member != nil })
	missing := filter(roster, func(node *model.NodeState) bool { return node.Liveness != model.Reachable })
	if len(missing) == 0 || 2*len(missing) < len(roster) {
		return false
	}
	held := heldFor(missing[0].Name, "work on shared data starts only with over half of the nodes").held
	g.shortfall.count++
	g.shortfall.held, g.pending = cmp.Or(g.shortfall.held, held), true
	g.reasons.note(s.keeper, "it goes on, since "+held)
	return true
}

// StopsWithin returns how long after its node is cut off from the majority no task of such an alloc is left.
func StopsWithin(group *model.Group) time.Duration {
	return stopSharedAfter + noticingCutOff + timeToStop(group)
}

// CutOff says since when a node has been without each kind of majority. A zero time means that it has it.
type CutOff struct {
	// Majority may be half of the roster, with its oldest member. OverHalf may not.
	Majority, OverHalf time.Time
	Roster             int
}

// StopAt returns when a node must stop an alloc if it stays cut off, or the zero time for never.
func (c CutOff) StopAt(a *model.Alloc) (at time.Time) {
	if after := a.GroupSpec().Disconnect.StopAfter; after > 0 && !c.Majority.IsZero() {
		at = c.Majority.Add(after)
	}
	if !c.OverHalf.IsZero() && a.Report.Data != nil && NeedsMajority(a, a.Report.Data.Kind, c.Roster) {
		at = times.Earliest(at, c.OverHalf.Add(stopSharedAfter))
	}
	return at
}

// MustHaveStopped returns from when a node that cannot be reached must have stopped its work on shared storage,
// if that takes it so long. If nobody can tell, it says why.
func MustHaveStopped(silent *model.NodeState, nodes []*model.NodeState, takes time.Duration) (at time.Time, doubt string) {
	if silent.AgentDown || silent.Phase == model.Restarting {
		return at, "its tasks may be running without an agent to stop them"
	}
	var reachableSince []time.Time
	roster, knownToIt := 0, 1
	for _, node := range nodes {
		if node.Member == nil {
			continue
		}
		roster++
		if node.ID != silent.ID && int64(node.Member.CreateIndex) < silent.Silent.UnixMicro() {
			knownToIt++
		}
		if node.Liveness == model.Reachable {
			reachableSince = append(reachableSince, node.Since)
		}
	}
	switch {
	case knownToIt < smallestRoster:
		return at, "with fewer than three nodes it does not stop work that has shared data"
	case 2*len(reachableSince) <= roster:
		return at, "the nodes on this side are not over half of all"
	}
	// A node that has only just come over to this side may have given the silent one its majority until then.
	slices.SortFunc(reachableSince, time.Time.Compare)
	return slices.MaxFunc([]time.Time{silent.Silent, reachableSince[roster/2]}, time.Time.Compare).Add(takes), ""
}

// clearSharedStandIn returns why a lost alloc with shared data may not be replaced yet, if it may not.
func (g *groupReconciler) clearSharedStandIn(lost *member) (held string) {
	if lost.node == nil || !lost.GroupSpec().Disconnect.Replace {
		return "may still be writing to the shared data"
	}
	takes := StopsWithin(lost.GroupSpec())
	at, doubt := MustHaveStopped(lost.node, g.Nodes, takes)
	if doubt == "" && g.Now.Before(at) {
		g.wakeAt(at)
		return "has " + takes.String() + " to stop writing to the shared data"
	}
	return doubt
}
