package store

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAMarkOutlivesItsProcessAndHasOneHolder(t *testing.T) {
	dir, err := os.MkdirTemp("/dev/shm", "mark") //nolint:usetesting // It must be on a tmpfs.
	must(t, err)
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "marks", "node")
	first, err := OpenMarkFile(path)
	must(t, err)
	if latest := first.Latest(); latest != (Dot{}) {
		t.Errorf("a new mark reads %v", latest)
	}
	first.Set(Dot{7, 1})
	first.Set(Dot{7, 2})
	if _, err := OpenMarkFile(path); err == nil {
		t.Error("a second holder got it too")
	}
	must(t, first.Close())
	second, err := OpenMarkFile(path)
	must(t, err)
	defer second.Close()
	if latest := second.Latest(); latest != (Dot{7, 2}) {
		t.Errorf("it reads %v", latest)
	}
}
