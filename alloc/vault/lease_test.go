package vault

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

// Vault grants the usual time or what is left of max_ttl, in whole seconds.
func TestLeaseIsReplacedWellBeforeItEndsAndNotNeedlessly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ttl := seconds(rapid.IntRange(10, 3600).Draw(t, "ttl"))
		limit := ttl + seconds(rapid.IntRange(0, 20_000).Draw(t, "more"))
		start := time.Unix(1e9, 0)
		held := newLease(start, ttl, true)
		for lasts := true; lasts; {
			now := held.Due
			if held.expired(now) {
				t.Fatalf("it is due at %v, having expired", now.Sub(start))
			}
			left := limit - now.Sub(start)
			held, lasts = held.renewed(now, min(ttl, left.Truncate(time.Second)))
			if !lasts && (left < ttl/6 || left > ttl/2+time.Second) {
				t.Fatalf("it is replaced with %v left", left)
			}
		}
	})
}

func TestLeasesThatBeginTogetherAreNotRenewedTogether(t *testing.T) {
	start, perMinute := time.Now(), map[time.Duration]int{}
	for range 1000 {
		minute := newLease(start, time.Hour, true).Due.Sub(start).Truncate(time.Minute)
		perMinute[minute]++
		if perMinute[minute] > 250 {
			t.Fatalf("over a quarter are due after %v", minute)
		}
	}
}
