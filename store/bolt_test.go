package store

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/bbolt"
)

// saved returns a closed state file of 300 variables, and a peer that holds the same.
func saved(t *testing.T) (path string, peer *Store) {
	path = filepath.Join(t.TempDir(), "state.db")
	s := open(t, options(NewBolt(path)))
	stop := run(t, s)
	for i := range 300 {
		set(s, strconv.Itoa(i), "secret "+strings.Repeat("x", i))
	}
	peer = skewed(t, 0)
	pull(t, peer, s)
	stop()
	return path, peer
}

func read(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestStateSurvivesARestartAndVariablesAreSealed(t *testing.T) {
	path, peer := saved(t)
	s := open(t, options(NewBolt(path)))
	run(t, s)
	if diff := cmp.Diff(contents(peer), contents(s)); diff != "" || s.Digest() != peer.Digest() || s.Damage() != "" {
		t.Errorf("damage %q; %s", s.Damage(), diff)
	}
	if bytes.Contains(read(t, path), []byte("secret")) {
		t.Error("a variable is on disk in the clear")
	}
}

func TestVariablesFollowTheKey(t *testing.T) {
	path, peer := saved(t)
	with := func(keys ...byte) (*Store, error) {
		o := options(NewBolt(path))
		o.Sealer = maskSealer(keys)
		s, err := Open(o)
		if err != nil {
			return nil, errors.Join(err, o.Disk.Close())
		}
		run(t, s)()
		return s, nil
	}
	if _, err := with(0x77); err == nil || !strings.Contains(err.Error(), "cannot decrypt") {
		t.Fatalf("another key gave %v", err)
	}
	if _, err := with(0x77, 0x55); err != nil {
		t.Fatal(err)
	}
	if s, err := with(0x77); err != nil || !cmp.Equal(contents(s), contents(peer)) {
		t.Errorf("after the rotation the new key alone gave %v", err)
	}
}

func TestDamageIsSetAsideAndRebuiltAndNeverSpreads(t *testing.T) {
	path, peer := saved(t)
	whole, want := read(t, path), contents(peer)
	const page = 4096
	random := rand.New(rand.NewPCG(1, 2))
	noticed := 0
	for round := range 120 {
		data := bytes.Clone(whole)
		switch at := random.IntN(30 * page); round % 4 {
		case 0:
			data = data[:at*(round/4)/30]
		case 1:
			clear(data[at/page*page:][:page])
		case 2:
			data[at] ^= 0x10
		default:
			data[at/page*page+random.IntN(64)] = byte(random.Uint32())
		}
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "state.db"), data, 0o600); err != nil {
			t.Fatal(err)
		}
		s := open(t, options(NewBolt(filepath.Join(dir, "state.db"))))
		if s.Damage() != "" {
			noticed++
			if aside, _ := filepath.Glob(filepath.Join(dir, "state.db.damaged-*")); len(aside) != 1 || !bytes.Equal(read(t, aside[0]), data) {
				t.Errorf("round %d: the damaged file was not kept as it was", round)
			}
		}
		pull(t, peer, s)
		pull(t, s, peer)
		if !cmp.Equal(contents(peer), want) || !cmp.Equal(contents(s), want) {
			t.Fatalf("round %d (%s): the peer has %d variables and the node %d", round, s.Damage(), len(contents(peer)), len(contents(s)))
		}
		run(t, s)()
	}
	if noticed < 60 {
		t.Errorf("only %d rounds hit anything", noticed)
	}
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	path, _ := saved(t)
	db, err := bbolt.Open(path, 0o600, nil)
	if err != nil {
		t.Fatal(err)
	}
	err = db.Update(func(tx *bbolt.Tx) error { return tx.Bucket([]byte(metaBucket)).Put([]byte(formatKey), []byte("2")) })
	if err := errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}
	before := read(t, path)
	if _, err := Open(options(NewBolt(path))); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("Open gave %v", err)
	}
	if !bytes.Equal(before, read(t, path)) {
		t.Error("the file was changed")
	}
}

func BenchmarkOpen(b *testing.B) {
	path := filepath.Join(b.TempDir(), "state.db")
	s := open(b, options(NewBolt(path)))
	fill(s, "web", 5000)
	run(b, s)()
	for b.Loop() {
		run(b, open(b, options(NewBolt(path))))()
	}
}
