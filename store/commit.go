package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"golang.org/x/time/rate"

	"caravan/internal/bell"
)

const (
	// linger is how long changes that nobody waits for gather before they are committed.
	linger = 50 * time.Millisecond
	// retryEvery is how often a failing disk is tried again.
	retryEvery = time.Second
	// A quiet store commits the moment it is asked to. A busy one, after commitBurst commits, leaves commitGap
	// between them, so that more writes share each.
	commitBurst = 6
	commitGap   = 6 * time.Millisecond
	// gatherPatience bounds how long a commit waits for the changes that follow from those it has.
	gatherPatience = 2 * time.Millisecond
)

var errClosed = errors.New("the store is closed")

// batch is the changes that one commit will make durable.
type batch struct {
	keys    map[Key]bool
	writers map[Writer]bool
	done    chan struct{}
	err     error
}

// commits is the state of group commit. The store's mutex guards it.
type commits struct {
	next    *batch // nil if nothing is waiting to be written
	current *batch // the one being written, if any
	failure error  // of the latest commit
	dirty   bell.Bell
	urgent  bell.Bell
}

func newCommits() commits {
	return commits{dirty: bell.New(), urgent: bell.New()}
}

func (s *Store) backlog() *batch {
	if s.commits.next == nil {
		s.commits.next = &batch{keys: map[Key]bool{}, writers: map[Writer]bool{}, done: make(chan struct{})}
		s.commits.dirty.Ring()
	}
	return s.commits.next
}

// Sync waits until every change so far is on disk. If it fails, the changes stay in memory, and are written when
// the disk recovers.
func (s *Store) Sync(ctx context.Context) error {
	return s.sync(ctx, func(*batch) bool { return true })
}

// SyncThrough is Sync for the latest change to a value's record and all before it. It waits for none that came later.
func (s *Store) SyncThrough(ctx context.Context, value Value) error {
	key := keyOf(value)
	return s.sync(ctx, func(b *batch) bool { return b.keys[key] })
}

// sync waits for the latest batch that is wanted.
func (s *Store) sync(ctx context.Context, wanted func(*batch) bool) error {
	var awaited *batch
	s.mu.RLock()
	failure := s.commits.failure
	if next, current := s.commits.next, s.commits.current; next != nil && wanted(next) {
		awaited = next
		s.commits.urgent.Ring()
	} else if current != nil && wanted(current) {
		awaited = current
	}
	s.mu.RUnlock()
	if errors.Is(failure, errClosed) {
		return failure
	} else if awaited == nil {
		return nil
	}
	select {
	case <-awaited.done:
		return awaited.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Failure returns the error of the latest commit, or nil if it succeeded.
func (s *Store) Failure() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.commits.failure
}

// Run commits changes until ctx ends, then commits what is left and closes the disk.
func (s *Store) Run(ctx context.Context) error {
	pace := rate.NewLimiter(rate.Every(commitGap), commitBurst)
	patience := linger
	for s.awaitBatch(ctx, patience) && pace.Wait(ctx) == nil {
		patience = linger
		s.gather(ctx)
		if s.commit() != nil {
			patience = retryEvery
		}
	}
	err := errors.Join(s.commit(), s.options.Disk.Close())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commits.failure = errClosed
	if left := s.commits.next; left != nil {
		left.err = errClosed
		close(left.done)
	}
	return err
}

// awaitBatch waits until there are changes and either someone wants them durable or they have waited long enough.
func (s *Store) awaitBatch(ctx context.Context, patience time.Duration) bool {
	select {
	case <-s.commits.dirty:
	case <-ctx.Done():
		return false
	}
	select {
	case <-s.commits.urgent:
	case <-time.After(patience):
	case <-ctx.Done():
		return false
	}
	return true
}

func (s *Store) gather(ctx context.Context) {
	if s.options.Gather != nil {
		ctx, cancel := context.WithTimeout(ctx, gatherPatience)
		defer cancel()
		s.options.Gather(ctx)
	}
}

func (s *Store) commit() error {
	s.mu.Lock()
	b := s.commits.next
	s.commits.current, s.commits.next = b, nil
	select {
	case <-s.commits.urgent: // it was meant for this batch
	default:
	}
	changes := s.snapshot(b)
	s.mu.Unlock()
	if b == nil {
		return nil
	}

	began := time.Now()
	if err := s.options.Disk.Commit(changes.entries()); err != nil {
		b.err = fmt.Errorf("cannot write the state to disk: %w", err)
	}

	s.mu.Lock()
	s.commits.current, s.commits.failure = nil, b.err
	if b.err != nil {
		maps.Copy(s.backlog().keys, b.keys)
		maps.Copy(s.backlog().writers, b.writers)
	}
	s.mu.Unlock()
	s.options.Committed(time.Since(began), b.err)
	close(b.done)
	return b.err
}
