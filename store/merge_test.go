package store

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"caravan/model"
)

func skewed(t fataler, skew time.Duration) *Store {
	o := options(new(memoryDisk))
	o.Now = func() time.Time { return time.Now().Add(skew) }
	return open(t, o)
}

func TestConcurrentWrites(t *testing.T) {
	automatic := func(s *Store, value string) { s.Write(func(tx *Tx) { tx.Put(variable("k", value)) }) }
	for name, test := range map[string]struct {
		first, second func(*Store)
		want          map[string]string
	}{
		"the later of two people wins": {
			func(s *Store) { set(s, "k", "x"); set(s, "k", "early") }, func(s *Store) { set(s, "k", "late") }, map[string]string{"k": "late"},
		},
		"a person beats a later automatic write": {
			func(s *Store) { set(s, "k", "person") }, func(s *Store) { automatic(s, "machine") }, map[string]string{"k": "person"},
		},
		"a deletion beats a later person": {
			func(s *Store) { unset(s, "k") }, func(s *Store) { set(s, "k", "person") }, map[string]string{},
		},
		"a fresh record survives the deletion of the old one": {
			func(s *Store) { unset(s, "k"); set(s, "k", "fresh") }, func(s *Store) { unset(s, "k") }, map[string]string{"k": "fresh"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := skewed(t, 0), skewed(t, time.Minute)
			set(a, "k", "base")
			pull(t, b, a)
			test.first(a)
			test.second(b)
			pull(t, a, b)
			pull(t, b, a)
			for _, s := range []*Store{a, b} {
				if diff := cmp.Diff(test.want, contents(s)); diff != "" {
					t.Error(diff)
				}
			}
		})
	}
}

func TestAWriteBeatsWhatItSawWhateverTheClocks(t *testing.T) {
	const year = 365 * 24 * time.Hour
	future, past := skewed(t, 200*year), skewed(t, -56*year)
	set(future, "k", "from the future")
	pull(t, past, future)
	set(past, "k", "from 1970")
	pull(t, future, past)
	if got := contents(future)["k"]; got != "from 1970" {
		t.Errorf("the value is %q", got)
	}
	if index := past.Written().Index; index >= 1<<53 {
		t.Errorf("the index %d is not exact as a float", index)
	}
}

func TestADeletionOutlastsItsMemory(t *testing.T) {
	home, away := skewed(t, 0), skewed(t, 0)
	set(home, "purged", "old")
	set(home, "kept", "old")
	pull(t, away, home)
	set(away, "purged", "edited while away")
	set(away, "new", "made while away")
	unset(home, "purged")
	for i := range 2 * rememberedDeletions {
		set(home, "churn", strconv.Itoa(i))
		unset(home, "churn")
	}
	pull(t, home, away)
	pull(t, away, home)
	want := map[string]string{"kept": "old", "new": "made while away"}
	for _, s := range []*Store{home, away} {
		if diff := cmp.Diff(want, contents(s)); diff != "" {
			t.Error(diff)
		}
	}
	if len(home.replica.deletions) > rememberedDeletions {
		t.Errorf("%d deletions are remembered", len(home.replica.deletions))
	}
}

func TestAPushThatOvertakesABirthIsAGap(t *testing.T) {
	maker, deleter, third := skewed(t, 0), skewed(t, 0), skewed(t, 0)
	set(maker, "k", "v")
	pull(t, deleter, maker)
	unset(deleter, "k")
	if err := third.ApplyPush(new(deleter.TakePush())); !errors.Is(err, ErrGap) {
		t.Fatalf("the early deletion gave %v", err)
	}
	pull(t, third, deleter)
	if err := third.ApplyPush(new(maker.TakePush())); err != nil || len(contents(third)) != 0 {
		t.Errorf("the late birth gave %v and left %v", err, contents(third))
	}
}

func TestOnePushDeletesBothLivesOfAKey(t *testing.T) {
	earlier, later, deleter := skewed(t, -time.Hour), skewed(t, 0), skewed(t, 0)
	set(earlier, "a", "earlier")
	set(later, "a", "later")
	for _, from := range []*Store{later, earlier} {
		pull(t, deleter, from)
		unset(deleter, "a")
	}
	pull(t, later, earlier)
	if err := later.ApplyPush(new(deleter.TakePush())); err != nil || len(contents(later)) != 0 {
		t.Errorf("got %v, and %v is left", err, contents(later))
	}
}

