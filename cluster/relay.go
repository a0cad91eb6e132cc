package cluster

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"slices"

	"caravan/model"
)

// relaysTried is how many peers are asked to relay in one attempt.
const relaysTried = 3

// A relayed link is an ordinary link whose connection is a stream to a third node, spliced there onto a stream to
// the peer. Both legs are direct links, so no path has more than one relay.

// relaysTo picks peers that might reach a node which this one cannot: the one that last did, and others by chance.
func (c *Cluster) relaysTo(target, last model.NodeID) []*link {
	links := slices.DeleteFunc(c.links(), func(l *link) bool { return l.node == target || l.relay != "" })
	rand.Shuffle(len(links), func(i, j int) { links[i], links[j] = links[j], links[i] })
	if i := slices.IndexFunc(links, func(l *link) bool { return l.node == last }); i > 0 {
		links[0], links[i] = links[i], links[0]
	}
	return links[:min(len(links), relaysTried)]
}

func (c *Cluster) dialThrough(ctx context.Context, via *link, target model.NodeID, generation uint64) {
	if conn, err := via.open(relayService, c.frames.encode(target)); err == nil {
		c.admit(ctx, conn, origin{dialled: true, generation: generation, relay: via.node})
	}
}

func (c *Cluster) relay(_ context.Context, _ *link, from net.Conn) {
	defer from.Close()
	var target model.NodeID
	if c.frames.read(from, maxGreeting, &target) != nil || target == c.self {
		return
	}
	l := c.peer(target).current()
	if l == nil || l.relay != "" {
		return
	}
	to, err := l.open(tunnelService, nil)
	if err != nil {
		return
	}
	c.tasks.Go(func() { splice(to, from) })
	splice(from, to)
}

func splice(to, from net.Conn) {
	defer to.Close()
	io.Copy(to, from) //nolint:errcheck // However it ends, the link that runs over it notices.
}

func (c *Cluster) tunnel(ctx context.Context, via *link, conn net.Conn) {
	c.admit(ctx, conn, origin{relay: via.node})
}
