package store

import (
	"context"
	"sync"
	"time"

	"caravan/internal/bell"
	"caravan/model"
)

// Options is what a store needs from its node.
type Options struct {
	Disk   Disk
	Sealer Sealer
	// Mark, if set, lets the store go on as the same writer after a restart.
	Mark WriteMark
	// Decode reads the records that peers send. Nil stands for [Codec.Value].
	Decode Decoder
	// Now reads the wall clock.
	Now func() time.Time
	// Gather, if set, is called before each commit. It waits for the writes that are about to follow from those
	// made so far, so that they need no commit of their own.
	Gather func(context.Context)
	// Committed is told how each commit went. It must not block.
	Committed func(took time.Duration, err error)
	// SetAside is told of each record that cannot be read. It must not block or use the store.
	SetAside func(key Key, err error)
}

// Decoder returns the value of a record.
type Decoder func(*Record) (Value, error)

// Store is one node's copy of the cluster's state.
type Store struct {
	options Options
	codec   Codec
	writer  Writer
	damage  string

	mu         sync.RWMutex
	replica    *replica
	values     map[Key]Value
	view       *View
	unreadable map[Key]error
	advanced   chan struct{} // closed when the vector next moves; nil while nobody waits

	unsent      map[Key]Record
	overtaken   []Record // unsent deletions whose keys have been written to since
	needs       Vector   // of the unsent records
	sent        model.Index
	unsentReady bell.Bell

	commits commits
}

// Open reads the state from disk. Nothing is written until Run is called.
func Open(options Options) (*Store, error) {
	s := &Store{
		options:     options,
		codec:       NewCodec(),
		replica:     newReplica(),
		values:      map[Key]Value{},
		view:        newView(options.Now),
		unreadable:  map[Key]error{},
		unsent:      map[Key]Record{},
		needs:       Vector{},
		unsentReady: bell.New(),
		commits:     newCommits(),
	}
	if options.Decode == nil {
		s.options.Decode = s.codec.Value
	}
	if err := s.load(); err != nil {
		return nil, err
	}
	s.writer = chooseWriter(options.Mark, s.replica.vector)
	s.sent = s.written().Index
	return s, nil
}

// Codec returns the store's codec.
func (s *Store) Codec() Codec { return s.codec }

// Writer returns the name under which this node writes. It may change at a restart.
func (s *Store) Writer() Writer { return s.writer }

// Damage says what was wrong with the state on disk when the store was opened, or is empty.
func (s *Store) Damage() string { return s.damage }

// Unreadable returns how many records are set aside.
func (s *Store) Unreadable() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.unreadable)
}

// Read calls read with a view that does not change meanwhile. The view must not be kept, but the values in it
// may be. Writers wait for readers, so read should gather values and leave slow work for later.
func (s *Store) Read(read func(*View)) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	read(s.view)
}

// Get is Read for one result.
func Get[T any](s *Store, read func(*View) T) T {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return read(s.view)
}

// Write calls write with sole use of the state. Readers, peers and the disk get all of its changes or none.
// If write panics they are undone, and watchers are told of that as of further changes.
func (s *Store) Write(write func(*Tx)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	tx := &Tx{View: s.view, store: s, own: true}
	defer tx.rollBack()
	write(tx)
	tx.commit()
}

// SetLiveness records what this node knows about whether another is there.
func (s *Store) SetLiveness(node model.NodeID, liveness model.Liveness, silent time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.view.setLiveness(node, liveness, silent)
}

// SetAgentDown records whether another node's machine has been seen to run without its agent.
func (s *Store) SetAgentDown(node model.NodeID, down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.view.node(node).edit(func(state *model.NodeState) { state.AgentDown = down })
	s.view.announce(node, false)
}

// Lapse tells watchers that the status of allocs on an unreachable node has changed, though only time has passed.
func (s *Store) Lapse(node model.NodeID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.view.announce(node, true)
}

// set puts a record, or a deletion, into the replica and the view, and queues it for the disk.
func (s *Store) set(r *Record, value Value, own bool) {
	s.replica.set(r)
	old := s.values[r.Key]
	s.backlog().keys[r.Key] = true
	delete(s.unreadable, r.Key)
	if value == nil {
		delete(s.values, r.Key)
	} else {
		s.values[r.Key] = value
	}
	s.view.change(Change{Index: r.Dot.Index, Kind: r.Key.Kind, Old: old, New: value, Own: own})
}