func TestAnEarlierLifeThatComesAfterTheDeletionOfALaterOneStaysOut(t *testing.T) {
	early, late := skewed(t, 0), skewed(t, time.Minute)
	set(early, "k", "early")
	set(late, "k", "late")
	unset(late, "k")
	pull(t, late, early)
	pull(t, early, late)
	if early.Digest() != late.Digest() || len(contents(late)) > 0 {
		t.Errorf("after one sync each way they hold %v and %v", contents(early), contents(late))
	}
}

func TestAKeyThatIsMadeAgainDoesNotHideItsDeletion(t *testing.T) {
	maker, remaker, behind := skewed(t, 0), skewed(t, 0), skewed(t, 0)
	set(maker, "a", "first")
	pull(t, remaker, maker)
	unset(remaker, "a")
	set(remaker, "a", "second")
	if err := behind.ApplyPush(new(remaker.TakePush())); !errors.Is(err, ErrGap) {
		t.Errorf("a node that has yet to hear of the first life got %v", err)
	}
}

func TestABadRecordIsSetAsideAndNotTakenForDeleted(t *testing.T) {
	source := skewed(t, 0)
	var reported []Key
	o := options(new(memoryDisk))
	o.SetAside = func(key Key, _ error) { reported = append(reported, key) }
	victim := open(t, o)
	set(source, "good", "v")
	set(source, "bad", "v")
	push := source.TakePush()
	for i, r := range push.Records {
		if r.Key.Name == "default/bad" {
			push.Records[i].Data = []byte{0xc1}
		}
	}
	if err := victim.ApplyPush(&push); err != nil {
		t.Fatal(err)
	}
	pull(t, source, victim)
	if len(reported) != 1 || victim.Unreadable() != 1 || len(contents(victim)) != 1 || len(contents(source)) != 2 {
		t.Errorf("reported %v; the victim has %v and the source %v", reported, contents(victim), contents(source))
	}
	set(source, "bad", "mended")
	pull(t, victim, source)
	if victim.Unreadable() != 0 || contents(victim)["bad"] != "mended" {
		t.Errorf("after a good write the victim has %v", contents(victim))
	}
}

// Pushes are lost, late and repeated, and nodes crash and lose what they had not committed.
func TestReplicasConverge(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const size = 4
		disks, stores := make([]*memoryDisk, size), make([]*Store, size)
		for i := range stores {
			disks[i] = new(memoryDisk)
			stores[i] = open(t, options(disks[i]))
		}
		var pushes []Push
		deleted := map[Dot]Dot{} // the deletion of each life
		anyNode, anyPath := rapid.IntRange(0, size-1), rapid.SampledFrom([]string{"a", "b", "c"})
		writes := 0
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				writes++
				s, path := stores[anyNode.Draw(t, "node")], anyPath.Draw(t, "path")
				set(s, path, strconv.Itoa(writes))
				if contents(s)[path] != strconv.Itoa(writes) {
					t.Fatal("a node does not read its own write")
				}
			},
			"delete": func(t *rapid.T) {
				s, path := stores[anyNode.Draw(t, "node")], anyPath.Draw(t, "path")
				if held := s.replica.records[keyOf(variable(path, ""))]; held != nil {
					unset(s, path)
					deleted[held.Birth] = s.Written()
				}
			},
			"send": func(t *rapid.T) { pushes = append(pushes, stores[anyNode.Draw(t, "node")].TakePush()) },
			"deliver": func(t *rapid.T) {
				if len(pushes) == 0 {
					t.Skip()
				}
				push := rapid.SampledFrom(pushes).Draw(t, "push")
				if err := stores[anyNode.Draw(t, "to")].ApplyPush(&push); err != nil && !errors.Is(err, ErrGap) {
					t.Fatal(err)
				}
			},
			"pull": func(t *rapid.T) { pull(t, stores[anyNode.Draw(t, "into")], stores[anyNode.Draw(t, "from")]) },
			"commit": func(t *rapid.T) {
				if err := stores[anyNode.Draw(t, "node")].commit(); err != nil {
					t.Fatal(err)
				}
			},
			"crash": func(t *rapid.T) {
				i := anyNode.Draw(t, "node")
				stores[i] = open(t, options(disks[i]))
			},
			"": func(t *rapid.T) {
				for i, s := range stores {
					for _, r := range s.replica.records {
						if deletion, ok := deleted[r.Birth]; ok && s.replica.vector.Covers(deletion) {
							t.Fatalf("node %d has seen %s deleted, and holds it", i, r.Key.Name)
						}
					}
				}
			},
		})
		for range 3 {
			for i := range size * size {
				pull(t, stores[i/size], stores[i%size])
			}
		}
		for i, s := range stores {
			if diff := cmp.Diff(contents(stores[0]), contents(s)); diff != "" || s.Digest() != stores[0].Digest() {
				t.Fatalf("node %d differs from node 0: %s", i, diff)
			}
		}
	})
}

