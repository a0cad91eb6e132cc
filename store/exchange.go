package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"caravan/model"
)

// ErrGap means that a push cannot be applied because earlier writes are missing. A pull will bring them, and the
// push's own changes too.
var ErrGap = errors.New("earlier writes are missing")

var errIndexRange = errors.New("an index is out of range")

// Written returns the latest of this node's own writes.
func (s *Store) Written() Dot {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.written()
}

func (s *Store) written() Dot { return Dot{s.writer, s.replica.vector[s.writer]} }

// Unsent receives a value when TakePush has something to return.
func (s *Store) Unsent() <-chan struct{} { return s.unsentReady }

// TakePush returns this node's writes since the last call, with every deletion and the latest state of each record.
func (s *Store) TakePush() Push {
	s.mu.Lock()
	defer s.mu.Unlock()
	push := Push{After: Dot{s.writer, s.sent}, Through: s.written(), Needs: s.needs}
	push.Records = slices.AppendSeq(s.overtaken, maps.Values(s.unsent))
	s.sent, s.unsent, s.overtaken, s.needs = push.Through.Index, map[Key]Record{}, nil, Vector{}
	return push
}

// Express returns a push of one record that may overtake the others.
func (s *Store) Express(value Value) Push {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if r := s.replica.records[keyOf(value)]; r != nil {
		return Push{Records: []Record{*r}}
	}
	return Push{}
}

// ApplyPush takes in a peer's changes, all at once, or returns ErrGap.
func (s *Store) ApplyPush(push *Push) error {
	if push.Through.Index > maxIndex {
		return errIndexRange
	}
	incoming, err := s.decode(push.Records)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.replica.follows(push) {
		return ErrGap
	}
	losers := s.merge(incoming, func(d Dot) bool {
		// A push with no bounds may overtake anything, and so tells nothing of what its sender has seen.
		return push.Through == Dot{} || d.Writer == push.Through.Writer || push.Needs.Covers(d)
	})
	s.advance(push.Through)
	s.keepLosers(losers)
	return nil
}

// Digest sums up this copy of the state.
func (s *Store) Digest() Digest {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.replica.digest
}

// Have returns what a peer needs to know to work out what this node lacks.
func (s *Store) Have() (Vector, Digest) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return maps.Clone(s.replica.vector), s.replica.digest
}

// Since returns what a peer lacks.
func (s *Store) Since(have Vector, digest Digest) Delta {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.replica.since(have, digest)
}

// ApplyDelta takes in what a peer's Since returned, all at once.
func (s *Store) ApplyDelta(delta *Delta) error {
	for _, index := range delta.Vector {
		if index > maxIndex {
			return errIndexRange
		}
	}
	incoming, err := s.decode(delta.Records)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	losers := s.merge(incoming, delta.Vector.Covers)
	if delta.ListsAll {
		for _, deletion := range s.replica.absentFrom(delta) {
			if loser := s.loser(decoded{record: &deletion}, delta.Vector.Covers); loser.value != nil {
				losers = append(losers, loser)
			}
			s.set(&deletion, nil, false)
		}
	}
	for writer, index := range delta.Vector {
		seen := Dot{writer, index}
		advanced := s.advance(seen)
		if advanced && delta.ListsAll {
			// The deletions among these writes were not named, so this node cannot name them to others.
			s.replica.forgotten.raise(seen)
		}
	}
	s.keepLosers(losers)
	return nil
}

// Reach waits until a write, and all before it by the same writer, have been taken in.
func (s *Store) Reach(ctx context.Context, write Dot) error {
	for {
		s.mu.Lock()
		reached := s.replica.vector.Covers(write)
		if !reached && s.advanced == nil {
			s.advanced = make(chan struct{})
		}
		advanced := s.advanced
		s.mu.Unlock()
		if reached {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// AwaitPushes waits for a limited time until all that a vector covers has been taken in, and reports whether it has.
func (s *Store) AwaitPushes(ctx context.Context, writes Vector, patience time.Duration) bool {
	if len(writes) == 0 {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for writer, index := range writes {
		if s.Reach(ctx, Dot{writer, index}) != nil {
			return false
		}
	}
	return true
}

// AwaitPush lets a client read the write that a peer has made for it. The push is usually here before the peer's
// answer, and if the peer has died since, the write is no less done: so it waits only briefly.
func (s *Store) AwaitPush(ctx context.Context, write Dot) {
	s.AwaitPushes(ctx, Vector{write.Writer: write.Index}, time.Second)
}

// decoded is a record with its value. The value is nil for a deletion, or a record that cannot be read.
type decoded struct {
	record *Record
	value  Value
	err    error
}

// decode does the slow part of a merge before the lock is taken.
func (s *Store) decode(records []Record) ([]decoded, error) {
	incoming := make([]decoded, len(records))
	for i, r := range records {
		if max(r.Dot.Index, r.Birth.Index) > maxIndex {
			return nil, errIndexRange
		}
		// It is a copy, so that one record that stays does not keep its whole batch in memory.
		incoming[i].record = &r
		if !r.deletion() {
			incoming[i].value, incoming[i].err = s.options.Decode(&r)
		}
	}
	return incoming, nil
}

// merge takes records in, and returns the acknowledged writes that have lost on the way.
func (s *Store) merge(incoming []decoded, senderHasSeen func(Dot) bool) (losers []decoded) {
	for _, in := range incoming {
		if loser := s.loser(in, senderHasSeen); loser.value != nil {
			losers = append(losers, loser)
		}
		if in.record.deletion() && !s.replica.vector.Covers(in.record.Dot) {
			s.replica.remember(*in.record)
		}
		if s.replica.displaced(in.record) {
			s.markDeleted(in.record.Birth)
			continue
		}
		combined := s.combineControls(in)
		if !combined && s.replica.news(in.record) {
			if in.record.deletion() {
				s.markDeleted(s.replica.records[in.record.Key].Birth)
			}
			s.set(in.record, in.value, false)
			s.noteUnreadable(in)
		}
	}
	return losers
}

// noteUnreadable sets a bad record aside. It stays in the replica, since dropping it would tell peers that it
// was deleted, but it never enters the view.
func (s *Store) noteUnreadable(in decoded) {
	if in.err != nil {
		s.unreadable[in.record.Key] = in.err
		s.options.SetAside(in.record.Key, in.err)
	}
}

// markDeleted makes sure that the vector accounts for a record that is being deleted.
func (s *Store) markDeleted(birth Dot) {
	if !s.replica.vector.Covers(birth) {
		s.advance(birth.deletionMark())
	}
}

func (s *Store) advance(to Dot) bool {
	if !s.replica.advance(to) {
		return false
	}
	s.view.index = max(s.view.index, to.Index)
	s.backlog().writers[to.Writer] = true
	if s.advanced != nil {
		close(s.advanced)
		s.advanced = nil
	}
	return true
}

// nextIndex returns the index for a write made now.
func (s *Store) nextIndex() model.Index {
	// A clock that is centuries ahead must not use the indexes up.
	wall := min(max(s.options.Now().UnixMicro(), 0), maxIndex/2)
	return max(s.view.index+1, model.Index(wall))
}
