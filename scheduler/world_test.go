package scheduler_test

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"caravan/internal/times"
	"caravan/model"
	"caravan/scheduler"
)

// tester is what *testing.T and *rapid.T have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A world is one side of a cluster with one job: its records, a steward that stores plans, and nodes that obey.
type world struct {
	t     tester
	index *model.Index // shared by both sides of a partition
	now   time.Time
	wake  time.Time

	options     options
	job         *model.Job
	versions    map[model.RevisionID]*model.Job
	optionsOf   map[model.RevisionID]options
	placements  map[model.AllocID]*model.Placement
	reports     map[model.AllocID]*model.Report
	heard       map[model.AllocID]time.Time
	deployments map[model.DeploymentID]*model.Deployment
	ledger      model.Ledger
	nodes       map[string]*model.NodeState
	// occupants has the allocs of other jobs. Only the plan command reckons with them.
	occupants map[model.NodeID][]scheduler.Occupant

	term     model.Term
	minority bool
	waived   bool
	// others has how the jobs stand that caravan_after may name.
	others  map[model.JobKey]scheduler.Result
	doubted model.NodeID // an earlier steward that may have filled empty slots
	// stalled has the steps that are not being taken: "confirm", "answer", "start", "judge", "end" and
	// "copy". With "room", every move fails.
	stalled map[string]bool
	// squatted has the nodes on which a stranger holds every port; skew is how far nodes' clocks are off.
	squatted map[model.NodeID]bool
	skew     time.Duration

	onPlan func(scheduler.Input, scheduler.Plan)
}

func newWorld(t tester) *world {
	return &world{
		t: t, index: new(model.Index), now: epoch(), term: model.Term(0).Next(1),
		versions: map[model.RevisionID]*model.Job{}, optionsOf: map[model.RevisionID]options{},
		placements: map[model.AllocID]*model.Placement{}, reports: map[model.AllocID]*model.Report{},
		heard: map[model.AllocID]time.Time{}, deployments: map[model.DeploymentID]*model.Deployment{},
		nodes: map[string]*model.NodeState{}, stalled: map[string]bool{}, squatted: map[model.NodeID]bool{},
		others:    map[model.JobKey]scheduler.Result{},
		occupants: map[model.NodeID][]scheduler.Occupant{},
		onPlan:    func(scheduler.Input, scheduler.Plan) {},
	}
}

func (w *world) stamp(s *model.Stamp) {
	*w.index++
	s.CreateIndex, s.ModifyIndex = cmp.Or(s.CreateIndex, *w.index), *w.index
}

func (w *world) addNode(name string, o options) {
	w.nodes[name] = o.node(name)
	w.stamp(&w.nodes[name].Stamp)
}

// editNode changes a copy of a node, since the other side of a partition may share the original.
func (w *world) editNode(name string, edit func(*model.NodeState)) {
	state := *w.nodes[name]
	node, control, health := *state.Node, *state.Control, *state.Health
	state.Node, state.Control, state.Health = &node, &control, &health
	edit(&state)
	w.stamp(&control.Stamp)
	w.nodes[name] = &state
}

func (w *world) setLiveness(name string, liveness model.Liveness) {
	w.editNode(name, func(n *model.NodeState) {
		n.Liveness, n.Silent = liveness, w.now
		if liveness == model.Reachable {
			n.Silent, n.Since = time.Time{}, w.now
		}
	})
}

func (w *world) node(id model.NodeID) *model.NodeState {
	return w.nodes[strings.TrimPrefix(string(id), "id-")]
}

// propose returns the version that would follow the current one.
func (w *world) propose(o options) *model.Job {
	job := o.job()
	if w.job != nil && maps.Equal(o, w.options) {
		return w.job
	}
	w.stamp(&job.Stamp)
	job.Revision, job.Registered = model.RevisionID(fmt.Sprint("r", job.CreateIndex)), job.CreateIndex
	if w.job != nil {
		job.Registered = w.job.Registered
		for _, v := range w.versions {
			job.Version = max(job.Version, v.Version+1)
		}
		job.Run = scheduler.RunAfter(w.job, job)
	}
	return job
}

