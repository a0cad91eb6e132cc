package cluster

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"caravan/internal/retry"
	"caravan/model"
)

// An alarm costs a message to every peer, and may lead to one from each of them. If each silence had its own, a
// cluster that was merely overloaded would drown in them. So those that come together share one, and after
// alarmBurst of them a node leaves alarmGap before the next.
const (
	alarmGather = tick / 10
	alarmBurst  = 2
	alarmGap    = time.Second
)

// raiseAlarm has the peers told that one of them is silent.
func (c *Cluster) raiseAlarm(silent model.NodeID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.silent[silent] = true
	c.alarmRaised.Ring()
}

// sendAlarms tells the peers of each silence. The nodes that watch the others may be gone too, as in a partition,
// so this node also looks at each itself.
func (c *Cluster) sendAlarms(ctx context.Context) error {
	pace := rate.NewLimiter(rate.Every(alarmGap), alarmBurst)
	for {
		select {
		case <-c.alarmRaised:
		case <-ctx.Done():
			return nil
		}
		if retry.Sleep(ctx, max(alarmGather, pace.Reserve().Delay())) != nil {
			return nil
		}
		silent := c.takeSilent()
		for _, l := range c.links() {
			if !slices.Contains(silent, l.node) {
				c.peer(l.node).probe()
				c.tasks.Go(func() { alarmMethod.call(ctx, l, silent) }) //nolint:errcheck // Its own watcher will tell.
			}
		}
	}
}

func (c *Cluster) takeSilent() []model.NodeID {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-c.alarmRaised: // it was for one of these
	default:
	}
	defer clear(c.silent)
	return slices.Collect(maps.Keys(c.silent))
}

func (c *Cluster) receiveAlarm(_ context.Context, silent []model.NodeID) (struct{}, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, node := range silent {
		if p := c.peers[node]; p != nil {
			p.reports.Ring()
		}
	}
	return struct{}{}, nil
}
