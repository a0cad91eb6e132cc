package steward

import (
	"caravan/cluster"
	"caravan/model"
	"caravan/store"
)

// Choose returns the node that should look after a subject, by rendezvous hash. It is empty if every node is stopping.
func Choose(subject string, standing *cluster.Standing, v *store.View) model.NodeID {
	return choose(subject, "", 0, standing, v)
}

// choose is Choose among the nodes of at least some schema. A present holder stays for as long as it can do the work.
func choose(subject string, holder model.NodeID, schema model.Schema, standing *cluster.Standing, v *store.View) model.NodeID {
	// A node that is silent for a moment keeps its turn, or both sides of a blip would act.
	present := func(n *model.NodeState) bool {
		return n != nil && n.Schema >= schema && n.Phase != model.Restarting && !standing.Node(n.ID).Gone()
	}
	able := func(n *model.NodeState) bool {
		return present(n) && n.Phase == model.Serving && !n.Health.StoreFailing
	}
	for _, fit := range []func(*model.NodeState) bool{able, present} {
		if fit(v.Node(holder)) {
			return holder
		}
		if best := cluster.Best(subject, v.Nodes(), fit); best != "" {
			return best
		}
	}
	return ""
}

// stewardOf returns the node that should be the steward of a job, or of the variables.
func stewardOf(key model.JobKey, standing *cluster.Standing, v *store.View) model.NodeID {
	var holder model.NodeID
	if held := v.Stewardship(key); held != nil {
		holder = held.Steward
	}
	var schema model.Schema
	if key == variablesKey() {
		schema = model.ReceiptsSchema
	}
	return choose(key.Family().String(), holder, schema, standing, v)
}

// heldTerm is a term that this machine has taken. A term from before a restart is not one:
//
//  1. A offers an alloc to B, and crashes before the offer is on its own disk.
//  2. A restarts, and still finds itself named as the steward.
//  3. Were it to go on under that term, without reading B first, it would fill the slot again.
type heldTerm struct {
	term model.Term
	// taken is the index of the write that took the term. It tells two holdings apart, which the term cannot: terms
	// start afresh when a job is purged and registered again.
	taken model.Index
	// fence is that index too, which each node must have stored before it is read. It is zero for a job that this
	// node created, where there is no earlier term to shut out and nothing to read.
	fence model.Index
}

// holds reports whether the latest term of a job is one that this machine has taken.
func (t *transition) holds(key model.JobKey) bool {
	held := t.view.Stewardship(key)
	return held != nil && held.Steward == t.node && held.Term == t.terms[key.Family()].term
}

// takeCharge reports whether this node may decide about a job now. If it is its turn to, it takes the next term. It
// then decides nothing until every node in reach has stored that term, and been read:
//
//  1. A, the steward, offers an alloc to C, and stops before B has heard of it.
//  2. B takes over. If it acted on its own records, it would find the slot empty, and fill it again.
//  3. So B fences C. Either C has accepted the offer, and B now sees that; or C has not, and never will, since it
//     knows of a later term.
func (t *transition) takeCharge(key model.JobKey) bool {
	t.premises = append(t.premises, premiseOf(key, t.view))
	switch {
	case stewardOf(key, t.standing, t.view) != t.node:
		delete(t.terms, key.Family())
		t.forget(key)
		return false
	case t.view.Stewardship(key) == nil && t.view.Job(key) == nil && key != variablesKey():
		return true // There is nothing to take over. The request that creates the job takes the first term.
	case !t.holds(key):
		t.then, t.fence = termTaken{t.writeNextTerm(key), true}, true
		return false
	case !t.standing.Read(t.terms[key.Family()].fence):
		t.waits.forPeers[key] = true
		return false
	default:
		return true
	}
}

// writeNextTerm makes this node the steward of a job's family.
func (t *transition) writeNextTerm(key model.JobKey) *model.Stewardship {
	next := &model.Stewardship{Family: key.Family(), Steward: t.node}
	if held := t.view.Stewardship(key); held != nil {
		next.Term, next.Predecessor = held.Term, held.Steward
	}
	next.Term = next.Term.Next(cluster.Score(next.Family.String(), t.node))
	t.writeUnder(next.Term, next)
	return next
}

// termTaken says that a stewardship has been stored.
type termTaken struct {
	*model.Stewardship
	// takeover is false for the first term of a job that this node has created.
	takeover bool
}

func (e termTaken) happen(t *transition) {
	held := heldTerm{term: e.Term, taken: e.ModifyIndex}
	if e.takeover {
		held.fence = held.taken
		t.queueFamily(e.Family)
	}
	t.terms[e.Family] = held
}

func (t *transition) queueFamily(key model.JobKey) {
	if job := t.view.Job(key); job != nil {
		t.agenda.add(job)
	}
	for _, child := range t.view.Children(key) {
		t.queueFamily(child.Key)
	}
}
