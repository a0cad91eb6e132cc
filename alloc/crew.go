package alloc

import (
	"context"
	"sync"
	"time"

	backoff "caravan/internal/retry"
)

// crew is the helpers that do a runner's waiting for it. They touch none of its state, and report by posting a
// function for the runner's goroutine to call.
type crew struct {
	ctx     context.Context
	dismiss context.CancelFunc
	busy    sync.WaitGroup
	inbox   chan func()
}

// spawn starts a helper that lasts at most as long as the crew.
func (c *crew) spawn(work func(ctx context.Context)) {
	c.busy.Go(func() { work(c.ctx) })
}

// spawnUntil starts a helper that also ends when cancel is called, which it must be.
func (c *crew) spawnUntil(work func(ctx context.Context)) (cancel context.CancelFunc) {
	ctx, cancel := context.WithCancel(c.ctx)
	c.busy.Go(func() { work(ctx) })
	return cancel
}

// post has the runner call report, and tells whether it will.
func (c *crew) post(report func()) bool {
	select {
	case c.inbox <- report:
		return true
	case <-c.ctx.Done():
		return false
	}
}

// disband ends all helpers.
func (c *crew) disband() {
	c.dismiss()
	c.busy.Wait()
}

// forever is a number of tries that is never reached.
const forever = -1

// retry calls try until it succeeds, has been tried that often, or ctx ends. It returns the last error.
func retry(ctx context.Context, tries int, try func() error) error {
	pauses := backoff.Backoff(50*time.Millisecond, 5*time.Second)
	for {
		err := try()
		tries--
		if err == nil || tries == 0 || backoff.Sleep(ctx, pauses.NextBackOff()) != nil {
			return err
		}
	}
}

// agenda gives one pass over a runner's state a single present, and finds when the next pass is needed.
type agenda struct {
	now  time.Time
	next time.Time // zero if nothing is ahead
}

// due reports whether a time has come, and otherwise asks for a pass when it does.
func (a *agenda) due(at time.Time) bool {
	if !a.now.Before(at) {
		return true
	}
	if a.next.IsZero() || at.Before(a.next) {
		a.next = at
	}
	return false
}
