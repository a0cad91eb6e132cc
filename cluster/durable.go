package cluster

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"caravan/model"
	"caravan/store"
)

// hedgeAfter is how long a peer has to confirm a write before more peers are asked.
const hedgeAfter = 50 * time.Millisecond

// confirmRequest asks a peer to put a write on disk.
type confirmRequest struct {
	store.Dot
	// WithVector also asks what the peer has taken in by then.
	WithVector bool
}

// confirmation is a peer's answer. It has applied the write, whether or not it could store it.
type confirmation struct {
	Stored bool
	Vector store.Vector
	Digest store.Digest
	Clock  time.Time
}

func (c *Cluster) confirm(ctx context.Context, request confirmRequest) (confirmation, error) {
	if err := c.store.Reach(ctx, request.Dot); err != nil {
		return confirmation{}, err
	}
	answer := confirmation{Stored: request.Dot != store.Dot{} && c.store.Sync(ctx) == nil}
	answer.Clock = c.options.Now()
	if request.WithVector {
		answer.Vector, answer.Digest = c.store.Have()
	} else {
		answer.Digest = c.store.Digest()
	}
	return answer, nil
}

// ErrNoDisk means that a write is in effect, but that no node could put it on disk.
var ErrNoDisk = model.Unavailable.Errorf("no reachable node can write to its disk, so the change is held in memory only: free some room")

// Durable waits until this node's writes so far are on disk on two nodes, or on one if no other that can write is
// reachable. It waits for a silent peer until that peer has been given up.
func (c *Cluster) Durable(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	write, peers := c.store.Written(), c.confirmers()
	results := make(chan bool, len(peers)+1)
	asked, copies := 1, 0
	ask := func(more int) {
		more = min(more, len(peers))
		for _, node := range peers[:more] {
			go func() {
				answer, err := confirmMethod.Call(ctx, c, node, confirmRequest{Dot: write})
				results <- err == nil && answer.Stored
			}()
		}
		peers, asked = peers[more:], asked+more
	}
	go func() { results <- c.store.Sync(ctx) == nil }()
	ask(1)
	hedge := time.NewTicker(hedgeAfter)
	defer hedge.Stop()
	for asked > 0 && copies < 2 {
		select {
		case stored := <-results:
			asked--
			if stored {
				copies++
			} else {
				ask(1)
			}
		case <-hedge.C:
			ask(asked)
		}
	}
	switch {
	case copies < 2 && ctx.Err() != nil:
		return context.Cause(ctx)
	case copies < 2 && c.stopping():
		return model.Unavailable.Errorf("the agent is stopping")
	case copies == 0:
		return ErrNoDisk
	}
	return nil
}

func (c *Cluster) stopping() bool {
	select {
	case <-c.stopped:
		return true
	default:
		return false
	}
}

// confirmers lists the peers that might store a write, the likeliest to be quick first.
func (c *Cluster) confirmers() []model.NodeID {
	type confirmer struct {
		id   model.NodeID
		cost int
	}
	var confirmers []confirmer
	c.Observe(func(s *Standing, v *store.View) {
		for _, p := range s.Peers {
			if !p.linked && !p.Undecided {
				continue
			}
			cost := int(p.Liveness) * 4
			if node := v.Node(p.ID); node != nil {
				cost += int(node.Health.Pressure)
			}
			confirmers = append(confirmers, confirmer{p.ID, cost})
		}
	})
	rand.Shuffle(len(confirmers), func(i, j int) { confirmers[i], confirmers[j] = confirmers[j], confirmers[i] })
	slices.SortStableFunc(confirmers, func(a, b confirmer) int { return cmp.Compare(a.cost, b.cost) })
	ids := make([]model.NodeID, len(confirmers))
	for i, k := range confirmers {
		ids[i] = k.id
	}
	return ids
}

// Announce waits, as far as ctx allows, until every connected peer has taken in this node's writes so far.
func (c *Cluster) Announce(ctx context.Context) error {
	write, links := c.store.Written(), c.links()
	results := make(chan error, len(links))
	for _, l := range links {
		go func() {
			_, err := confirmMethod.call(ctx, l, confirmRequest{Dot: write})
			results <- err
		}()
	}
	var err error
	for range links {
		err = errors.Join(err, <-results)
	}
	return err
}

// Writable returns an error if a write made now could not be put on any disk, so that it can be refused whole.
func (c *Cluster) Writable(ctx context.Context) error {
	if c.store.Failure() == nil {
		return nil
	}
	elsewhere := slices.ContainsFunc(store.Get(c.store, (*store.View).Nodes), func(n *model.NodeState) bool {
		return n.ID != c.self && n.Liveness == model.Reachable && !n.Health.StoreFailing
	})
	if err := c.store.Sync(ctx); err != nil && !elsewhere {
		return model.Unavailable.Errorf("nothing was changed, since no reachable node can write to its disk: %v", err)
	}
	return nil
}
