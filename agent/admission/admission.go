// Package admission is a node's side of placement: it answers the stewards' offers from the node's true state,
// keeps a runner for each alloc that it has accepted, and passes their orders on.
package admission

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"caravan/alloc"
	"caravan/cluster"
	"caravan/drivers"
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
	Drivers map[model.DriverName]drivers.Driver
	Now     func() time.Time
	// PortFree reports whether nothing outside Caravan holds a port.
	PortFree func(netip.AddrPort) bool
	// Rebuilding is set if the node has lost its state, so that its tasks may belong to allocs it has yet to hear of.
	Rebuilding bool
	// Accepted is called for each offer that is accepted, and Ended whenever an alloc's folder may have become garbage.
	Accepted, Ended func()
	Log             *slog.Logger
}

// Admission holds the allocs of one node. One goroutine decides; the runners only report.
type Admission struct {
	Options

	ready   bell.Bell
	pings   chan struct{}
	running sync.WaitGroup
	adopted chan struct{}

	// mu is never held while the store is used, since the store calls back with its own lock held.
	mu      sync.Mutex
	inbox   inbox
	tenants map[model.AllocID]*tenant
	// knowsAll is set once every task on the node is known to belong to a tenant.
	knowsAll bool
	// roomUnknown is set from the start until no task is left that the node cannot account for.
	roomUnknown bool
	strays      map[model.AllocID]bool // allocs without a runner whose tasks are being ended

	// The rest belongs to the goroutine of Run.
	byJob   map[model.JobKey]map[model.AllocID]*tenant
	usage   model.Usage // of the tenants: the truth that offers are judged by
	settled bool
	// recalled is set once the allocs that the node found on its own disk have been housed.
	recalled bool
	cutOff   time.Time // since when the node has had no majority
}

// tenant is an alloc that has been accepted and has not ended.
type tenant struct {
	job    model.JobKey
	grant  model.Grant
	runner *alloc.Runner    // nil while it waits to start after a reboot; guarded by mu
	given  *model.Placement // as last passed to the runner
	report *model.Report    // as last written; guarded by the store's lock
	// inherited is set if an earlier run of the agent accepted it.
	inherited bool
	// forgotten is set if the node lost its record, in a crash or to damage, and has it back from a peer.
	forgotten bool
	done      chan struct{} // closed when the runner has returned
}

// inbox is what has changed since the loop last looked.
type inbox struct {
	allocs   map[model.AllocID]bool
	jobs     map[model.JobKey]bool
	released []model.AllocID
	waiters  []chan struct{} // closed once the rest has been dealt with
	node     bool            // its drain, or who can be reached
	drivers  bool
}

// New returns an admission that holds nothing until it runs.
func New(options Options) *Admission {
	return &Admission{
		Options: options, ready: bell.New(), pings: make(chan struct{}), adopted: make(chan struct{}),
		inbox:   newInbox(),
		tenants: map[model.AllocID]*tenant{}, byJob: map[model.JobKey]map[model.AllocID]*tenant{},
		strays: map[model.AllocID]bool{}, roomUnknown: true,
	}
}

func newInbox() inbox { return inbox{allocs: map[model.AllocID]bool{}, jobs: map[model.JobKey]bool{}} }

// Run looks after the node's allocs until ctx ends, and leaves their tasks running.
func (ad *Admission) Run(ctx context.Context) error {
	defer ad.running.Wait()
	defer ad.Store.Watch(ad.note, store.KindPlacement.Topic(), store.KindReport.Topic(), store.KindJob.Topic(),
		store.KindVersion.Topic(), store.KindStewardship.Topic(), store.KindControl.Topic(),
		store.KindLiveness.Topic(), store.KindMember.Topic())()
	ad.lookAtAll()
	ad.step(ctx)
	ad.recalled = true
	close(ad.adopted)
	var due <-chan time.Time
	for settled := ad.Cluster.Settled(); ; {
		select {
		case <-settled:
			settled, ad.settled = nil, true
			ad.lookAtAll()
		case <-ad.ready:
			if wait := ad.step(ctx); wait > 0 {
				due = time.After(wait)
			}
		case <-due:
			ad.post(func(in *inbox) { in.node = true })
		case <-ad.pings:
		case <-ctx.Done():
			return nil
		}
	}
}

