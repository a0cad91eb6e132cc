// Package memo remembers results for a short while, so that a client which polls is served cheaply and an API
// that nobody calls holds no memory.
package memo

import (
	"sync"
	"time"
)

// Lifetime is how long after its first entry a table forgets everything. That bounds it without any bookkeeping.
const Lifetime = time.Minute

// Table is a map that empties itself. The zero value is ready, and safe for concurrent use.
type Table[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]V
}

// Get returns what was last put under a key, if that is still remembered.
func (t *Table[K, V]) Get(key K) (value V, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	value, ok = t.entries[key]
	return value, ok
}

// Put remembers a value.
func (t *Table[K, V]) Put(key K, value V) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries == nil {
		t.entries = map[K]V{}
		time.AfterFunc(Lifetime, t.forget)
	}
	t.entries[key] = value
}

func (t *Table[K, V]) forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.entries = nil
}
