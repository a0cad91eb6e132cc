package alloc

import (
	"context"
	"sync"
	"time"

	"caravan/internal/retry"
	"caravan/internal/times"
)

// workers is the goroutines that do a runner's waiting for it. They touch none of its state, and report by posting a
// function for the runner's goroutine to call.
type workers struct {
	ctx    context.Context
	cancel context.CancelFunc
	busy   sync.WaitGroup
	inbox  chan func()
	unread chan struct{} // closed once nothing reads the inbox
}

func newWorkers() *workers { return &workers{inbox: make(chan func()), unread: make(chan struct{})} }

// spawn starts a worker that lasts at most as long as the runner's loop.
func (w *workers) spawn(work func(ctx context.Context)) {
	w.busy.Go(func() { work(w.ctx) })
}

// spawnUntil starts a worker that also ends when cancel is called, which it must be.
func (w *workers) spawnUntil(work func(ctx context.Context)) (cancel context.CancelFunc) {
	ctx, cancel := context.WithCancel(w.ctx)
	w.busy.Go(func() { work(ctx) })
	return cancel
}

// post has the runner call report, and tells whether it will.
func (w *workers) post(report func()) bool {
	select {
	case w.inbox <- report:
		return true
	case <-w.ctx.Done():
		return false
	}
}

// stop ends all workers.
func (w *workers) stop() {
	close(w.unread)
	w.cancel()
	w.busy.Wait()
}

// forever is a number of tries that is never reached.
const forever = -1

// keepTrying calls try until it succeeds, has been tried that often, or ctx ends. It returns the last error.
func keepTrying(ctx context.Context, tries int, try func() error) error {
	pauses := retry.Backoff(50*time.Millisecond, 5*time.Second)
	for {
		err := try()
		tries--
		if err == nil || tries == 0 || retry.Sleep(ctx, pauses.NextBackOff()) != nil {
			return err
		}
	}
}

// timer gives one turn of a runner's loop a single present, and finds when the next turn is needed.
type timer struct {
	now  time.Time
	next time.Time // zero if nothing is ahead
}

// due reports whether a time has come, and otherwise asks for a turn when it does.
func (t *timer) due(at time.Time) bool {
	if !t.now.Before(at) {
		return true
	}
	t.next = times.Earliest(t.next, at)
	return false
}
