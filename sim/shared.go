package sim

import (
	"sync"

	"caravan/store"
)

// sharedRecords lets the nodes share the records that they take in, so that a large cluster needs memory for one copy
// of the state rather than one for each node.
type sharedRecords struct {
	mu     sync.Mutex
	latest map[store.Key]sharedRecord
}

type sharedRecord struct {
	record *store.Record
	value  store.Value
}

// decoder returns a function for [store.Options] that decodes each record once for all nodes.
func (s *sharedRecords) decoder() store.Decoder {
	codec := store.NewCodec()
	return func(r *store.Record) (store.Value, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		held, known := s.latest[r.Key]
		if known && held.record.Dot == r.Dot {
			*r = *held.record
			return held.value, nil
		}
		value, err := codec.Value(r)
		if err == nil && (!known || r.Dot.Index > held.record.Dot.Index) {
			s.latest[r.Key] = sharedRecord{r, value}
		}
		return value, err
	}
}