func (w *world) submit(changes options) {
	o := w.options.with(changes)
	w.job, w.options = w.propose(o), o
	w.versions[w.job.Revision], w.optionsOf[w.job.Revision] = w.job, o
}

func (w *world) allocs() []*model.Alloc {
	var allocs []*model.Alloc
	for id, p := range w.placements {
		allocs = append(allocs, &model.Alloc{Placement: p, Spec: w.versions[p.Revision], Report: w.reports[id], Heard: w.heard[id]})
	}
	slices.SortFunc(allocs, func(a, b *model.Alloc) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) })
	return allocs
}

func (w *world) allocsOn(node model.NodeID) []*model.Alloc {
	return slices.DeleteFunc(w.allocs(), func(a *model.Alloc) bool { return a.Node != node })
}

func (w *world) input() scheduler.Input {
	ledger := w.ledger
	in := scheduler.Input{
		Now: w.now, Seed: uint64(*w.index), Job: w.job, Allocs: w.allocs(), Ledger: &ledger,
		Versions: slices.Collect(maps.Values(w.versions)), Deployments: slices.Collect(maps.Values(w.deployments)),
		OnlySystemLeft: map[model.NodeID]bool{}, Dependencies: w.others,
		Authority: scheduler.Authority{
			Term: w.term, Waived: w.waived, Predecessor: w.doubted,
			Majority:  func(model.NodeID) bool { return !w.minority },
			Confirmed: func(model.AllocID) bool { return !w.stalled["confirm"] },
			Doubtful:  func(string, int) bool { return w.doubted != "" },
		},
	}
	for _, name := range slices.Sorted(maps.Keys(w.nodes)) {
		node := *w.nodes[name]
		for _, a := range in.Allocs {
			switch {
			case a.Node != node.ID:
			case a.Report == nil:
				node.Usage = node.Usage.With(a.Asks)
			case a.Report.Live():
				node.Usage = node.Usage.With(a.Report.Grant)
			}
		}
		in.Nodes = append(in.Nodes, &node)
		if drain := node.Control.Drain; drain != nil && !w.stalled["others"] {
			in.OnlySystemLeft[node.ID] = scheduler.DrainProgress(drain, w.allocsOn(node.ID)) == scheduler.DrainSystemLeft
		}
	}
	return in
}

// reconcile stores one plan, having checked it, and reports whether that changed a record.
func (w *world) reconcile() bool {
	in := w.input()
	plan := scheduler.Reconcile(in)
	w.onPlan(in, plan)
	checkPlan(w.t, in, plan)
	w.store(plan)
	checkSettled(w.t, w.input(), plan)
	if plan.Revert != nil {
		count := w.options.text("count", "1")
		w.options = nil
		w.submit(w.optionsOf[plan.Revert.Revision].with(options{"count": count}))
	}
	return !plan.Empty()
}

func (w *world) store(plan scheduler.Plan) {
	for _, p := range plan.Placements {
		w.putPlacement(*p)
	}
	for _, id := range plan.Withdraw {
		w.drop(id)
	}
	for _, d := range plan.Deployments {
		w.putDeployment(*d)
	}
	if plan.Stable != "" {
		stable := *w.versions[plan.Stable]
		stable.Stable = true
		w.versions[plan.Stable], w.job = &stable, &stable
	}
	w.ledger.Waiting, w.ledger.Pending, w.ledger.Reconciled = plan.Waiting, plan.Pending, w.job.Revision
	w.ledger.Rebalance = w.ledger.Rebalance && !plan.Rebalanced
	w.wake, w.ledger.Preparing = plan.Wake, plan.Preparing
}

func (w *world) putPlacement(p model.Placement) {
	w.stamp(&p.Stamp)
	w.placements[p.ID] = &p
}

func (w *world) putDeployment(d model.Deployment) {
	w.stamp(&d.Stamp)
	w.deployments[d.ID] = &d
}

