package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
	"pgregory.net/rapid"
)

func must(t fataler, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

// load opens a state file without flushing it, and returns what it holds.
func load(t fataler, path string) (disk *Bolt, held map[string]string, damage string) {
	disk, held = NewBolt(path), map[string]string{}
	entries, damage, err := disk.Load()
	must(t, err)
	disk.db.NoSync = true
	for _, entry := range entries {
		held[string(entry.Key)] = string(entry.Value)
	}
	return disk, held, damage
}

// smallFile returns a state file that has had several commits, and what it holds. Its pages are small, so that few
// bits make up a branch, several leaves, an overflow and a list of free pages.
func smallFile(t *testing.T, keys int) (data []byte, held map[string]string) {
	path := filepath.Join(t.TempDir(), "state.db")
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{PageSize: smallestPage})
	must(t, err)
	must(t, db.Close())
	disk, held, _ := load(t, path)
	for i := range keys {
		key, value := "key"+strconv.Itoa(i), strings.Repeat("v", 60+i/10*1000)
		held[key] = value
		must(t, disk.Commit([]Entry{{[]byte(key), []byte(value)}}))
	}
	var size int64
	must(t, disk.db.View(func(tx *bbolt.Tx) error { size = tx.Size(); return nil }))
	must(t, disk.Close())
	return read(t, path)[:size], held
}

func TestEveryFlippedBitIsNoticedOrHarmless(t *testing.T) {
	stride := 1
	if testing.Short() {
		stride = 37
	}
	for _, keys := range []int{1, 11} {
		data, want := smallFile(t, keys)
		path, noticed := filepath.Join(t.TempDir(), "state.db"), 0
		file, err := os.Create(path)
		must(t, err)
		defer file.Close()
		for bit := 0; bit < 8*len(data); bit += stride {
			// Past the headers, a page holds only keys, values and unused room, so a sample will do.
			if bit/8%smallestPage > 256 && bit%61 != 0 {
				continue
			}
			flipped := bytes.Clone(data)
			flipped[bit/8] ^= 1 << (bit % 8)
			_, err := file.WriteAt(flipped, 0)
			must(t, errors.Join(err, file.Truncate(int64(len(data)))))
			entries, damage, err := NewBolt(path).read()
			if err != nil {
				t.Fatalf("bit %d keeps the node down: %v", bit, err)
			}
			for _, entry := range entries {
				if want[string(entry.Key)] != string(entry.Value) {
					t.Fatalf("bit %d has changed %q", bit, entry.Key)
				}
			}
			if damage != nil {
				noticed++
			} else if err := rewrite(t, path, want); err != nil {
				t.Fatalf("bit %d went unnoticed, and %v", bit, err)
			}
		}
		t.Logf("%d flips in %d pages were noticed", noticed, len(data)/smallestPage)
	}
}

// rewrite checks that a state file holds what it should, and still does after each of its pages has been replaced.
func rewrite(t *testing.T, path string, want map[string]string) error {
	disk, before, _ := load(t, path)
	disk.db.NoGrowSync = true
	var changes []Entry
	for key, value := range want {
		changes = append(changes, Entry{[]byte(key), []byte(value)})
	}
	if err := errors.Join(disk.Commit(changes), disk.Close()); err != nil {
		return err
	}
	after, damage, err := NewBolt(path).read()
	if !maps.Equal(before, want) || len(after) != len(want) {
		err = errors.New("entries are lost")
	}
	return errors.Join(damage, err)
}

func TestARollbackToTheOlderMetaPageIsReported(t *testing.T) {
	data, want := smallFile(t, 5)
	const transaction = pageHeaderSize + 48
	newer := 0
	if binary.NativeEndian.Uint64(data[smallestPage+transaction:]) > binary.NativeEndian.Uint64(data[transaction:]) {
		newer = smallestPage
	}
	data[newer+transaction] ^= 2
	path := filepath.Join(t.TempDir(), "state.db")
	must(t, os.WriteFile(path, data, 0o600))
	disk, held, damage := load(t, path)
	defer disk.Close()
	if !strings.Contains(damage, "rolled back") || len(held) != len(want)-1 {
		t.Errorf("%d of %d entries are left, and the report is %q", len(held), len(want), damage)
	}
}

func TestNoFileThatBboltWritesIsTakenForDamaged(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		path, want := filepath.Join(dir, "state.db"), map[string]string{}
		defer os.Remove(path)
		for range rapid.IntRange(1, 8).Draw(t, "commits") {
			disk, held, damage := load(t, path)
			if damage != "" || !maps.Equal(held, want) {
				t.Fatalf("it holds %d of %d entries: %s", len(held), len(want), damage)
			}
			var changes []Entry
			from, size := rapid.IntRange(0, 600).Draw(t, "from"), rapid.SampledFrom([]int{0, 0, 1, 300, 9000}).Draw(t, "size")
			for i := range rapid.IntRange(0, 600).Draw(t, "keys") {
				change := Entry{Key: []byte(strconv.Itoa(from + i))}
				delete(want, string(change.Key))
				if size > 0 {
					change.Value = make([]byte, size)
					want[string(change.Key)] = string(change.Value)
				}
				changes = append(changes, change)
			}
			must(t, errors.Join(disk.Commit(changes), disk.Close()))
		}
	})
}
