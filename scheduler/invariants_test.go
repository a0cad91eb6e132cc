package scheduler_test

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"caravan/model"
	"caravan/scheduler"
)

// checkPlan holds a plan to all that must be true of every plan, in transcripts and random histories alike.
func checkPlan(t tester, in scheduler.Input, plan scheduler.Plan) {
	t.Helper()
	expectSame(t, "the order of the input matters", plan, scheduler.Reconcile(shuffled(in)))
	expectSame(t, "the preview differs from the run", plan, scheduler.Preview(in).Plan)
	checkDropping(t, in, plan)
	scheduler.Why(in)

	before := map[model.AllocID]*model.Alloc{}
	for _, a := range in.Allocs {
		before[a.ID] = a
	}
	for _, id := range plan.Withdraw {
		a := before[id]
		ownClaim := a.Claim != nil && a.Term == in.Authority.Term
		void := a.Report == nil && a.Term < in.Authority.Term && nodeOf(in, a.Node).Liveness == model.Reachable
		if !a.Refused() && !ownClaim && !void {
			t.Fatalf("%s is withdrawn, though it may be running", a.Name())
		}
	}
	for _, p := range plan.Placements {
		if p.Term != in.Authority.Term {
			t.Fatalf("%s is written under another term", p.Name())
		}
		switch was := before[p.ID]; {
		case was == nil:
			checkStart(t, in, plan, p, before)
		case nodeOf(in, p.Node).Liveness != model.Reachable && p.Stop == nil:
			t.Fatalf("%s is amended though its node cannot be reached", p.Name())
		case p.Stop != nil && p.Stop.Cause == model.CauseScaledDown && in.Job.Type == model.Service:
			checkScaleDown(t, in, plan, was)
		}
	}
}

func expectSame(t tester, problem string, want, got scheduler.Plan) {
	t.Helper()
	if !reflect.DeepEqual(want, got) {
		t.Fatalf("%s:\n%s", problem, cmp.Diff(want, got, cmpopts.IgnoreFields(model.PortBinding{}, "IP")))
	}
}

func shuffled(in scheduler.Input) scheduler.Input {
	random := rand.New(rand.NewPCG(in.Seed, 1))
	in.Allocs, in.Nodes = shuffle(random, in.Allocs), shuffle(random, in.Nodes)
	in.Versions, in.Deployments = shuffle(random, in.Versions), shuffle(random, in.Deployments)
	return in
}

