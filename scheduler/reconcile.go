package scheduler

import (
	"cmp"
	"slices"
	"time"

	"caravan/internal/times"
	"caravan/model"
)

// Reconcile returns what to store. Once that is stored, reconciling again changes nothing.
func Reconcile(in Input) Plan { return reconcile(in, nil).plan() }

// maxRounds bounds a reconcile. One decision enables the next, as when a promotion lets a rollout begin, but no
// such chain is nearly this long.
const maxRounds = 16

// A reconciler works on its own copy of a job's records, and changes it round after round until nothing changes.
type reconciler struct {
	Input

	span    versionSpan
	nodes   map[model.NodeID]*model.NodeState
	members []*member
	rules   map[*model.Group]*rules
	ids     idSource
	// preparing has the nodes that have answered a request to get ready, for any job.
	preparing []*model.NodeState
	// inventory is nil until a group names some storage.
	inventory *model.Inventory

	// deployment is the working copy of the current version's deployment, or nil.
	deployment *model.Deployment
	cancelled  []*model.Deployment
	stable     bool
	// rebalancing is set while a rebalance may start further moves.
	rebalancing bool
	// reasons, if not nil, collects the reasons for what is decided.
	reasons *reasons

	round
}

// round is what one look over the job finds. That of the last round, which changed nothing, goes into the plan.
type round struct {
	changed bool
	sites   *sites // nil until something is to be placed
	waiting []model.Shortfall
	pending bool
	// results has those groups that others wait for, once they have been judged.
	results map[*model.Group]Result
	// Once as many allocs are running as a limit above zero allows, the rest wait at the gate full.
	limit, running int
	full           gate
	// requests asks nodes to get ready. preparation says how the first of those stands, and hopeless why it never will be.
	requests              []model.PreparationRequest
	preparation, hopeless string
	restartsHeld          string
	uneven                bool // a rebalance has more to do
	wake                  time.Time
}

func newReconciler(in Input, reasons *reasons) *reconciler {
	if in.Ledger == nil {
		in.Ledger = &model.Ledger{}
	}
	r := &reconciler{
		Input:       in,
		span:        versionSpan{in.Job},
		nodes:       indexNodes(in.Nodes),
		rules:       map[*model.Group]*rules{},
		ids:         idSource{job: in.Job.Key, term: in.Authority.Term, now: in.Now, seed: in.Seed},
		rebalancing: in.Ledger.Rebalance,
		reasons:     reasons,
	}
	r.members = join(in.Allocs, func(id model.NodeID) *model.NodeState { return r.nodes[id] })
	r.preparing = filter(in.Nodes, func(node *model.NodeState) bool { return len(node.Preparations) > 0 })
	r.takeOver()
	r.chooseDeployment()
	return r
}

func reconcile(in Input, reasons *reasons) *reconciler {
	r := newReconciler(in, reasons)
	for range maxRounds {
		r.look()
		if !r.changed {
			break
		}
	}
	return r
}

func indexNodes(nodes []*model.NodeState) map[model.NodeID]*model.NodeState {
	byID := make(map[model.NodeID]*model.NodeState, len(nodes))
	for _, node := range nodes {
		byID[node.ID] = node
	}
	return byID
}

// look makes one round.
func (r *reconciler) look() {
	r.round = round{}
	r.reasons.restart()
	r.applyLimit()
	var groups []*groupReconciler
	byName := map[string]*groupReconciler{}
	if r.placesAllocs() {
		for _, group := range r.Job.Groups {
			g := r.newGroupReconciler(group)
			groups, byName[group.Name] = append(groups, g), g
		}
	}
	for _, m := range r.members {
		if m.withdrawn {
			continue
		}
		if g := byName[m.Group]; g != nil {
			g.enrol(m)
		} else {
			r.dismiss(m)
		}
	}
	for _, g := range groups {
		g.settle()
	}
	r.advanceDeployment(groups)
}

func (r *reconciler) placesAllocs() bool { return !r.Job.Stopped && !r.Job.Launches() }

// dismiss ends an alloc whose job has stopped, or whose group is gone from it.
func (r *reconciler) dismiss(m *member) {
	switch {
	case m.Refused() || r.isClaim(m):
		r.withdraw(m)
	case m.live() && r.Job.Stopped:
		r.orderStop(m, model.CauseJobStopped)
	case m.live():
		r.orderStop(m, model.CauseScaledDown)
	}
}

// amend writes a placement anew, under this term.
func (r *reconciler) amend(m *member, edit func(*model.Placement)) {
	p := *m.Placement
	p.Term = r.Authority.Term
	edit(&p)
	m.Placement, r.changed = &p, true
}

func (r *reconciler) orderStop(m *member, cause model.Cause) {
	if m.stored == nil {
		r.withdraw(m)
	}
	stop := &model.Stop{Cause: cause}
	if m.Data().HasHome() {
		stop.Version = r.Job.Version
	}
	// An earlier steward's claim may have become an offer, so it too needs its node's answer.
	r.amend(m, func(p *model.Placement) { p.Claim, p.Stop = nil, stop })
}

func (r *reconciler) withdraw(m *member) { m.withdrawn, r.changed = true, true }

// wakeAt asks for another reconcile at that time.
func (r *reconciler) wakeAt(at time.Time) {
	if at.After(r.Now) {
		r.wake = times.Earliest(r.wake, at)
	}
}

// plan returns the difference between the input and the reconciler's copy.
func (r *reconciler) plan() Plan {
	plan := Plan{
		RestartsHeld: r.restartsHeld,
		Waiting:      r.waiting,
		Pending:      r.pending,
		Preparing:    r.requests,
		Rebalanced:   r.Ledger.Rebalance && (!r.rebalancing || !r.uneven),
		Wake:         r.wake,
	}
	for _, m := range r.members {
		switch {
		case m.withdrawn && m.stored != nil:
			plan.Withdraw = append(plan.Withdraw, m.ID)
		case !m.withdrawn && m.Placement != m.stored:
			plan.Placements = append(plan.Placements, m.Placement)
		}
	}
	slices.Sort(plan.Withdraw)
	slices.SortFunc(plan.Placements, comparePlacements)
	r.planDeployments(&plan)
	return plan
}

func comparePlacements(a, b *model.Placement) int {
	if a.Group != b.Group {
		return cmp.Compare(a.Group, b.Group)
	}
	if a.Index != b.Index {
		return cmp.Compare(a.Index, b.Index)
	}
	return cmp.Or(cmp.Compare(a.Generation, b.Generation), cmp.Compare(a.Node, b.Node), cmp.Compare(a.ID, b.ID))
}
