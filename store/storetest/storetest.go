// Package storetest makes a store for the tests of those who read one.
package storetest

import (
	"testing"
	"time"

	"caravan/store"
)

// New returns an empty store that is never run, and so never uses a disk.
func New(tb testing.TB, now func() time.Time) *store.Store {
	tb.Helper()
	s, err := store.Open(store.Options{Disk: emptyDisk{}, Now: now})
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

type emptyDisk struct{ store.Disk }

func (emptyDisk) Load() (entries []store.Entry, damage string, err error) { return nil, "", nil }
