package steward

import (
	"slices"
	"time"

	"caravan/cluster"
	"caravan/model"
	"caravan/problem"
	"caravan/scheduler"
	"caravan/store"
)

// snapshot is all that a decision about one job reads, gathered at one moment. Its values never change, so it can be
// worked on while the store goes on.
type snapshot struct {
	scheduler.Input
	premise     premise
	standing    *cluster.Standing
	held        heldTerm
	index       model.Index // of the latest change to any record
	evaluations []*model.Evaluation
	ticks       []*model.Tick
	children    int
	// keptLaunches has the IDs of the launches, of this job or of its parent, that outlast their retention.
	keptLaunches []string
	mayPreempt   bool
}

// gather reads the records of a job, with any version as the current one.
func gather(job *model.Job, in input, seed uint64) *snapshot {
	key, v := job.Key, in.view
	sn := &snapshot{
		Input: scheduler.Input{
			Now: in.now, Seed: seed, Job: job, Versions: v.Versions(key), Allocs: v.Allocs(key),
			Deployments: v.Deployments(key), Ledger: v.Ledger(key), Nodes: v.Nodes(),
		},
		premise: premiseOf(key, v), standing: in.standing, index: v.Index(store.Topic{}),
		evaluations: v.Evaluations(key), ticks: v.Ticks(key), children: v.ChildCount(key),
	}
	sn.mayPreempt = v.SchedulerConfig().Preempts(job.Type)
	if len(sn.evaluations) > 0 {
		sn.Eval = sn.evaluations[0].ID
	}
	if named := job.Dependencies(); len(named) > 0 && !job.Stopped && !job.Launches() {
		sn.Dependencies = make(map[model.JobKey]scheduler.Result, len(named))
		for _, other := range named {
			sn.Dependencies[other] = scheduler.AsDependency(other, v)
		}
	}
	if job.Type.PerNode() {
		sn.OnlySystemLeft = map[model.NodeID]bool{}
		for _, node := range sn.Nodes {
			if drain := node.Control.Drain; drain != nil {
				sn.OnlySystemLeft[node.ID] = scheduler.DrainProgress(drain, v.AllocsOn(node.ID)) == scheduler.DrainSystemLeft
			}
		}
	}
	return sn
}

// readOccupants adds the allocs that the job might preempt. That is a walk over all allocs, so a pass does it only once
// it has found that the job does not fit otherwise.
func (sn *snapshot) readOccupants(v *store.View) {
	if !sn.mayPreempt {
		return
	}
	sn.Occupants = map[model.NodeID][]scheduler.Occupant{}
	for _, a := range v.AllAllocs() {
		if a.Job != sn.Job.Key && !a.Ended() && !a.Refused() {
			sn.Occupants[a.Node] = append(sn.Occupants[a.Node], scheduler.OccupantOf(a))
		}
	}
}

// read returns the snapshot of a job that this node is in charge of.
func (t *transition) read(job *model.Job) *snapshot {
	sn := gather(job, t.input, t.random.Uint64())
	sn.held = t.terms[job.Key.Family()]
	sn.Authority = authority(sn.held, t.waived, t.standing)
	if job.Parent == "" || job.Periodic != nil {
		sn.keptLaunches = problem.LaunchesToKeep(t.view, job, t.now)
	} else if t.now.Sub(job.SubmitTime) >= t.retention.DeadJobs {
		sn.keptLaunches = problem.LaunchesToKeep(t.view, t.view.Job(job.ParentKey()), t.now)
	}
	confirmed := map[model.AllocID]bool{}
	for _, a := range sn.Allocs {
		if a.Claim != nil && sn.confirmed(a.Placement) {
			confirmed[a.ID] = true
		}
	}
	sn.Authority.Confirmed = func(claim model.AllocID) bool { return confirmed[claim] }
	if unread := t.standing.Unread(sn.held.fence, sn.premise.stewardship.Predecessor); unread != "" {
		sn.doubt(unread, sn.held.fence)
	}
	return sn
}

// presume returns the snapshot of a job as its steward, whichever node that is, presumably sees it.
func presume(job *model.Job, in input, seed uint64) *snapshot {
	sn := gather(job, in, seed)
	sn.Authority = authority(heldTerm{}, in.waived, in.standing)
	sn.Queued = job.Parent != "" && slices.ContainsFunc(sn.Ledger.Waiting, func(s model.Shortfall) bool { return s.Gate == model.GateQueue })
	if held := sn.premise.stewardship; held != nil {
		sn.Authority.Term = held.Term
		if in.standing.Node(held.Predecessor).Gone() && slices.Contains(in.standing.Roster, held.Predecessor) {
			sn.doubt(held.Predecessor, held.ModifyIndex)
		}
	}
	return sn
}

func (sn *snapshot) node(id model.NodeID) *model.NodeState {
	if at := slices.IndexFunc(sn.Nodes, func(n *model.NodeState) bool { return n.ID == id }); at >= 0 {
		return sn.Nodes[at]
	}
	return nil
}

// revision returns a stored version, or nil.
func (sn *snapshot) revision(id model.RevisionID) *model.Job {
	if at := slices.IndexFunc(sn.Versions, func(v *model.Job) bool { return v.Revision == id }); at >= 0 {
		return sn.Versions[at]
	}
	return nil
}

// version finds a stored version by number. Of two that were made apart it takes the current one, or the later.
func (sn *snapshot) version(number uint64) (*model.Job, error) {
	if number == sn.Job.Version {
		return sn.Job, nil
	}
	if at := slices.IndexFunc(sn.Versions, func(v *model.Job) bool { return v.Version == number }); at >= 0 {
		return sn.Versions[at], nil
	}
	return nil, model.NotFound.Errorf("job %q has no version %d: see `agent job history`", sn.Job.Key, number)
}

// submitTime returns the present, corrected by whole minutes to what the clocks of a majority say. A schedule runs from
// its submit, so a steward whose clock is a year ahead would otherwise store one that fires nothing for a year.
func submitTime(now time.Time, standing *cluster.Standing) time.Time {
	if agreed, ok := standing.Agreed(now, cluster.Peer.Timed); ok {
		return now.Add(agreed.Sub(now).Round(time.Minute))
	}
	return now
}