// Alive returns nil once the loop has been seen to turn.
func (ad *Admission) Alive(ctx context.Context) error {
	select {
	case ad.pings <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// AwaitAnswers waits, as far as ctx allows, until the offers that are in the store have been looked at.
func (ad *Admission) AwaitAnswers(ctx context.Context) {
	answered := make(chan struct{})
	ad.post(func(in *inbox) { in.waiters = append(in.waiters, answered) })
	select {
	case <-answered:
	case <-ctx.Done():
	}
}

// Adopted is closed once each alloc that was running when the agent started has its runner.
func (ad *Admission) Adopted() <-chan struct{} { return ad.adopted }

// DriverChanged tells admission that a driver has become usable, and may have tasks to account for.
func (ad *Admission) DriverChanged() { ad.post(func(in *inbox) { in.drivers = true }) }

// Runner returns the runner of an alloc that is live on this node, or nil.
func (ad *Admission) Runner(id model.AllocID) *alloc.Runner {
	ad.mu.Lock()
	defer ad.mu.Unlock()
	if t := ad.tenants[id]; t != nil {
		return t.runner
	}
	return nil
}

// MayRun reports whether an alloc may have processes on this node.
func (ad *Admission) MayRun(id model.AllocID) bool {
	ad.mu.Lock()
	defer ad.mu.Unlock()
	return !ad.knowsAll || ad.tenants[id] != nil || ad.strays[id]
}

func (ad *Admission) post(add func(*inbox)) {
	ad.mu.Lock()
	add(&ad.inbox)
	ad.mu.Unlock()
	ad.ready.Ring()
}

func (ad *Admission) note(_ *store.View, change store.Change) {
	switch change.Kind {
	case store.KindPlacement:
		if change.Node == ad.Node {
			ad.post(func(in *inbox) { in.allocs[change.Alloc] = true })
		}
	case store.KindReport:
		// A report that a peer kept from before a crash may come back, and displace this run's.
		if change.Node == ad.Node && !change.Own {
			ad.post(func(in *inbox) { in.allocs[change.Alloc] = true })
		}
	case store.KindJob, store.KindVersion, store.KindStewardship:
		ad.post(func(in *inbox) { in.jobs[change.Job] = true })
	default:
		ad.post(func(in *inbox) { in.node = true })
	}
}

func (ad *Admission) lookAtAll() {
	ad.lookAtAllocs()
	ad.post(func(in *inbox) { in.node, in.drivers = true, true })
}

func (ad *Admission) lookAtAllocs() {
	ad.Store.Read(func(v *store.View) {
		ad.post(func(in *inbox) {
			for _, a := range v.AllocsOn(ad.Node) {
				in.allocs[a.ID] = true
			}
			for _, report := range v.Reports(ad.Node) {
				in.allocs[report.Alloc] = true
			}
			// The first sync may have deleted every record of a tenant that waited for it.
			for id := range ad.tenants {
				in.allocs[id] = true
			}
		})
	})
}

// step deals with all that is in the inbox, and returns how soon time alone may call for more.
func (ad *Admission) step(ctx context.Context) time.Duration {
	var in inbox
	var majority bool
	ad.mu.Lock()
	in, ad.inbox = ad.inbox, newInbox()
	ad.mu.Unlock()
	if in.node {
		majority = ad.Cluster.Standing().Majority(cluster.Fenced(0))
	}

	// Room is freed first: an offer may have been made on the strength of it.
	for _, id := range in.released {
		ad.release(id)
		in.allocs[id] = true
	}
	ad.Store.Write(func(tx *store.Tx) {
		for key := range in.jobs {
			ad.addFamily(tx.View, key, in.allocs)
		}
		ad.review(ctx, tx, in.allocs)
		if in.node || len(in.released) > 0 {
			ad.tendControl(tx)
		}
	})
	for _, waiter := range in.waiters {
		close(waiter)
	}
	if ad.settled && (in.drivers || in.node && ad.Rebuilding) {
		ad.stopStrays(ctx)
	}
	if len(in.released) > 0 || len(in.jobs) > 0 {
		ad.Ended()
	}
	if in.node {
		return ad.stopIfCutOff(majority)
	}
	return 0
}

// addFamily adds this node's allocs of a job, and of the jobs that share its term.
func (ad *Admission) addFamily(v *store.View, key model.JobKey, ids map[model.AllocID]bool) {
	for id := range ad.byJob[key] {
		ids[id] = true
	}
	for _, a := range v.Allocs(key) {
		if a.Node == ad.Node && a.Report == nil {
			ids[a.ID] = true
		}
	}
	for _, child := range v.Children(key) {
		ad.addFamily(v, child.Key, ids)
	}
}
