package store

import (
	"maps"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestAWriteThatPanicsChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		disk, pushed, pulled := new(memoryDisk), skewed(t, 0), skewed(t, 0)
		s := open(t, options(disk))
		set(s, "a", "before")
		set(s, "b", "before")
		fill(s, "web", 2)
		job := Get(s, (*View).Jobs)[0].Key
		inWatcher, changes := rapid.Bool().Draw(t, "in a watcher"), rapid.IntRange(1, 6).Draw(t, "changes")
		left := changes
		stop := s.Watch(func(*View, Change) {
			left--
			if inWatcher && left == 0 {
				panic("a bug")
			}
		}, KindVariable.Topic())
		func() {
			defer func() { _ = recover() }()
			s.Write(func(tx *Tx) {
				tx.DeleteJob(job)
				for range changes {
					v := variable(rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "path"), "half")
					if rapid.Bool().Draw(t, "delete") {
						tx.Delete(v)
					} else {
						tx.Put(v)
					}
				}
				panic("a bug")
			})
		}()
		stop()
		set(s, "d", "after")

		must(t, pushed.ApplyPush(new(s.TakePush())))
		pull(t, pulled, s)
		must(t, s.commit())
		for name, copied := range map[string]*Store{"itself": s, "by push": pushed, "by pull": pulled, "on disk": open(t, options(disk))} {
			diff := cmp.Diff(map[string]string{"a": "before", "b": "before", "d": "after"}, contents(copied))
			if allocs := len(Get(copied, (*View).AllAllocs)); diff != "" || allocs != 2 || copied.Digest() != s.Digest() {
				t.Fatalf("%s: %d allocs; %s", name, allocs, diff)
			}
		}
	})
}

type memoryMark struct{ latest Dot }

func (m *memoryMark) Latest() Dot    { return m.latest }
func (m *memoryMark) Set(latest Dot) { m.latest = latest }

func TestRestartsAddNothingToTheVector(t *testing.T) {
	o, peer := options(new(memoryDisk)), skewed(t, 0)
	o.Mark = new(memoryMark)
	for i := range 200 {
		s := open(t, o)
		set(s, strconv.Itoa(i), "v")
		must(t, peer.ApplyPush(new(s.TakePush())))
		must(t, s.commit())
	}
	if vector, _ := peer.Have(); len(vector) != 1 || len(contents(peer)) != 200 {
		t.Errorf("the peer has %d writers and %d variables", len(vector), len(contents(peer)))
	}
}

func TestAWriteThatOnlyAPeerHoldsComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		disk, mark, peer := new(memoryDisk), new(memoryMark), skewed(t, 0)
		o := options(disk)
		o.Mark = mark
		s, backup, writes := open(t, o), map[string][]byte(nil), 0
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				writes++
				set(s, strconv.Itoa(writes), "v")
				pull(t, peer, s)
			},
			"commit":  func(t *rapid.T) { must(t, s.commit()) },
			"back up": func(*rapid.T) { backup = maps.Clone(disk.entries) },
			"restart": func(t *rapid.T) {
				if rapid.Bool().Draw(t, "reboot") {
					mark.latest = Dot{}
				}
				if rapid.Bool().Draw(t, "restore") {
					disk.entries = maps.Clone(backup)
				}
				s = open(t, o)
			},
		})
		pull(t, s, peer)
		pull(t, peer, s)
		if len(contents(s)) != writes || len(contents(peer)) != writes {
			t.Fatalf("of %d writes the node has %d and its peer %d", writes, len(contents(s)), len(contents(peer)))
		}
	})
}
