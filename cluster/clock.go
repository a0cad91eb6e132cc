package cluster

import (
	"context"
	"slices"
	"time"

	"caravan/model"
)

// Reading is a node's wall clock, and when it was read by this node's monotonic one.
type Reading struct{ wall, at time.Time }

// NewReading notes what a wall clock reads now.
func NewReading(wall time.Time) Reading { return Reading{wall, time.Now()} }

// JumpedTo reports whether the clock has been set since the reading, given what it reads now.
func (r Reading) JumpedTo(wall time.Time) bool {
	return wall.Round(0).Sub(r.wall.Round(0).Add(time.Since(r.at))).Abs() > time.Second
}

// watchClock tells the peers if this node's clock has been set since a reading, and returns a fresh one. They would
// otherwise go by the old time until they next compared digests with this node, which in a large cluster is rare.
func (c *Cluster) watchClock(ctx context.Context, last Reading) Reading {
	now := c.options.Now()
	if last.JumpedTo(now) {
		c.options.Changed()
		for _, l := range c.links() {
			c.tasks.Go(func() { clockMethod.call(ctx, l, now) }) //nolint:errcheck // The next link brings the time too.
		}
	}
	return NewReading(now)
}

func (c *Cluster) receiveClock(_ context.Context, l *link, wall time.Time) (struct{}, error) {
	c.peer(l.node).readClock(wall)
	return struct{}{}, nil
}

func (p *peer) readClock(wall time.Time) {
	c := p.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	jumped := p.clock.JumpedTo(wall)
	p.clock, c.standing = NewReading(wall), nil
	if jumped {
		c.changed()
	}
}

// Clock returns what the peer's wall clock reads when this node's reads now.
func (p Peer) Clock(now time.Time) time.Time {
	if p.Reading.at.IsZero() {
		return now
	}
	return p.Reading.wall.Add(time.Since(p.Reading.at))
}

// Timed is a [Witness] that counts each node whose clock has been read, however long ago.
func (p Peer) Timed() bool { return p.own || !p.Reading.at.IsZero() }

// Latest returns the time by the fastest clock in reach, when this node's reads now.
func (s *Standing) Latest(now time.Time) time.Time {
	latest := now.Round(0)
	for _, p := range s.Peers {
		if theirs := p.Clock(now).Round(0); p.Liveness == model.Reachable && theirs.After(latest) {
			latest = theirs
		}
	}
	return latest
}

// Agreed returns the latest time that the clocks of a majority have reached, when this node's reads now. No
// minority of wrong clocks can move it ahead. It reports false without a majority of witnesses.
func (s *Standing) Agreed(now time.Time, counts Witness) (time.Time, bool) {
	if !s.Majority(counts) {
		return time.Time{}, false
	}
	var times []time.Time
	for _, id := range s.Roster {
		if p := s.Node(id); counts(p) {
			times = append(times, p.Clock(now).Round(0))
		}
	}
	slices.SortFunc(times, func(a, b time.Time) int { return b.Compare(a) })
	return times[min(len(s.Roster)/2, len(times)-1)], true
}
