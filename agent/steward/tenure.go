package steward

import (
	"caravan/cluster"
	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

// tenure is a term that this run of the agent has taken. A term from before a restart is not one: what was done
// under it may not have reached the disk.
type tenure struct {
	term model.Term
	// taken is the write that took the term. It tells one tenure from another, which the term cannot: terms start
	// afresh when a job is purged and registered again.
	taken model.Index
	// fence is that write too, which each node must have stored before it is read. It is zero for a job that this
	// node created, where there is no earlier term to shut out and nothing to read.
	fence model.Index
}

// Choose returns the node that should look after a subject: its present holder, if any, for as long as that can
// do the work, and otherwise the best by rendezvous hash. It is empty if every node is stopping.
func Choose(subject string, holder model.NodeID, standing *cluster.Standing, v *store.View) model.NodeID {
	present := func(n *model.NodeState) bool {
		return n != nil && n.Phase != model.Restarting && !standing.Node(n.ID).Gone()
	}
	able := func(n *model.NodeState) bool {
		return present(n) && n.Phase == model.Serving && !n.Health.StoreFailing
	}
	for _, fit := range []func(*model.NodeState) bool{able, present} {
		if fit(v.Node(holder)) {
			return holder
		}
		// A node that is silent for a moment keeps its turn, or both sides of a blip would act.
		if best := cluster.Best(subject, v.Nodes(), fit); best != "" {
			return best
		}
	}
	return ""
}

// stewardOf returns the node that should be a job's steward.
func stewardOf(key model.JobKey, standing *cluster.Standing, v *store.View) model.NodeID {
	var holder model.NodeID
	if held := v.Stewardship(key); held != nil {
		holder = held.Steward
	}
	return Choose(key.Family().String(), holder, standing, v)
}

// holds reports whether the latest term of a job is one that this run has taken.
func (s *Steward) holds(key model.JobKey, v *store.View) bool {
	held := v.Stewardship(key)
	return held != nil && held.Steward == s.Node && held.Term == s.tenures[key.Family()].term
}

// takeTerm makes this node the steward of a job's family.
func (s *Steward) takeTerm(tx *store.Tx, key model.JobKey) tenure {
	family := key.Family()
	next := &model.Stewardship{Family: family, Steward: s.Node}
	held := tx.Stewardship(key)
	if held != nil {
		next.Term, next.Predecessor = held.Term, held.Steward
	}
	next.Term = next.Term.Next(cluster.Score(family.String(), s.Node))
	tx.PutUnder(next.Term, next)
	begun := tenure{term: next.Term, taken: next.ModifyIndex}
	if held != nil || tx.Job(key) != nil {
		begun.fence = begun.taken
	}
	s.tenures[family] = begun
	return begun
}

// role is where this node stands with a job.
type role uint8

const (
	bystander role = iota // another node is the steward, or should be
	fencing               // this node is, but has yet to read every node under its term
	inCharge
)

// assume works out this node's role for a job, taking the next term if it is its turn. If it is in charge, it
// calls read with the very standing and view that show so.
func (s *Steward) assume(key model.JobKey, read func(*cluster.Standing, *store.View)) role {
	for {
		result, takeOver := bystander, false
		s.Cluster.Observe(func(standing *cluster.Standing, v *store.View) {
			switch {
			case stewardOf(key, standing, v) != s.Node:
			case v.Stewardship(key) == nil && v.Job(key) == nil:
				// There is nothing to take over. The request that creates the job takes the first term.
				result = inCharge
			case !s.holds(key, v):
				takeOver = true
			case standing.Read(s.tenures[key.Family()].fence):
				result = inCharge
			default:
				result = fencing
			}
			if result == inCharge {
				read(standing, v)
			}
		})
		if !takeOver {
			if result == bystander {
				delete(s.tenures, key.Family())
			}
			return result
		}
		var taken tenure
		s.Store.Write(func(tx *store.Tx) {
			taken = s.takeTerm(tx, key)
			s.queueFamily(tx.View, key.Family())
		})
		s.Cluster.Fence(taken.fence)
	}
}

func (s *Steward) queueFamily(v *store.View, key model.JobKey) {
	if job := v.Job(key); job != nil {
		s.queue.add(job)
	}
	for _, child := range v.Children(key) {
		s.queueFamily(v, child.Key)
	}
}

// authority says what the scheduler may do about nodes that cannot be reached.
func (s *Steward) authority(in *scheduler.Input, standing *cluster.Standing, v *store.View) scheduler.Authority {
	held := s.tenures[in.Job.Key.Family()]
	authority := scheduler.Authority{
		Term:     held.term,
		Waived:   s.Waived(),
		CutOff:   !standing.Majority(cluster.Fenced(0)),
		Majority: func(without model.NodeID) bool { return standing.MajorityWithout(without, cluster.Fenced(held.fence)) },
	}
	confirmed := map[model.AllocID]bool{}
	for _, a := range in.Allocs {
		if a.Claim != nil && a.Term == held.term && standing.MajorityWithout(a.Claim.Without, cluster.Stored(a.ModifyIndex)) {
			confirmed[a.ID] = true
		}
	}
	authority.Confirmed = func(claim model.AllocID) bool { return confirmed[claim] }

	if stewardship := v.Stewardship(in.Job.Key); stewardship != nil {
		authority.Predecessor = standing.Unread(held.fence, stewardship.Predecessor)
	}
	if authority.Predecessor != "" {
		authority.Doubtful = inherited(in.Versions, held.fence)
	}
	return authority
}

// inherited tells which slots an earlier steward knew of: those of the job as it was when the term was taken.
func inherited(versions []*model.Job, taken model.Index) func(group string, index int) bool {
	for _, version := range versions {
		if version.CreateIndex < taken {
			return func(name string, index int) bool {
				group := version.Group(name)
				return !version.Stopped && group != nil && index < group.Count
			}
		}
	}
	return nil
}
