// Package retry has the pauses between the tries of something that keeps failing, or that is done again and again.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// Backoff returns pauses that begin at first, and double until they reach longest. They have no jitter, so that a
// seed of the simulation replays exactly.
func Backoff(first, longest time.Duration) backoff.BackOff {
	return &backoff.ExponentialBackOff{InitialInterval: first, Multiplier: 2, MaxInterval: longest}
}

// Sleep waits for a pause to pass or ctx to end, and returns the error of ctx.
func Sleep(ctx context.Context, pause time.Duration) error {
	if pause > 0 {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
