package scheduler

import (
	"cmp"
	"slices"

	"caravan/model"
)

// Prepare first, then stop. A deploy that stopped the only alloc and then found that the image's tag was mistyped
// would leave the service down. And one that merely pulled in between would be down for as long as the pull took.

// mostPreparations is on how many nodes one slot's preparation is tried. A registry that is down fails on all.
const mostPreparations = 3

// preparationOn returns a node's answer for a slot and a version of its group, or nil.
func (g *groupReconciler) preparationOn(node *model.NodeState, s *slot, version *model.Job) *model.Preparation {
	slot, digest := model.Slot{Job: g.Job.Key, Group: g.group.Name, Index: s.index}, version.Group(g.group.Name).RunDigest
	for _, p := range node.Preparations {
		if p.Slot == slot && p.RunDigest == digest {
			return p
		}
	}
	return nil
}

// preferPrepared draws a request to the node that has been asked to get ready for it, unless that has failed to.
func (g *groupReconciler) preferPrepared(req *request, s *slot, version *model.Job) {
	for _, node := range g.preparing {
		switch p := g.preparationOn(node, s, version); {
		case p == nil:
		case p.Failure == "":
			req.prepared = append(req.prepared, node.ID)
		default:
			req.unprepared = append(req.unprepared, node.ID)
		}
	}
}

// isPrepared reports whether a node is ready for a slot's next alloc. If it is not, it is asked to get so.
func (g *groupReconciler) isPrepared(s *slot, version *model.Job, to *model.NodeState) bool {
	if g.awaitsMajority(s, version) {
		return false
	}
	if p := g.preparationOn(to, s, version); !fetches(version.Group(g.group.Name), to) || p != nil && p.Done {
		return true
	}
	g.askToPrepare(s, version, to, false)
	return false
}

// isStartable is isPrepared for an alloc that preempts. Its victims would be stopped for nothing if it then waited for
// a variable or a mount.
func (g *groupReconciler) isStartable(s *slot, version *model.Job, to *model.NodeState) bool {
	group := version.Group(g.group.Name)
	mayWait := len(group.StorageOf(s.index)) > 0 ||
		slices.ContainsFunc(group.Tasks, func(t *model.Task) bool { return len(t.Templates)+len(t.Secrets) > 0 })
	if p := g.preparationOn(to, s, version); !mayWait && !fetches(group, to) || p != nil && p.Startable {
		return true
	}
	g.askToPrepare(s, version, to, true)
	return false
}

// fetches reports whether a group has artifacts or images that a node can fetch ahead.
func fetches(group *model.Group, node *model.NodeState) bool {
	return slices.ContainsFunc(group.Tasks, func(t *model.Task) bool {
		return node.MovesData && len(t.Artifacts) > 0 || node.Drivers[t.Driver].Pulls
	})
}

// askToPrepare asks a node to get ready for a slot's next alloc, and notes how far it has come.
func (g *groupReconciler) askToPrepare(s *slot, version *model.Job, to *model.NodeState, preempts bool) {
	// The nodes that have failed stay asked, so that they go on trying, and their failures are remembered.
	asked := filter(g.preparing, func(node *model.NodeState) bool {
		other := g.preparationOn(node, s, version)
		return node != to && node.Liveness == model.Reachable && other != nil && other.Failure != ""
	})
	if g.preparationOn(to, s, version) != nil || len(asked) < mostPreparations {
		asked = append(asked, to)
	}
	slices.SortFunc(asked, compareNodes)
	note, failure := "", ""
	for _, node := range asked {
		g.requests = append(g.requests, model.PreparationRequest{
			Node: node.ID, Group: g.group.Name, Index: s.index, Revision: version.Revision, Preempts: preempts,
		})
		switch p := cmp.Or(g.preparationOn(node, s, version), &model.Preparation{}); {
		case p.Failure != "":
			failure = cmp.Or(failure, "node "+node.Name+" cannot get its successor ready: "+p.Failure)
			if p.Final && version == g.Job && s.keeper != nil && s.keeper.outdated {
				g.hopeless = cmp.Or(g.hopeless, "node "+node.Name+": "+p.Failure)
			}
		case p.Progress != "":
			note = "node " + node.Name + " is getting ready: " + p.Progress
		default:
			note = "node " + node.Name + " is getting ready"
		}
	}
	g.preparation = cmp.Or(g.preparation, failure, note)
	if failure != "" {
		g.shortfall.count++
		g.shortfall.held, g.shortfall.unprepared = cmp.Or(g.shortfall.held, failure), true
	}
	g.pending = true
	g.reasons.note(s.keeper, "it goes on, since "+cmp.Or(failure, note))
}
