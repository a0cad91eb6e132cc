package store

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"caravan/model"
)

// memoryDisk is a disk that can be made slow, or to fail.
type memoryDisk struct {
	mu      sync.Mutex
	entries map[string][]byte
	commits int
	latency time.Duration
	failure error
}

func (d *memoryDisk) Load() (entries []Entry, damage string, err error) {
	for _, key := range slices.Sorted(maps.Keys(d.entries)) {
		entries = append(entries, Entry{[]byte(key), d.entries[key]})
	}
	return entries, "", nil
}

func (d *memoryDisk) Commit(changes []Entry) error {
	time.Sleep(d.latency)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failure != nil {
		return d.failure
	}
	d.commits++
	if d.entries == nil {
		d.entries = map[string][]byte{}
	}
	for _, change := range changes {
		d.entries[string(change.Key)] = change.Value
		if change.Value == nil {
			delete(d.entries, string(change.Key))
		}
	}
	return nil
}

func (d *memoryDisk) Close() error { return nil }

func (d *memoryDisk) fail(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failure = err
}

func (d *memoryDisk) count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.commits
}

// maskSealer hides data behind a one-byte key, and names the key in front.
type maskSealer []byte

func (s maskSealer) Seal(plain []byte) []byte { return append([]byte{s[0]}, mask(plain, s[0])...) }

func (s maskSealer) Unseal(sealed []byte) ([]byte, bool, error) {
	if bytes.IndexByte(s, sealed[0]) < 0 {
		return nil, false, errors.New("wrong key")
	}
	return mask(sealed[1:], sealed[0]), sealed[0] == s[0], nil
}

func mask(data []byte, key byte) []byte {
	masked := bytes.Clone(data)
	for i := range masked {
		masked[i] ^= key
	}
	return masked
}

func options(disk Disk) Options {
	return Options{Disk: disk, Sealer: maskSealer{0x55}, Now: time.Now, Committed: func(time.Duration, error) {}, SetAside: func(Key, error) {}}
}

type fataler interface{ Fatal(args ...any) }

func open(t fataler, o Options) *Store {
	s, err := Open(o)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// run commits in the background until the returned function is called, or the test ends.
func run(tb testing.TB, s *Store) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- s.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			tb.Error(err)
		}
	})
	tb.Cleanup(stop)
	return stop
}

func variable(path, value string) *model.Variable {
	return &model.Variable{Key: model.VariableKey{Namespace: "default", Path: path}, Items: map[string]string{"v": value}}
}

func set(s *Store, path, value string) { s.Write(func(tx *Tx) { tx.PutAsked(variable(path, value)) }) }
func unset(s *Store, path string)      { s.Write(func(tx *Tx) { tx.Delete(variable(path, "")) }) }

func contents(s *Store) map[string]string {
	found := map[string]string{}
	for _, v := range Get(s, (*View).Variables) {
		found[v.Key.Path] = v.Items["v"]
	}
	return found
}

// pull takes into one store what another has, through the encoding that peers use.
func pull(t fataler, into, from *Store) {
	var delta Delta
	if err := errors.Join(from.codec.Decode(from.codec.Encode(new(from.Since(into.Have()))), &delta), into.ApplyDelta(&delta)); err != nil {
		t.Fatal(err)
	}
}
