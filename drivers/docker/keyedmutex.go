package docker

import (
	"context"
	"sync"
)

// keyedMutex is a lock for each key, which a waiter can give up on. The zero value is ready for use.
type keyedMutex[K comparable] struct {
	mu   sync.Mutex
	held map[K]chan struct{} // closed on unlock
}

func (t *keyedMutex[K]) lock(ctx context.Context, key K) (unlock func(), err error) {
	for {
		unlock, released := t.try(key)
		if unlock != nil {
			return unlock, nil
		}
		select {
		case <-released:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// try takes the lock if it is free, and otherwise returns a channel that is closed when its holder lets go.
func (t *keyedMutex[K]) try(key K) (unlock func(), released <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if held := t.held[key]; held != nil {
		return nil, held
	}
	if t.held == nil {
		t.held = map[K]chan struct{}{}
	}
	held := make(chan struct{})
	t.held[key] = held
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.held, key)
		close(held)
	}, nil
}
