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
	clock := NewReading(c.options.Now())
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
				c.beat.Store(0)
			} else if was == 0 {
				ticker.Reset(pingEvery)
			}
		case <-ticker.C:
			if len(ring) == 0 {
				ticker.Stop()
				continue
			}
			c.noteBeat()
			clock = c.watchClock(ctx, clock)
			next, _ := slices.BinarySearchFunc(ring, c.self, func(l *link, id model.NodeID) int { return cmp.Compare(l.node, id) })
			c.peer(ring[next%len(ring)].node).probe()
			if beat%int(compareEvery/pingEvery) == 0 {
				ring[(next+int(time.Since(c.started)/compareEvery))%len(ring)].repair.Ring()
			}
			beat++
		case <-ctx.Done():
			return nil
		}
	}
}

// wasStalled reports whether this process has been stalled for so long that its peers may have given it up. It
// must then carry out no request that was waiting for it:
//
//  1. A peer sends "scale to 2" here, and this process stalls.
//  2. The peer gives this node up and has another carry the request out, and then "scale to 5".
//  3. This process wakes, reads "scale to 2", and undoes the later request.
func (c *Cluster) wasStalled() bool {
	beat := time.Duration(c.beat.Load())
	return beat != 0 && time.Since(c.started)-beat > giveUpAfter
}

// noteBeat ends a stall by closing every link, so that the node syncs before it acts again.
func (c *Cluster) noteBeat() {
	if c.wasStalled() {
		for _, l := range c.links() {
			l.close()
		}
	}
	c.beat.Store(int64(time.Since(c.started)))
}
