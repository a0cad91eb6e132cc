package call

import (
	"cmp"
	"context"
	"errors"
	"time"

	"caravan/model"
	"caravan/store"
)

// The bounds of a blocking query's wait.
const (
	DefaultWait = 5 * time.Minute
	MaxWait     = 10 * time.Minute
)

// Await makes the call a blocking query: if it gives an index, it waits until the topics have passed that, or
// until its time is up.
func (c *Call) Await(s *store.Store, topics ...store.Topic) error {
	after, wait := model.Index(c.Number("index")), c.Duration("wait")
	if err := c.Err(); err != nil || after == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(c.Context(), min(cmp.Or(wait, DefaultWait), MaxWait))
	defer cancel()
	s.Await(ctx, after, topics...) //nolint:errcheck // When the time is up, the answer is the state as it is.
	if cause, ok := errors.AsType[*model.Fault](context.Cause(c.Context())); ok {
		return cause
	}
	return c.Context().Err()
}

// Read gathers from the store, and gives the reply the index of the topics at that same moment.
func Read[T any](c *Call, s *store.Store, topics []store.Topic, gather func(*store.View) T) T {
	return store.Get(s, func(v *store.View) T {
		c.SetIndex(v.Index(topics...))
		return gather(v)
	})
}

// Query is [Call.Await], then [Read].
func Query[T any](c *Call, s *store.Store, topics []store.Topic, gather func(*store.View) T) (result T, err error) {
	if err := c.Await(s, topics...); err != nil {
		return result, err
	}
	return Read(c, s, topics, gather), nil
}
