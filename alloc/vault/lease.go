package vault

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/cenkalti/backoff/v7"

	"caravan/internal/bell"
)

// lease is the time for which a token or a secret holds. The zero value is for one that does not end.
type lease struct {
	// TTL is the time that was first granted.
	TTL       time.Duration
	Expires   time.Time
	Renewable bool
	// Due is when it is to be renewed or, if it cannot be, replaced.
	Due time.Time
}

// newLease begins a lease at the time when it was asked for, which is no later than when Vault began it.
func newLease(asked time.Time, ttl time.Duration, renewable bool) lease {
	if ttl <= 0 {
		return lease{}
	}
	return lease{TTL: ttl, Renewable: renewable}.lasting(asked, ttl)
}

// lasting picks a due time at random, so that tasks which started together do not renew together. A renewal comes early,
// which leaves time to ride out an outage. A replacement comes late, since it may restart the task.
func (l lease) lasting(asked time.Time, ttl time.Duration) lease {
	earliest := 0.7
	if l.Renewable {
		earliest = 0.5
	}
	l.Expires, l.Due = asked.Add(ttl), asked.Add(portion(ttl, earliest, earliest+0.15))
	return l
}

// renewed returns the lease after a renewal, and whether that was worth having. Near its max_ttl, Vault grants only
// what is left. With a ttl of 1h and a max_ttl of 2h, say, the renewal at 105 minutes grants 15, and each later one would
// grant less. So a grant of under half the usual time means that the lease must be replaced now, while it still holds.
func (l lease) renewed(asked time.Time, granted time.Duration) (next lease, lasts bool) {
	return l.lasting(asked, granted), granted >= l.TTL/2
}

func (l lease) ends() bool { return !l.Expires.IsZero() }

func (l lease) expired(now time.Time) bool { return l.ends() && !now.Before(l.Expires) }

func (l lease) mayRenew(now time.Time) bool { return l.Renewable && !l.expired(now) }

// portion returns a random part of a time, between two fractions of it.
func portion(whole time.Duration, least, most float64) time.Duration {
	return time.Duration(float64(whole) * (least + (most-least)*rand.Float64()))
}

func seconds(count int) time.Duration { return time.Duration(count) * time.Second }

// newPauses returns the pauses between tries. They are random, so that a Vault which comes back is not met by all at once.
func newPauses() backoff.BackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval: 250 * time.Millisecond, Multiplier: 2, MaxInterval: 10 * time.Second, RandomizationFactor: 0.5,
	}
}

// sleep waits until a time, which for zero never comes, or until a bell rings. It reports whether ctx is still alive.
func sleep(ctx context.Context, until time.Time, wake bell.Bell) bool {
	var alarm <-chan time.Time
	if !until.IsZero() {
		alarm = time.After(time.Until(until))
	}
	select {
	case <-ctx.Done():
	case <-alarm:
	case <-wake:
	}
	return ctx.Err() == nil
}
