package scheduler

import (
	"slices"
	"time"

	"caravan/model"
)

// Input is all that a decision about one job rests on. Nothing in it is changed.
type Input struct {
	Now time.Time
	// Seed makes the IDs of new allocs. Two calls with the same Now need different seeds.
	Seed uint64

	// Job is the current version.
	Job *model.Job
	// Versions are the stored versions, with or without the current one.
	Versions []*model.Job
	// Allocs has every placement of the job, claims and refused offers too.
	Allocs []*model.Alloc
	// Deployments must include that of the current version, which is never to be collected.
	Deployments []*model.Deployment
	// Ledger is nil if the job has none yet.
	Ledger *model.Ledger

	// Nodes are all known nodes; one that is missing counts as unreachable. A node may be given as reachable
	// only once it has stored the term and been read. Usage includes unanswered offers and claims.
	Nodes []*model.NodeState
	// Occupants has, by node, the allocs of other jobs that hold room. Without it the job preempts nothing.
	Occupants map[model.NodeID][]Occupant
	// OnlySystemLeft has the draining nodes whose [DrainProgress] is [DrainSystemLeft].
	OnlySystemLeft map[model.NodeID]bool

	// Dependencies has the result of each job that caravan_after names, by [AsDependency].
	Dependencies map[model.JobKey]Result
	// Queued is set for a launch that waits for its turn under caravan_max_running.
	Queued bool

	// Eval is put on new placements.
	Eval      model.EvalID
	Authority Authority
}

// Authority is what the steward may do about nodes that it cannot reach. A nil function answers false.
type Authority struct {
	Term model.Term
	// Majority reports whether the nodes read under this term are a majority of the roster, leaving one out.
	Majority func(without model.NodeID) bool
	// Confirmed reports whether a claim is stored on the majority that it needs.
	Confirmed func(claim model.AllocID) bool
	// Doubtful reports whether Predecessor, an unreachable earlier steward, may have filled an empty slot.
	Doubtful    func(group string, index int) bool
	Predecessor model.NodeID
	// CutOff is set if this side has no majority, so that its nodes stop the allocs that ask for one.
	CutOff bool
	// Waived is set if the operator has lifted the need for claims.
	Waived bool
}

// Plan is what a steward must store, all together, to bring a job closer to what it should be.
type Plan struct {
	// Placements are new or amended, and carry the steward's term.
	Placements []*model.Placement
	// Withdraw has the claims and offers that never became allocs, whose records are to be deleted.
	Withdraw    []model.AllocID
	Deployments []*model.Deployment
	// Stable, if set, is the version to mark as stable.
	Stable model.RevisionID
	// Revert, if set, is the version to submit anew, because the current one failed its deployment.
	Revert *model.Job

	// Deployment is that of the current version, if it has one, for the evaluation.
	Deployment model.DeploymentID
	// Waiting and Pending are for the ledger. While either is set, a change of any node's usage may matter.
	Waiting []model.Shortfall
	Pending bool
	// Preparing is for the ledger too.
	Preparing []model.PreparationRequest
	// RestartsHeld is for the ledger too.
	RestartsHeld string
	// Rebalanced is set if the ledger asks for a rebalance, and that is over.
	Rebalanced bool

	// Wake is when time alone will next change the plan; zero for never.
	Wake time.Time
}

// Places reports whether the plan takes up room, with a new offer or claim.
func (p *Plan) Places() bool {
	return slices.ContainsFunc(p.Placements, func(placement *model.Placement) bool { return placement.CreateIndex == 0 })
}

// Empty reports whether the plan leaves all records as they are, the ledger aside.
func (p *Plan) Empty() bool {
	return len(p.Placements)+len(p.Withdraw)+len(p.Deployments) == 0 && p.Stable == "" && p.Revert == nil
}
