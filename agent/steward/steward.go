package steward

import (
	"context"
	"crypto/rand"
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

	inbox   *inbox
	turns   chan func()
	stopped chan struct{}
	started time.Time
	machine *machine // belongs to the goroutine of Run
	crashed sync.Map // has the keys of the jobs that are set aside
}

// New returns a steward, and has the cluster serve it. Call it before the cluster runs.
func New(options Options) *Steward {
	var seed [32]byte
	rand.Read(seed[:])
	s := &Steward{
		Options: options, inbox: newInbox(options.Node), turns: make(chan func()), stopped: make(chan struct{}),
		started: time.Now(), machine: newMachine(options.Node, options.Retention, seed),
	}
	requestMethod.Serve(s.Cluster, s.serve)
	collectMethod.Serve(s.Cluster, s.serveCollect)
	return s
}

// Run does the steward's work until ctx ends. It begins once the node has had the chance to sync with a peer.
func (s *Steward) Run(ctx context.Context) error {
	defer close(s.stopped)
	select {
	case <-s.Cluster.Settled():
	case <-ctx.Done():
		return nil
	}
	defer s.Store.Watch(s.inbox.note, store.Topic{})()
	s.Store.Read(s.inbox.start)
	sweep, alarm := time.NewTicker(sweepEvery), time.NewTimer(longestSleep)
	defer sweep.Stop()
	defer alarm.Stop()
	atOnce := make(chan struct{})
	close(atOnce)
	for {
		// News goes first, so that the machine knows what its own last writes did, such as that a job now waits.
		select {
		case <-s.inbox.ready:
			s.handle(s.inbox.take())
		default:
		}
		var queued <-chan struct{}
		if s.machine.agenda.busy() {
			queued = atOnce
		}
		alarm.Reset(s.machine.agenda.sleep(time.Since(s.started)))
		select {
		case turn := <-s.turns:
			turn()
		case <-s.inbox.ready:
			s.handle(s.inbox.take())
		case <-alarm.C:
			s.handle(s.inbox.take())
		case <-queued:
			s.pass(jobDue{key: s.machine.agenda.next(), throttled: true})
		case <-sweep.C:
			s.handle(sweepDue{})
		case <-ctx.Done():
			return nil
		}
	}
}

// handle gives the machine an event, does what it says, and goes on with the events that follow.
func (s *Steward) handle(e event) (out output) {
	in := input{now: s.Now(), uptime: time.Since(s.started), waived: s.Waived()}
	if _, slow := e.(jobRead); slow {
		out = s.machine.step(in, e)
	} else {
		s.Cluster.Observe(func(standing *cluster.Standing, v *store.View) {
			in.standing, in.view = standing, v
			out = s.machine.step(in, e)
		})
	}
	stored := true
	if len(out.writes) > 0 {
		s.Store.Write(func(tx *store.Tx) { stored = out.store(tx) })
	}
	if !stored {
		s.inbox.noteStale(out.premises)
		return output{}
	}
	if out.fence {
		s.Cluster.Fence(s.Store.Written().Index)
	}
	if job := out.reverted; job != nil {
		s.Log.Warn("reverting a failed deployment", "job", job.Key, "version", job.Version)
	}
	for _, key := range out.forgotten {
		s.crashed.Delete(key)
	}
	if out.then != nil {
		s.handle(out.then)
	}
	return out
}

func (s *Steward) pass(due jobDue) {
	s.guard(due.key, func() { s.handle(due) }) //nolint:errcheck // It is logged, and shown in status.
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
	case <-s.stopped:
		return errStopping
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
