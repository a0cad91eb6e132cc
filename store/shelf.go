package store

import "sync"

// Shelf lets the stores of one process share the records that they take in, so that a simulated cluster needs
// memory for one copy of the state rather than one for each node. The zero value is empty, and nil shares nothing.
type Shelf struct {
	mu     sync.Mutex
	latest map[Key]decoded
}

// take returns a record with its value, which it decodes unless another store has.
func (s *Shelf) take(r Record, codec Codec) decoded {
	if s == nil {
		return codec.open(r)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	held, known := s.latest[r.Key]
	if known && held.record.Dot == r.Dot {
		return held
	}
	opened := codec.open(r)
	if s.latest == nil {
		s.latest = map[Key]decoded{}
	}
	if !known || r.Dot.compare(held.record.Dot) > 0 {
		s.latest[r.Key] = opened
	}
	return opened
}
