package cluster

import (
	"context"
	"time"

	"caravan/model"
)

// fenceRetry is how often a fence is repeated on a node that could not put it on disk.
const fenceRetry = time.Second

// Fence asks that this node's writes up to an index be stored by every peer, now and whenever one returns, and
// that each peer's state then be read. It does not wait: Standing shows the progress.
//
// The order matters. Say that a new steward read a node first, and told it of its term afterwards. In between, the
// node could accept an offer of the old steward. The new one would not know, and would place the same work again.
func (c *Cluster) Fence(upTo model.Index) {
	// The index may be that of a write from before a restart, under another writer. Fencing all since covers it.
	upTo = min(upTo, c.store.Written().Index)
	c.mu.Lock()
	defer c.mu.Unlock()
	if upTo <= c.wanted {
		return
	}
	c.wanted = upTo
	c.syncWanted.Ring()
	for _, p := range c.peers {
		if p.link != nil {
			p.link.fence.Ring()
		}
	}
}

func (l *link) runFence(ctx context.Context) error {
	c, p := l.cluster, l.cluster.peer(l.node)
	c.mu.Lock()
	done := l.stored >= c.wanted
	c.mu.Unlock()
	if done {
		return nil
	}
	write := c.store.Written()
	stored, err := l.compare(ctx, confirmRequest{Dot: write, WithVector: true})
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if stored {
		l.stored = write.Index
	} else {
		time.AfterFunc(fenceRetry, l.fence.Ring)
	}
	if stored || l.read != write.Index {
		l.read, p.everRead = write.Index, write.Index
		c.changed()
	}
	return nil
}

// syncOwnDisk is this node's own part in each fence.
func (c *Cluster) syncOwnDisk(ctx context.Context) error {
	var retry <-chan time.Time
	for {
		select {
		case <-c.syncWanted:
		case <-retry:
		case <-ctx.Done():
			return nil
		}
		write := c.store.Written()
		if c.store.Sync(ctx) != nil {
			retry = time.After(fenceRetry)
			continue
		}
		c.mu.Lock()
		c.stored = write.Index
		c.changed()
		c.mu.Unlock()
	}
}