func FuzzPush(f *testing.F) {
	source := skewed(f, 0)
	fill(source, "web", 2)
	set(source, "k", "v")
	f.Add(source.codec.Encode(new(source.TakePush())))
	f.Fuzz(func(t *testing.T, data []byte) {
		s := skewed(t, 0)
		var push Push
		if s.codec.Decode(data, &push) != nil || s.ApplyPush(&push) != nil {
			return
		}
		s.Read(func(v *View) {
			for _, a := range v.AllAllocs() {
				_ = fmt.Sprint(a.Name(), a.Status(v.Node(a.Node), time.Now()), a.GroupSpec().Needs())
			}
			for _, e := range v.Catalog().All() {
				v.Catalog().Named(e.Name)
			}
			if v.Index(Topic{}) > maxIndex+model.Index(len(push.Records)) {
				t.Error("the index is out of range")
			}
		})
	})
}

// salvaged returns a store that holds one variable of its own, and has lost its vector to damage.
func salvaged(t *testing.T, path, value string) *Store {
	disk := new(memoryDisk)
	before := open(t, options(disk))
	set(before, path, value)
	if err := before.commit(); err != nil {
		t.Fatal(err)
	}
	maps.DeleteFunc(disk.entries, func(key string, _ []byte) bool { return key[0] == vectorPrefix })
	return open(t, options(disk))
}

func TestASalvagedRecordStaysDeleted(t *testing.T) {
	damaged, peerDisk := salvaged(t, "k", "known to no peer"), new(memoryDisk)
	peer := open(t, options(peerDisk))
	pull(t, peer, damaged)
	unset(peer, "k")
	if err := peer.commit(); err != nil {
		t.Fatal(err)
	}
	peer = open(t, options(peerDisk))
	pull(t, peer, damaged)
	pull(t, damaged, peer)
	if len(contents(peer))+len(contents(damaged)) != 0 {
		t.Errorf("the peer has %v and the damaged node %v", contents(peer), contents(damaged))
	}
}

func TestASalvagedLifeThatAPeerKeepsOutGoesFromItsHolderToo(t *testing.T) {
	damaged, peer := salvaged(t, "k", "early"), skewed(t, time.Minute)
	set(peer, "k", "late")
	unset(peer, "k")
	// The damaged node hears of the deletion by a list of what a peer holds, which does not name it.
	peer.replica.forgotten.raise(peer.Written())
	for range 3 {
		pull(t, damaged, peer)
		pull(t, peer, damaged)
	}
	if len(contents(peer))+len(contents(damaged)) != 0 {
		t.Errorf("the peer has %v and the damaged node %v", contents(peer), contents(damaged))
	}
}

func TestAPushThatOvertakesWhatItRestsOnIsAGap(t *testing.T) {
	key := model.JobKey{Namespace: "default", ID: "web"}
	for name, test := range map[string]struct{ basis, value Value }{
		"a placement and its version": {&model.Job{Key: key, Revision: "r"}, &model.Placement{ID: "a", Job: key, Revision: "r"}},
		"a job and its version":       {&model.Job{Key: key, Revision: "r"}, &head{Job: key, Revision: "r"}},
		"an ending and its term":      {&model.Stewardship{Family: key}, &model.Report{Alloc: "a", Job: key, Ended: time.Now()}},
	} {
		t.Run(name, func(t *testing.T) {
			first, second, third := skewed(t, 0), skewed(t, 0), skewed(t, 0)
			first.Write(func(tx *Tx) { tx.Put(test.basis) })
			pull(t, second, first)
			second.Write(func(tx *Tx) { tx.Put(test.value) })
			early := second.TakePush()
			if err := third.ApplyPush(&early); !errors.Is(err, ErrGap) {
				t.Fatalf("the early push gave %v", err)
			}
			if err := errors.Join(third.ApplyPush(new(first.TakePush())), third.ApplyPush(&early)); err != nil {
				t.Errorf("in their order, the pushes gave %v", err)
			}
		})
	}
}
