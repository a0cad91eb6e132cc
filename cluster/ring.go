package cluster

import (
	"cmp"
	"context"
	"slices"
	"time"

	"caravan/model"
)

// watchRing pings the next node in the ring, and now and then compares digests with each peer in turn.
func (c *Cluster) watchRing(ctx context.Context) error {
	ticker := time.NewTicker(pingEvery)
	defer ticker.Stop()
	var ring []*link
	clock := reading{c.options.Now(), time.Now()}
	for beat := 0; ; {
		select {
		case <-c.linksMoved:
			was := len(ring)
			ring = c.links()
			slices.SortFunc(ring, func(a, b *link) int { return cmp.Compare(a.node, b.node) })
			if len(ring) < was {
				// The lost peer's last pushes may have reached only some of the others.
				beat = 0
			}
			if len(ring) == 0 {
				ticker.Stop()
			} else if was == 0 {
				ticker.Reset(pingEvery)
			}
		case <-ticker.C:
			if len(ring) == 0 {
				ticker.Stop()
				continue
			}
			clock = c.watchClock(ctx, clock)
			next, _ := slices.BinarySearchFunc(ring, c.self, func(l *link, id model.NodeID) int { return cmp.Compare(l.node, id) })
			c.peer(ring[next%len(ring)].node).probe()
			if beat%int(compareEvery/pingEvery) == 0 {
				wake(ring[(next+int(time.Since(c.started)/compareEvery))%len(ring)].repair)
			}
			beat++
		case <-ctx.Done():
			return nil
		}
	}
}

// raiseAlarm tells the peers that one of them is silent. The nodes that watch the others may be gone too, as in a
// partition, so this node also looks at each itself.
func (c *Cluster) raiseAlarm(ctx context.Context, silent model.NodeID) {
	for _, l := range c.links() {
		if l.node != silent {
			c.peer(l.node).probe()
			c.tasks.Go(func() { alarmMethod.call(ctx, l, silent) }) //nolint:errcheck // Its own watcher will tell.
		}
	}
}

func (c *Cluster) receiveAlarm(_ context.Context, silent model.NodeID) (struct{}, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.peers[silent]; p != nil {
		wake(p.tips)
	}
	return struct{}{}, nil
}
