// Package memo remembers results for a short while, so that a client which polls is served cheaply and an API
// that nobody calls holds no memory.
package memo

import (
	"sync"
	"time"
)

const (
	// Lifetime is how long after its first entry a table forgets everything.
	Lifetime = time.Minute
	// MaxBytes is how much may be put into a table before it forgets everything early.
	MaxBytes = 64 << 20
)

// Table is a map that empties itself. The zero value is ready, and safe for concurrent use.
type Table[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]V
	bytes   int
}

// Get returns what was last put under a key, if that is still remembered.
func (t *Table[K, V]) Get(key K) (value V, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	value, ok = t.entries[key]
	return value, ok
}

// Put remembers a value that is small, or that replaces another.
func (t *Table[K, V]) Put(key K, value V) { t.PutLarge(key, value, 0) }

// PutLarge remembers a value whose size in bytes counts towards [MaxBytes].
func (t *Table[K, V]) PutLarge(key K, value V, size int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries == nil {
		t.entries = map[K]V{}
		time.AfterFunc(Lifetime, t.forget)
	}
	if t.bytes+size > MaxBytes {
		t.entries, t.bytes = map[K]V{}, 0
	}
	t.entries[key] = value
	t.bytes += size
}

func (t *Table[K, V]) forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.entries, t.bytes = nil, 0
}
