package steward

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"caravan/cluster"
	"caravan/gc"
	"caravan/model"
	"caravan/store"
)

// Options is what a steward needs from its node.
type Options struct {
	Node    model.NodeID
	Store   *store.Store
	Cluster *cluster.Cluster
	Now     func() time.Time
	// Waived reports whether the operator has lifted the need for a majority.
	Waived    func() bool
	Retention gc.Retention
	Log       *slog.Logger
}

// Steward looks after the jobs that fall to one node. One goroutine takes requests and reconciles, so each job's
// changes happen in one order, and each placement is made knowing of all before it.
type Steward struct {
	Options

	inbox *inbox
	turns chan func()

	// The rest belongs to the goroutine of Run.
	tenures  map[model.JobKey]tenure // by family
	jobs     map[model.JobKey]*memo
	queue    queue
	receipts receipts
	fencing  map[model.JobKey]bool                 // jobs that wait for a fence or a majority
	yielding map[model.JobKey]time.Time            // jobs that leave room to others, and since when
	perNode  map[model.JobKey]bool                 // system and sysbatch jobs that are not dead
	dead     map[model.JobKey]map[string]time.Time // by parent, since when each child has been dead
	remains  map[model.JobKey]bool                 // what the last sweep found without a job
	drift    time.Duration                         // how far the majority's clocks are ahead of this node's, during a request
	clock    cluster.Reading                       // of this node's own, to tell when it is set

	crashMu sync.Mutex
	crashed map[model.JobKey]bool
}

// memo is what the steward remembers about one job between passes. All of it may be lost.
type memo struct {
	timer     *time.Timer
	due       time.Time // of the timer
	notBefore time.Time
	collected time.Time
	deadSince time.Time
	tick      *claimedTick
	// noDelay was asked for along with a stop, and applies to the next pass.
	noDelay bool
}

// New returns a steward, and has the cluster serve it. Call it before the cluster runs.
func New(options Options) *Steward {
	s := &Steward{
		Options: options, inbox: newInbox(options.Node), turns: make(chan func()),
		tenures: map[model.JobKey]tenure{}, jobs: map[model.JobKey]*memo{},
		fencing: map[model.JobKey]bool{}, yielding: map[model.JobKey]time.Time{}, perNode: map[model.JobKey]bool{},
		dead: map[model.JobKey]map[string]time.Time{}, crashed: map[model.JobKey]bool{},
	}
	requestMethod.Serve(s.Cluster, s.serve)
	collectMethod.Serve(s.Cluster, s.serveCollect)
	return s
}

// Run does the steward's work until ctx ends. It begins once the node has had the chance to sync with a peer.
func (s *Steward) Run(ctx context.Context) error {
	defer close(s.inbox.closed)
	select {
	case <-s.Cluster.Settled():
	case <-ctx.Done():
		return nil
	}
	defer s.Store.Watch(s.inbox.note, store.Topic{})()
	s.Store.Read(s.inbox.start)
	sweep := time.NewTicker(sweepEvery)
	defer sweep.Stop()
	busy := make(chan struct{})
	close(busy)
	for {
		var queued <-chan struct{}
		if s.queue.Len() > 0 {
			queued = busy
		}
		select {
		case turn := <-s.turns:
			turn()
		case <-s.inbox.ready:
			s.sort(s.inbox.take())
		case <-queued:
			s.pass(s.queue.next())
		case <-sweep.C:
			s.sweep()
			s.receipts.age()
		case <-ctx.Done():
			for key := range s.jobs {
				s.drop(key)
			}
			return nil
		}
	}
}

// StandingChanged tells the steward that a fence has advanced, or a peer has come or gone. It does not block.
func (s *Steward) StandingChanged() { s.inbox.flag(func(n *news) { n.standing = true }) }

// Alive returns nil once the steward's loop has been seen to turn.
func (s *Steward) Alive(ctx context.Context) error { return s.turn(ctx, func() {}) }

var errStopping = model.Unavailable.Errorf("the agent is stopping")

// turn runs work on the steward's goroutine.
func (s *Steward) turn(ctx context.Context, work func()) error {
	done := make(chan struct{})
	select {
	case s.turns <- func() { defer close(done); work() }:
		<-done
		return nil
	case <-s.inbox.closed:
		return errStopping
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// write is Store.Write for changes that the steward need not be told of.
func (s *Steward) write(change func(*store.Tx)) {
	s.Store.Write(func(tx *store.Tx) {
		s.inbox.own = true
		defer func() { s.inbox.own = false }()
		change(tx)
	})
}

func (s *Steward) memo(key model.JobKey) *memo {
	if s.jobs[key] == nil {
		s.jobs[key] = new(memo)
	}
	return s.jobs[key]
}

// drop forgets a job that is gone, or has another steward now.
func (s *Steward) drop(key model.JobKey) {
	if m := s.jobs[key]; m != nil && m.timer != nil {
		m.timer.Stop()
	}
	delete(s.jobs, key)
	delete(s.fencing, key)
	delete(s.yielding, key)
	delete(s.perNode, key)
	delete(s.dead, key)
}
