package cluster

import (
	"context"
	"errors"
	"net"
	"time"

	"caravan/model"
	"caravan/store"
)

// Service names what a stream is for. The numbers are part of the protocol.
type Service uint8

// Method is a service that takes one request and gives one reply.
type Method[Request, Reply any] Service

// The cluster's own services.
const (
	pushService   Service                              = 1
	relayService  Service                              = 2
	tunnelService Service                              = 3
	confirmMethod Method[confirmRequest, confirmation] = 4
	pullMethod    Method[pullRequest, store.Delta]     = 5
	expressMethod Method[store.Push, struct{}]         = 6
	alarmMethod   Method[[]model.NodeID, struct{}]     = 7
	clockMethod   Method[time.Time, struct{}]          = 8
	machineMethod Method[model.NodeID, machineAnswer]  = 9
)

// FirstService is the lowest number that is free for other packages.
const FirstService = 32

// callPatience is how long a call may go unanswered before the peer is asked whether it is there.
const callPatience = 250 * time.Millisecond

// ErrUnreachable means that a peer did not answer. It may or may not have got the request.
var ErrUnreachable = model.Unavailable.Errorf("the node cannot be reached")

type envelope[Reply any] struct {
	Reply Reply
	Fault *model.Fault
}

// Handle has handle serve a service's streams, which it must close. Call it before Run.
func (c *Cluster) Handle(service Service, handle func(ctx context.Context, conn net.Conn)) {
	c.handlers[service] = func(ctx context.Context, _ *link, conn net.Conn) { handle(ctx, conn) }
}

// Open starts a stream to a service of a peer.
func (c *Cluster) Open(ctx context.Context, node model.NodeID, service Service) (net.Conn, error) {
	l, err := c.peer(node).awaitLink(ctx, nil)
	if err != nil {
		return nil, err
	}
	c.peer(node).probe()
	return l.open(service, nil)
}

// Serve has answer serve the method on a cluster. Call it before Run.
func (m Method[Request, Reply]) Serve(c *Cluster, answer func(context.Context, Request) (Reply, error)) {
	m.serve(c, func(ctx context.Context, _ *link, request Request) (Reply, error) { return answer(ctx, request) })
}

func (m Method[Request, Reply]) serve(c *Cluster, answer func(context.Context, *link, Request) (Reply, error)) {
	c.handlers[Service(m)] = func(ctx context.Context, l *link, conn net.Conn) {
		defer conn.Close()
		var request Request
		var result envelope[Reply]
		err := c.frames.read(conn, maxRequest, &request)
		if c.wasStalled() || l.session.IsClosed() {
			return // The caller has given this attempt up.
		}
		if err == nil {
			result.Reply, err = answer(ctx, l, request)
		}
		if ctx.Err() != nil {
			return // The link is going down, and the caller will try again.
		}
		if err != nil {
			result.Fault = &model.Fault{Message: err.Error()}
			if fault, ok := errors.AsType[*model.Fault](err); ok {
				result.Fault.Kind = fault.Kind
			}
		}
		c.frames.write(conn, &result) //nolint:errcheck // The caller notices.
	}
}

// Call sends a request to a peer, again if the connection is replaced meanwhile, so a method must be harmless to
// repeat. It waits out a short silence, and returns ErrUnreachable once the peer has been given up.
func (m Method[Request, Reply]) Call(ctx context.Context, c *Cluster, node model.NodeID, request Request) (reply Reply, err error) {
	var l *link
	for {
		l, err = c.peer(node).awaitLink(ctx, l)
		if err != nil {
			return reply, err
		}
		reply, err = m.call(ctx, l, request)
		if !errors.Is(err, ErrUnreachable) {
			return reply, err
		}
	}
}

// call makes one attempt on one link. If it returns ErrUnreachable, the link is closed.
func (m Method[Request, Reply]) call(ctx context.Context, l *link, request Request) (Reply, error) {
	c := l.cluster
	defer time.AfterFunc(callPatience, c.peer(l.node).probe).Stop()
	var result envelope[Reply]
	conn, err := l.open(Service(m), c.frames.encode(request))
	if err == nil {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		err = c.frames.read(conn, maxState, &result)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return result.Reply, context.Cause(ctx)
	case err != nil:
		l.close()
		return result.Reply, ErrUnreachable
	case result.Fault != nil:
		return result.Reply, result.Fault
	}
	return result.Reply, nil
}
