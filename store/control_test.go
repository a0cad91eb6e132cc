package store

import (
	"maps"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"caravan/model"
)

func controlOf(s *Store) model.NodeControl {
	control := model.NodeControl{Node: "n"}
	if stored := as[model.NodeControl](s.values[keyOf(&control)]); stored != nil {
		control = *stored
	}
	control.Meta = maps.Collect(maps.All(control.Meta))
	return control
}

// setPart sets "ineligible", "forgotten" or a key of the meta. An empty value clears it.
func setPart(s *Store, name, value string) {
	control, part := controlOf(s), model.MetaPart(name)
	switch {
	case name == "ineligible":
		control.Ineligible, part = value != "", model.DrainPart
	case name == "forgotten":
		control.Forgotten, part = value != "", model.ForgottenPart
	case value == "":
		delete(control.Meta, name)
	default:
		control.Meta[name] = &value
	}
	s.Write(func(tx *Tx) { tx.PutControl(&control, part) })
}

func partsSet(s *Store) map[string]string {
	control, found := controlOf(s), map[string]string{}
	for name, set := range map[string]bool{"ineligible": control.Ineligible, "forgotten": control.Forgotten} {
		if set {
			found[name] = "1"
		}
	}
	for key, value := range control.Meta {
		found[key] = *value
	}
	return found
}

// inStep returns stores whose clock moves a second at each reading, so that of two writes the second is the later.
func inStep(t fataler, size int) (stores []*Store) {
	now := time.Unix(1e9, 0)
	for range size {
		o := options(new(memoryDisk))
		o.Now = func() time.Time { now = now.Add(time.Second); return now }
		stores = append(stores, open(t, o))
	}
	return stores
}

func expectParts(t fataler, stores []*Store, want map[string]string) {
	for range 4 {
		for i := range len(stores) * len(stores) {
			pull(t, stores[i/len(stores)], stores[i%len(stores)])
		}
	}
	for _, s := range stores {
		if diff := cmp.Diff(want, partsSet(s)); diff != "" || s.Digest() != stores[0].Digest() {
			t.Fatal("the stores differ from what was written, or from each other: ", diff)
		}
	}
}

func TestEachPartOfAControlKeepsItsLatestWrite(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		stores, want := inStep(t, 4), map[string]string{}
		anyStore := rapid.SampledFrom(stores)
		for i := range rapid.IntRange(1, 40).Draw(t, "steps") {
			s := anyStore.Draw(t, "store")
			if rapid.Bool().Draw(t, "pull") {
				pull(t, s, anyStore.Draw(t, "from"))
				continue
			}
			name, value := rapid.SampledFrom([]string{"ineligible", "forgotten", "a", "b", "drain"}).Draw(t, "part"), strconv.Itoa(i)
			if name == "ineligible" || name == "forgotten" {
				value = "1"
			}
			want[name] = value
			if rapid.Bool().Draw(t, "clear") {
				value = ""
				delete(want, name)
			}
			setPart(s, name, value)
		}
		expectParts(t, stores, want)
	})
}

func TestAPersonsDrainBeatsTheLaterEndOfAnEarlierOne(t *testing.T) {
	stores := inStep(t, 2)
	setPart(stores[0], "ineligible", "1")
	pull(t, stores[1], stores[0])
	setPart(stores[0], "ineligible", "1")
	ended := controlOf(stores[1])
	ended.Ineligible = false
	stores[1].Write(func(tx *Tx) { tx.Put(&ended) })
	setPart(stores[1], "rack", "3")
	expectParts(t, stores, map[string]string{"ineligible": "1", "rack": "3"})
}

func TestAControlOfTheFirstReleaseBeatsAllThatItSaw(t *testing.T) {
	stores := inStep(t, 3)
	away, old, upgraded := stores[0], stores[1], stores[2]
	setPart(away, "rack", "stale")
	pull(t, old, away)
	control := controlOf(old)
	control.Meta, control.Versions = map[string]*string{"rack": new("fresh")}, nil
	old.Write(func(tx *Tx) { tx.record(&control, uint64(old.nextIndex()), false) })
	pull(t, upgraded, old)
	setPart(upgraded, "ineligible", "1")
	pull(t, away, upgraded)
	expectParts(t, stores, map[string]string{"ineligible": "1", "rack": "fresh"})
}

func TestRemovedKeysTakeBoundedRoomAndStayRemoved(t *testing.T) {
	stores := inStep(t, 2)
	setPart(stores[0], "removed", "1")
	pull(t, stores[1], stores[0])
	setPart(stores[0], "removed", "")
	for i := range 2 * removedKeys {
		setPart(stores[0], strconv.Itoa(i), "")
	}
	setPart(stores[1], "kept", "1")
	expectParts(t, stores, map[string]string{"kept": "1"})
	if versions := len(controlOf(stores[1]).Versions); versions > removedKeys+2 {
		t.Errorf("it has %d versions", versions)
	}
}

func TestWatchersNeverSeeOneOfTwoWritesUndone(t *testing.T) {
	stores := inStep(t, 2)
	setPart(stores[0], "ineligible", "1")
	setPart(stores[1], "rack", "3")
	var seen []Change
	stores[0].Watch(func(_ *View, change Change) { seen = append(seen, change) }, KindControl.Topic())
	pull(t, stores[0], stores[1])
	if len(seen) != 1 || seen[0].Own || !as[model.NodeControl](seen[0].New).Ineligible {
		t.Errorf("they saw %+v", seen)
	}
}