func shuffle[T any](random *rand.Rand, items []T) []T {
	items = slices.Clone(items)
	random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

func nodeOf(in scheduler.Input, id model.NodeID) *model.NodeState {
	return in.Nodes[slices.IndexFunc(in.Nodes, func(n *model.NodeState) bool { return n.ID == id })]
}

// checkDropping checks that without the droppable records, the same allocs start and stop in the same places.
// Generations only order the records that there are, and may differ.
func checkDropping(t tester, in scheduler.Input, plan scheduler.Plan) {
	t.Helper()
	droppable := scheduler.Droppable(in)
	if len(droppable) == 0 {
		return
	}
	in.Allocs = slices.DeleteFunc(slices.Clone(in.Allocs), func(a *model.Alloc) bool { return slices.Contains(droppable, a.ID) })
	decisions := func(plan scheduler.Plan) scheduler.Plan {
		placements := plan.Placements
		plan.Placements = nil
		for _, p := range placements {
			decision := *p
			decision.Generation = 0
			madeHead := slices.ContainsFunc(in.Allocs, func(a *model.Alloc) bool {
				before := *a.Placement
				before.Term, before.Generation = p.Term, 0
				return reflect.DeepEqual(before, decision)
			})
			if !madeHead {
				plan.Placements = append(plan.Placements, &decision)
			}
		}
		slices.SortFunc(plan.Placements, func(a, b *model.Placement) int { return strings.Compare(string(a.ID), string(b.ID)) })
		return plan
	}
	expectSame(t, "dropping records changes the plan", decisions(plan), decisions(scheduler.Reconcile(in)))
}

// checkSettled checks that nothing is left to do once a plan is stored.
func checkSettled(t tester, in scheduler.Input, stored scheduler.Plan) {
	t.Helper()
	in.Authority.Confirmed = nil
	again := scheduler.Reconcile(in)
	want := scheduler.Plan{
		Revert: stored.Revert, Deployment: stored.Deployment, Waiting: stored.Waiting, Pending: stored.Pending, Wake: stored.Wake,
		Preparing: stored.Preparing, RestartsHeld: stored.RestartsHeld,
	}
	expectSame(t, "reconciling twice changes something", want, again)
}

func checkStart(t tester, in scheduler.Input, plan scheduler.Plan, p *model.Placement, before map[model.AllocID]*model.Alloc) {
	t.Helper()
	node := nodeOf(in, p.Node)
	hasHome := checkHome(t, in, p) || slices.ContainsFunc(in.Nodes, func(n *model.NodeState) bool { return len(n.Orders) > 0 })
	if node.Liveness != model.Reachable || !node.Eligible() && !p.Stays || node.Health.Pressure == model.Critical || node.Phase != model.Serving {
		t.Fatalf("%s is offered to %s, which takes no work", p.Name(), node.Name)
	}
	usage := node.Usage
	for _, id := range plan.Withdraw {
		if a := before[id]; a.Node == p.Node && a.Report == nil {
			usage = usage.Without(a.Asks)
		}
	}
	for _, other := range plan.Placements {
		if other.Node == p.Node && before[other.ID] == nil {
			usage = usage.With(other.Asks)
		}
	}
	checkFits(t, node, usage)

	if original := before[p.Previous]; original != nil && !original.Ended() && !hasHome && !replicated(in, p.Group) {
		claimed := p.Claim != nil && p.Claim.Without == original.Node && in.Authority.Majority(original.Node)
		if !claimed && !in.Authority.Waived && !nodeOf(in, original.Node).Control.Forgotten {
			t.Fatalf("%s gets a stand-in without a claim", p.Name())
		}
	}
	for _, attempt := range p.Reschedules {
		// One side of a partition may collect a report while the other writes its placement anew.
		if a := before[attempt.Alloc]; a != nil && a.Report != nil && !a.Cause().Failure() {
			t.Fatalf("%s spent an attempt on an alloc that ended as %q", p.Name(), a.Cause())
		}
	}
	for _, a := range in.Allocs {
		sameSlot := a.Group == p.Group && a.Index == p.Index && (a.Node == p.Node || !in.Job.Type.PerNode())
		if !sameSlot || a.Refused() || slices.Contains(plan.Withdraw, a.ID) || a.Canary || p.Canary {
			continue
		}
		overlaps := !a.Ended() && nodeOf(in, a.Node).Liveness != model.Unreachable && !nodeOf(in, a.Node).Control.Forgotten
		if overlaps && p.From == "" && !replicated(in, p.Group) {
			t.Fatalf("%s is placed while its slot has an alloc that has not ended", p.Name())
		}
		if in.Job.Type.Finishes() && a.Cause() == model.CauseFinished && a.Revision == p.Revision {
			t.Fatalf("%s runs again, though it has finished", p.Name())
		}
	}
}

func checkFits(t tester, node *model.NodeState, usage model.Usage) {
	t.Helper()
	capacity := node.Capacity()
	if usage.CPU+usage.Cores*capacity.CPU/capacity.Cores > capacity.CPU || usage.MemoryMB > capacity.MemoryMB || usage.DiskMB > capacity.DiskMB {
		t.Fatalf("%s is overcommitted: %+v", node.Name, usage.Resources)
	}
	for _, port := range usage.Ports {
		holders := usage.Holders(port.Port)
		sameAddress := func(other model.PortBinding) bool { return other.IP.IsValid() && other.IP == port.IP }
		if port.Port != 0 && (len(holders) > max(1, len(node.Addresses(port.HostNetwork))) ||
			len(slices.DeleteFunc(slices.Clone(holders), func(p model.PortBinding) bool { return !sameAddress(p) })) > 1) {
			t.Fatalf("port %d of %s is given out twice", port.Port, node.Name)
		}
	}
}

// checkScaleDown checks that a sound alloc is stopped only if every alloc that stays is sound too.
func checkScaleDown(t tester, in scheduler.Input, plan scheduler.Plan, stopped *model.Alloc) {
	t.Helper()
	sound := func(a *model.Alloc) bool {
		node := nodeOf(in, a.Node)
		return node.Liveness != model.Unreachable && node.Control.Drain == nil && node.Phase != model.ShuttingDown &&
			a.Report != nil && !a.Ended() && a.Report.Health.Verdict == model.Healthy &&
			(a.Report.Services == nil || a.Report.Services[0].Healthy())
	}
	inMove := func(a *model.Alloc) bool {
		return slices.ContainsFunc(in.Allocs, func(b *model.Alloc) bool {
			return b != a && b.Group == a.Group && b.Index == a.Index && !b.Ended()
		})
	}
	if !sound(stopped) || stopped.Canary || inMove(stopped) || in.Job.Group(stopped.Group) == nil {
		return
	}
	for _, a := range in.Allocs {
		touched := slices.Contains(plan.Withdraw, a.ID) ||
			slices.ContainsFunc(plan.Placements, func(p *model.Placement) bool { return p.ID == a.ID && p.Stop != nil })
		if a.Group == stopped.Group && a.Listed() && a.Cause() == "" && !a.Canary && !touched && !sound(a) && !inMove(a) {
			t.Fatalf("sound %s is stopped while %s stays", stopped.Name(), a.Name())
		}
	}
}

func replicated(in scheduler.Input, name string) bool {
	group := in.Job.Group(name)
	data := in.Job.PresumedData(group)
	if len(group.Volumes) > 0 && in.Nodes[0].HostVolumes[group.Volumes[0].Source].Shared {
		data = model.SharedData
	}
	return group.Replicated(in.Job.Type, data)
}
