// Package admission is a node's side of placement: it answers the stewards' offers from the node's true state,
// keeps a runner for each alloc that it has accepted, and passes their orders on.
//
// It has one rule: room is held until the drivers confirm that an alloc's tasks are gone, and unknown counts as held.
// Without it: a job is purged, and the agent crashes before it has stopped the task. The next agent cannot reach the
// driver, takes the silence for "no task", and says that the alloc has ended. It then gives the task's port and memory
// to another. So an alloc whose job is gone holds its grant until every driver has answered. A task that no report
// accounts for, or a driver that has yet to list its tasks, might take up anything, and holds the whole node.
//
// The decisions are made by a state machine, in machine.go, review.go and offer.go: an event goes in, and writes and
// effects come out. The transcripts in testdata show it at work. The loop in loop.go feeds it and does as it says.
package admission

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"caravan/alloc"
	"caravan/cluster"
	"caravan/internal/bell"
	"caravan/model"
	"caravan/store"
)

// Options is what admission needs from its node.
type Options struct {
	Node    model.NodeID
	BootID  string
	Store   *store.Store
	Cluster *cluster.Cluster
	Runners *alloc.Node
	Now     func() time.Time
	// PortFree reports whether nothing outside Caravan holds a port. Nil takes it that nothing does.
	PortFree func(netip.AddrPort) bool
	// Rebuilding is set if the node has lost its state, so that its tasks may belong to allocs it has yet to hear of.
	Rebuilding bool
	// Accepted is called for each offer that is accepted, and Ended whenever an alloc's folder may have become garbage.
	// Neither may block or use the store.
	Accepted, Ended func()
	Log             *slog.Logger
}

// Admission holds the allocs of one node.
type Admission struct {
	Options

	events        chan event
	turns         chan chan struct{} // each is closed once the loop has dealt with the changes so far
	recordChanged bell.Bell
	driverChanged bell.Bell
	adopted       chan struct{}
	background    sync.WaitGroup
	// spawn starts work that ends with Run.
	spawn func(work func(context.Context))

	// The store's lock guards the rest, since each step of the machine is one write.
	machine *machine
	changes recordsChanged // since the loop last looked
	runners map[model.AllocID]*runner
}

// runner is an alloc's runner, and a channel that is closed when it has returned.
type runner struct {
	*alloc.Runner
	done chan struct{}
}

// New returns an admission that holds nothing until it runs.
func New(options Options) *Admission {
	return &Admission{
		Options: options,
		events:  make(chan event), turns: make(chan chan struct{}), adopted: make(chan struct{}),
		recordChanged: bell.New(), driverChanged: bell.New(),
		machine: newMachine(options.Node, options.BootID),
		changes: recordsChanged{jobs: map[model.JobKey]bool{}},
		runners: map[model.AllocID]*runner{},
	}
}

// Alive returns nil once the loop has been seen to turn.
func (ad *Admission) Alive(ctx context.Context) error {
	ad.AwaitAnswers(ctx)
	return context.Cause(ctx)
}

// AwaitAnswers waits, as far as ctx allows, until the offers that are in the store have been looked at.
func (ad *Admission) AwaitAnswers(ctx context.Context) {
	turned := make(chan struct{})
	select {
	case ad.turns <- turned:
	case <-ctx.Done():
	}
	select {
	case <-turned:
	case <-ctx.Done():
	}
}

// Adopted is closed once each alloc that was running when the agent started has its runner.
func (ad *Admission) Adopted() <-chan struct{} { return ad.adopted }

// DriverChanged tells admission that a driver has become usable, and may have tasks to account for.
func (ad *Admission) DriverChanged() { ad.driverChanged.Ring() }

// Runner returns the runner of an alloc that is live on this node, or nil. It must not be called inside a read or
// a write of the store.
func (ad *Admission) Runner(id model.AllocID) *alloc.Runner {
	return store.Get(ad.Store, func(*store.View) *alloc.Runner {
		if r := ad.runners[id]; r != nil {
			return r.Runner
		}
		return nil
	})
}

// MayRun reports whether an alloc may have processes on this node. It must be called inside a read of the store, and
// agrees with that view.
func (ad *Admission) MayRun(_ *store.View, id model.AllocID) bool { return ad.machine.mayRun(id) }

// Publish stores a runner's report.
func (ad *Admission) Publish(report *model.Report) {
	ad.Store.Write(func(tx *store.Tx) {
		ad.step(tx, runnerReported{report, ad.runners[report.Alloc].HasWatched()})
	})
}

// Stop ends an alloc that has a runner on this node, and does nothing to any other. The cause is in the alloc's report
// when it returns, and on disk before any signal. It must not be called inside a read or a write of the store.
func (ad *Admission) Stop(id model.AllocID, stop model.Stop) {
	ad.Store.Write(func(tx *store.Tx) { ad.step(tx, stopAsked{id, stop}) })
}

// handOverDeadline is how long a machine that is shutting down waits for other nodes to take its services.
const handOverDeadline = 20 * time.Second

// PowerOff stops every task, because the machine is going off. The node's phase must say so already, which has
// the stewards move its replicated services first. None of the kills counts as a failure.
func (ad *Admission) PowerOff(ctx context.Context) {
	othersServe := store.Get(ad.Store, func(v *store.View) bool {
		return slices.ContainsFunc(v.Nodes(), func(n *model.NodeState) bool {
			return n.ID != ad.Node && n.Liveness == model.Reachable && n.Phase == model.Serving && n.Eligible()
		})
	})
	if othersServe {
		deadline, cancel := context.WithTimeout(ctx, handOverDeadline)
		defer cancel()
		ad.Store.Until(deadline, ad.handedOver, store.KindReport.Topic(), store.KindLedger.Topic()) //nolint:errcheck // What is left stops anyway.
	}
	var stopping []*runner
	ad.Store.Write(func(tx *store.Tx) {
		ad.step(tx, poweringOff{othersServe})
		for _, r := range ad.runners {
			stopping = append(stopping, r)
		}
	})
	for _, r := range stopping {
		select {
		case <-r.done:
		case <-ctx.Done():
		}
	}
}

// handedOver reports whether each replicated alloc has been told to stop, or has no other node to go to.
func (ad *Admission) handedOver(v *store.View) bool {
	return !slices.ContainsFunc(v.AllocsOn(ad.Node), func(a *model.Alloc) bool {
		return a.Report != nil && a.Report.Live() && a.Cause() == "" && a.Replicated() &&
			!slices.ContainsFunc(v.Ledger(a.Job).Waiting, func(w model.Shortfall) bool { return w.Group == a.Group && w.Gate == "" })
	})
}
