package cluster

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"caravan/store"
)

const (
	// A quiet node pushes each write at once. A busy one, after pushBurst pushes, leaves pushGap between them.
	pushBurst = 8
	pushGap   = 4 * time.Millisecond
	// pushPatience is how long after a push its peer is asked whether it is there. That is what finds a cut
	// between two nodes that are not neighbours in the ring.
	pushPatience = time.Second
	// inFlight is how long writes that are known to exist get to arrive by push, before they are pulled.
	inFlight = 50 * time.Millisecond
)

type pullRequest struct {
	Have   store.Vector
	Digest store.Digest
}

// broadcast encodes this node's writes once, and queues them for every peer.
func (c *Cluster) broadcast(ctx context.Context) error {
	pace := rate.NewLimiter(rate.Every(pushGap), pushBurst)
	for {
		select {
		case <-c.store.Unsent():
		case <-ctx.Done():
			return nil
		}
		if pace.Wait(ctx) != nil {
			return nil
		}
		push := c.store.TakePush()
		if links := c.links(); len(links) > 0 && push.After != push.Through {
			frame := c.frames.encode(&push)
			for _, l := range links {
				l.queue(frame)
			}
		}
	}
}

// queue never blocks: it makes room by dropping the oldest push, and the peer sees the gap.
func (l *link) queue(frame []byte) {
	if len(l.pushes) == cap(l.pushes) {
		select {
		case <-l.pushes:
		default:
		}
	}
	l.pushes <- frame
}

func (l *link) sendPushes(ctx context.Context) error {
	conn, err := l.open(pushService, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	var overdue <-chan time.Time
	for {
		select {
		case frame := <-l.pushes:
			if overdue == nil {
				overdue = time.After(pushPatience)
			}
			if _, err := conn.Write(frame); err != nil {
				return err
			}
		case <-overdue:
			overdue = nil
			l.cluster.peer(l.node).probe()
		case <-ctx.Done():
			return nil
		}
	}
}

func (c *Cluster) receivePushes(ctx context.Context, l *link, conn net.Conn) {
	defer l.close()
	select {
	case <-l.synced:
	case <-ctx.Done():
		return
	}
	for {
		var push store.Push
		err := c.frames.read(conn, maxState, &push)
		if err == nil {
			c.store.AwaitPushes(ctx, push.Needs, inFlight)
			err = c.store.ApplyPush(&push)
		}
		if errors.Is(err, store.ErrGap) {
			err = l.pullInTurn(ctx)
		}
		if err != nil {
			return
		}
	}
}

// Express sends a record that has just been written to every peer, ahead of the queued pushes.
func (c *Cluster) Express(ctx context.Context, value store.Value) {
	push := c.store.Express(value)
	for _, l := range c.links() {
		go expressMethod.call(ctx, l, push) //nolint:errcheck // The ordinary push follows.
	}
}

func (c *Cluster) receiveExpress(_ context.Context, push store.Push) (struct{}, error) {
	return struct{}{}, c.store.ApplyPush(&store.Push{Records: push.Records})
}

// syncLoop makes the link's first pull, and then the fences and repairs that are asked of it.
func (l *link) syncLoop(ctx context.Context) error {
	if err := l.pullInTurn(ctx); err != nil {
		return err
	}
	close(l.synced)
	l.cluster.settle()
	for err := l.runFence(ctx); ; {
		if err != nil {
			return err
		}
		select {
		case <-l.fence:
			err = l.runFence(ctx)
		case <-l.repair:
			_, err = l.compare(ctx, confirmRequest{})
		case <-ctx.Done():
			return nil
		}
	}
}

// compare has the peer confirm a write, and then takes in all that the peer had.
func (l *link) compare(ctx context.Context, request confirmRequest) (stored bool, err error) {
	c := l.cluster
	answer, err := confirmMethod.call(ctx, l, request)
	if err != nil {
		return false, err
	}
	c.peer(l.node).readClock(answer.Clock)
	// In a busy cluster every peer is a little ahead, by the same writes. To pull would fetch those from each.
	if answer.Digest != c.store.Digest() && (len(answer.Vector) == 0 || !c.store.AwaitPushes(ctx, answer.Vector, inFlight)) {
		err = l.pull(ctx)
	}
	return answer.Stored, err
}

func (l *link) pullInTurn(ctx context.Context) error {
	select {
	case l.cluster.pulling <- struct{}{}:
		defer func() { <-l.cluster.pulling }()
		return l.pull(ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (l *link) pull(ctx context.Context) error {
	var request pullRequest
	request.Have, request.Digest = l.cluster.store.Have()
	delta, err := pullMethod.call(ctx, l, request)
	if err != nil {
		return err
	}
	return l.cluster.peer(l.node).applyPull(&delta)
}

func (c *Cluster) answerPull(_ context.Context, l *link, request pullRequest) (store.Delta, error) {
	delta := c.store.Since(request.Have, request.Digest)
	if c.needsPull(request.Have, delta.Vector) {
		l.repair.Ring()
	}
	return delta, nil
}

// needsPull reports whether a peer holds writes that this node lacks, and that no link is going to push to it. A node
// pushes only its own writes. If A has died after its last push reached only B, the others get that from B or never.
func (c *Cluster) needsPull(theirs, ours store.Vector) bool {
	pushing := map[store.Writer]bool{}
	for _, l := range c.links() {
		pushing[l.writer] = true
	}
	for writer, index := range theirs {
		if index > ours[writer] && !pushing[writer] {
			return true
		}
	}
	return false
}

// CatchUp takes in all that the connected peers hold now, as far as ctx allows.
func (c *Cluster) CatchUp(ctx context.Context) {
	var pulls sync.WaitGroup
	for _, l := range c.links() {
		pulls.Go(func() { l.compare(ctx, confirmRequest{}) }) //nolint:errcheck // The others may have it.
	}
	pulls.Wait()
}