func (w *world) drop(id model.AllocID) {
	delete(w.placements, id)
	delete(w.reports, id)
}

// deployment returns that of the current version, or nil.
func (w *world) deployment() *model.Deployment {
	return w.deployments[scheduler.Reconcile(w.input()).Deployment]
}

func (w *world) report(id model.AllocID, edit func(*model.Report)) {
	var r model.Report
	if before := w.reports[id]; before != nil {
		r = *before
	}
	edit(&r)
	w.stamp(&r.Stamp)
	w.reports[id], w.heard[id] = &r, w.now
}

func (w *world) end(id model.AllocID, cause model.Cause) {
	w.report(id, func(r *model.Report) {
		r.Cause, r.Ended, r.EndedIn = cmp.Or(r.Cause, cause), w.now.Add(w.skew), w.term
		r.Updated = r.Ended
	})
}

func (w *world) setCheck(id model.AllocID, status model.CheckStatus) {
	w.report(id, func(r *model.Report) {
		r.Services = []model.ServiceInstance{{Checks: []model.CheckResult{{Status: status}}}}
	})
}

// act has each reachable node take one step with each of its allocs, and reports whether any did.
func (w *world) act() bool {
	before := *w.index
	for _, request := range w.ledger.Preparing {
		w.prepare(request)
	}
	for _, a := range w.allocs() {
		if node := w.node(a.Node); node != nil && node.Liveness == model.Reachable {
			w.actOn(a)
		}
	}
	return *w.index != before
}

// prepare has a node pull an image. One that is called "mistyped" does not exist, and "offline" cannot be had just now.
func (w *world) prepare(request model.PreparationRequest) {
	group := w.versions[request.Revision].Group(request.Group)
	answer := model.Preparation{Slot: model.Slot{Job: w.job.Key, Group: request.Group, Index: request.Index}, RunDigest: group.RunDigest}
	switch image := group.Tasks[0].Env["image"]; {
	case w.stalled["pull"]:
		answer.Progress = "pulling " + image
	case image == "mistyped" || image == "offline":
		answer.Failure, answer.Final = "the image is "+image, image == "mistyped"
	default:
		answer.Done = true
	}
	answer.Startable = answer.Done && request.Preempts
	if node := w.node(request.Node); len(node.Preparations) == 0 || *node.Preparations[0] != answer {
		w.editNode(node.Name, func(n *model.NodeState) { n.Preparations = []*model.Preparation{&answer} })
	}
}

func (w *world) actOn(a *model.Alloc) {
	heeded := a.Term == w.term && a.Claim == nil && !w.stalled["answer"]
	switch {
	case a.Report == nil:
		if heeded {
			w.answer(a)
		}
	case !a.Report.Live():
	case a.Report.Cause != "":
		if !w.stalled["end"] {
			w.end(a.ID, "")
		}
	case a.Stop != nil && (heeded || a.Stop.Cause == model.CauseAllocStopped):
		w.report(a.ID, func(r *model.Report) { r.Cause = a.Stop.Cause })
	case a.Report.Data == nil && len(a.GroupSpec().StorageOf(a.Index)) > 0:
		if !w.stalled["start"] {
			w.openData(a)
		}
	case a.Report.Tasks == nil:
		if !w.stalled["start"] {
			w.report(a.ID, func(r *model.Report) {
				r.Tasks = []model.TaskState{{Name: "t", Phase: model.TaskRunning, Started: w.now}}
			})
		}
	case strings.HasPrefix(imageOf(a), "crash"):
		w.end(a.ID, model.CauseTaskFailed)
	case !w.stalled["judge"] && (a.Deployment != "" || a.Spec.Type == model.Service):
		w.judge(a)
	}
}

