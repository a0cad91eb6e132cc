package steward

import (
	"context"
	"errors"
	"time"

	"caravan/cluster"
	"caravan/internal/retry"
	"caravan/model"
	"caravan/store"
)

// The steward's services.
const (
	requestMethod cluster.Method[Request, answer]     = cluster.FirstService
	collectMethod cluster.Method[struct{}, store.Dot] = cluster.FirstService + 1
)

const (
	// requestTimeout outlasts a node's wait for its first peer, and a takeover after that.
	requestTimeout = 25 * time.Second
	soonestRetry   = 2 * time.Millisecond
	latestRetry    = 200 * time.Millisecond
)

// answer is a steward's reply to a request.
type answer struct {
	Receipt Receipt
	// Write covers what the request changed. It is zero if the node was not ready to act as the steward.
	Write store.Dot
}

// Do has the job's steward carry out a request. It returns once the change is on disk on two nodes, or on all that
// can be, and shows in this node's view.
func (s *Steward) Do(ctx context.Context, request Request) (Receipt, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, requestTimeout, model.Unavailable.Errorf(
		"the steward of job %s did not confirm the change in time, so it may or may not take effect: see `agent status`", request.Job))
	defer cancel()
	if request.Eval == "" {
		request.Eval = model.NewID[model.EvalID]()
	}
	pauses := retry.Backoff(soonestRetry, latestRetry)
	for {
		reply, err := s.forward(ctx, request)
		if err == nil && reply.Write != (store.Dot{}) {
			s.Store.AwaitPush(ctx, reply.Write)
			return reply.Receipt, nil
		}
		if err != nil && !errors.Is(err, cluster.ErrUnreachable) {
			return Receipt{}, err
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-s.inbox.closed:
			return Receipt{}, errStopping
		case <-ctx.Done():
			return Receipt{}, context.Cause(ctx)
		}
	}
}

func (s *Steward) forward(ctx context.Context, request Request) (answer, error) {
	select {
	case <-s.Cluster.Settled():
	case <-ctx.Done():
		return answer{}, context.Cause(ctx)
	}
	var node model.NodeID
	s.Cluster.Observe(func(standing *cluster.Standing, v *store.View) { node = stewardOf(request.Job, standing, v) })
	switch node {
	case "":
		return answer{}, nil
	case s.Node:
		return s.serve(ctx, request)
	default:
		return requestMethod.Call(ctx, s.Cluster, node, request)
	}
}

func (s *Steward) serve(ctx context.Context, request Request) (answer, error) {
	if err := s.Cluster.Writable(ctx); err != nil && !request.stops() {
		return answer{}, err
	}
	var reply answer
	var failure error
	err := s.turn(ctx, func() {
		crash := s.guard(request.Job, func() { reply, failure = s.execute(request) })
		failure = errors.Join(failure, crash)
	})
	if errors.Is(err, errStopping) {
		return answer{}, nil // The next steward will take it.
	}
	err = errors.Join(err, failure)
	if err != nil || reply.Write == (store.Dot{}) {
		return answer{}, err
	}
	if err := s.Cluster.Durable(ctx); err != nil && (!request.stops() || !errors.Is(err, cluster.ErrNoDisk)) {
		return answer{}, err
	}
	return reply, nil
}

// stops reports whether the request only ends work. That must be possible with every disk full, since it may be
// what frees one.
func (r *Request) stops() bool { return r.Stop != nil || r.StopAlloc != nil }
