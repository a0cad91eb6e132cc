package steward

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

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
	Receipt model.Receipt
	// Conflict is set in place of the receipt if a variable's check-index was stale.
	Conflict *VariableResult
	// Write covers what the request changed. It is zero if the node was not ready to act as the steward.
	Write store.Dot
}

// Do has the job's steward carry out a request. It returns once the change is on disk on two nodes, or on all that
// can be, and shows in this node's view.
func (s *Steward) Do(ctx context.Context, request Request) (Receipt, error) {
	reply, err := s.send(ctx, request)
	return reply.Receipt, err
}

// send repeats a request until some steward has answered it.
func (s *Steward) send(ctx context.Context, request Request) (answer, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, requestTimeout, model.Unavailable.Errorf(
		"the steward of %s did not confirm the change in time, so it may or may not take effect: see `agent status`", request.subject()))
	defer cancel()
	request.Eval = cmp.Or(request.Eval, model.NewID[model.EvalID]())
	pauses := retry.Backoff(soonestRetry, latestRetry)
	for {
		reply, err := s.forward(ctx, request)
		if err == nil && reply.Write != (store.Dot{}) {
			s.Store.AwaitPush(ctx, reply.Write)
			return reply, nil
		}
		if err != nil && !errors.Is(err, cluster.ErrUnreachable) {
			return answer{}, err
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-s.stopped:
			return answer{}, errStopping
		case <-ctx.Done():
			return answer{}, context.Cause(ctx)
		}
	}
}

func (s *Steward) forward(ctx context.Context, request Request) (answer, error) {
	select {
	case <-s.Cluster.Settled():
	case <-ctx.Done():
		return answer{}, context.Cause(ctx)
	}
	var node *model.NodeState
	s.Cluster.Observe(func(standing *cluster.Standing, v *store.View) { node = v.Node(stewardOf(request.Job, standing, v)) })
	switch {
	case node == nil:
		return answer{}, nil
	case node.ID == s.Node:
		return s.serve(ctx, request)
	default:
		return requestMethod.Call(ctx, s.Cluster, node.ID, request)
	}
}

func (s *Steward) serve(ctx context.Context, request Request) (answer, error) {
	err := s.Cluster.Writable(ctx)
	if err != nil && !request.stops() {
		return answer{}, err
	}
	var reply answer
	var failure error
	err = s.turn(ctx, func() { reply, failure = s.execute(request) })
	if errors.Is(err, errStopping) {
		return answer{}, nil // The next steward will take it.
	}
	err = errors.Join(err, failure)
	if err != nil || reply.Write == (store.Dot{}) {
		return answer{}, err
	}
	err = s.Cluster.Durable(ctx)
	if err != nil && (!request.stops() || !errors.Is(err, cluster.ErrNoDisk)) {
		return answer{}, err
	}
	return reply, nil
}

// execute gives the machine a request, and at once a pass over its job, so that the change and the placements that
// follow from it share one commit and one push.
func (s *Steward) execute(request Request) (answer, error) {
	var out output
	crash := s.guard(request.Job, func() { out = s.handle(request) })
	switch {
	case out.conflict != nil:
		return answer{Conflict: out.conflict, Write: s.Store.Written()}, nil
	case out.receipt == nil:
		return answer{}, cmp.Or(crash, out.err)
	case out.receipt.Job != model.JobKey{}:
		s.pass(jobDue{key: out.receipt.Job})
	}
	return answer{Receipt: *out.receipt, Write: s.Store.Written()}, nil
}

// Collect has every reachable steward delete all the records that may go, whatever their age.
func (s *Steward) Collect(ctx context.Context) error {
	var group errgroup.Group
	group.Go(func() error {
		_, err := s.serveCollect(ctx, struct{}{})
		return err
	})
	for _, peer := range s.Cluster.Standing().Peers {
		if peer.Liveness == model.Reachable {
			group.Go(func() error {
				write, err := collectMethod.Call(ctx, s.Cluster, peer.ID, struct{}{})
				if errors.Is(err, cluster.ErrUnreachable) {
					return nil
				}
				return errors.Join(err, s.Store.Reach(ctx, write))
			})
		}
	}
	return group.Wait()
}

func (s *Steward) serveCollect(ctx context.Context, _ struct{}) (store.Dot, error) {
	jobs := store.Get(s.Store, (*store.View).Jobs)
	// Children first: a parent is dead only once they are.
	slices.SortFunc(jobs, func(a, b *model.Job) int { return b.Key.Compare(a.Key) })
	for _, job := range jobs {
		err := s.turn(ctx, func() { s.pass(jobDue{key: job.Key, collectAll: true}) })
		if err != nil {
			return store.Dot{}, err
		}
	}
	return s.Store.Written(), nil
}