func (w *world) judge(a *model.Alloc) {
	if health := a.Report.Health; health.Verdict != model.Undecided && health.Deployment == a.Deployment {
		return
	}
	verdict := model.Healthy
	if strings.HasPrefix(imageOf(a), "sick") {
		verdict = model.Unhealthy
		w.setCheck(a.ID, model.CheckFailing)
	}
	w.report(a.ID, func(r *model.Report) { r.Health = model.Health{Verdict: verdict, Deployment: a.Deployment} })
}

func (w *world) answer(a *model.Alloc) {
	if a.Stop != nil {
		w.end(a.ID, a.Stop.Cause)
		return
	}
	node := *w.node(a.Node)
	offer := scheduler.Offer{Job: a.Spec, Placement: a.Placement, Node: &node, Seed: uint64(*w.index)}
	offer.PortFree = func(netip.AddrPort) bool { return !w.squatted[a.Node] }
	for _, other := range w.allocsOn(a.Node) {
		if other.Report != nil && other.Report.Live() {
			node.Usage, offer.Siblings = node.Usage.With(other.Report.Grant), append(offer.Siblings, other)
		}
	}
	grant, refusal := scheduler.Admit(offer)
	if refusal == nil {
		checkFits(w.t, &node, node.Usage.With(grant))
	}
	w.report(a.ID, func(r *model.Report) { r.Grant, r.Refusal = grant, refusal })
}

// settle lets the steward and the nodes take turns until only time or a person can change anything.
func (w *world) settle() {
	w.t.Helper()
	for range 500 {
		if planned, acted := w.reconcile(), w.act(); !planned && !acted {
			return
		}
	}
	w.t.Fatalf("the job does not settle")
}

// pass lets time go by. The steward looks only when it asked to be woken.
func (w *world) pass(d time.Duration) {
	until := w.now.Add(d)
	for !w.wake.IsZero() && !w.wake.After(until) {
		w.now = times.Latest(w.now, w.wake)
		w.settle()
	}
	w.now = until
}

// split cuts the named nodes off as a minority with a steward of its own, and returns their world.
func (w *world) split(names ...string) *world {
	other := *w
	other.versions, other.placements, other.reports = maps.Clone(w.versions), maps.Clone(w.placements), maps.Clone(w.reports)
	other.heard, other.deployments, other.nodes = maps.Clone(w.heard), maps.Clone(w.deployments), maps.Clone(w.nodes)
	other.stalled, other.minority, other.term = map[string]bool{}, true, w.term.Next(2)
	for name := range w.nodes {
		if slices.Contains(names, name) {
			w.setLiveness(name, model.Unreachable)
		} else {
			other.setLiveness(name, model.Unreachable)
		}
	}
	return &other
}

// heal merges a world that was split off at some index. The later write wins, and deletions stand.
func (w *world) heal(other *world, splitAt model.Index) {
	mergeRecords(w.placements, other.placements, splitAt)
	mergeRecords(w.reports, other.reports, splitAt)
	mergeRecords(w.deployments, other.deployments, splitAt)
	for revision, version := range other.versions {
		if w.versions[revision] == nil || version.Stable {
			w.versions[revision] = version
		}
	}
	if other.job.CreateIndex > w.job.CreateIndex {
		w.job, w.options = other.job, other.options
	}
	w.job, w.now, w.term = w.versions[w.job.Revision], times.Latest(w.now, other.now), max(w.term, other.term).Next(1)
	for name, node := range other.nodes {
		if node.Liveness == model.Reachable {
			w.nodes[name] = node
			for _, a := range w.allocsOn(node.ID) {
				w.heard[a.ID] = w.now
			}
		}
	}
}

func mergeRecords[K comparable, V interface{ Stamped() *model.Stamp }](into, from map[K]V, splitAt model.Index) {
	for key, theirs := range from {
		ours, held := into[key]
		if at := theirs.Stamped().ModifyIndex; at > splitAt && (!held || at > ours.Stamped().ModifyIndex) {
			into[key] = theirs
		}
	}
	maps.DeleteFunc(into, func(key K, ours V) bool {
		_, held := from[key]
		return !held && ours.Stamped().ModifyIndex <= splitAt
	})
}
