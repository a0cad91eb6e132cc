package store

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"caravan/model"
)

func lostValues(s *Store) (values []string) {
	for _, lost := range Get(s, (*View).LostWrites) {
		values = append(values, lost.Items["v"]+string(lost.Source))
	}
	return slices.Sorted(slices.Values(values))
}

func submit(s *Store, source string) {
	job := &model.Job{Key: model.JobKey{Namespace: "default", ID: "web"}, Revision: model.NewID[model.RevisionID](), Source: []byte(source)}
	copy(job.Digest[:], source)
	s.Write(func(tx *Tx) { tx.PutJob(job, true) })
}

func TestTheLoserOfAPartitionIsKeptWhicheverSidePullsFirst(t *testing.T) {
	for name, test := range map[string]struct {
		early, late func(*Store)
		want        []string
	}{
		"two updates":    {func(s *Store) { set(s, "k", "early") }, func(s *Store) { set(s, "k", "late") }, []string{"early"}},
		"two creations":  {func(s *Store) { set(s, "new", "early") }, func(s *Store) { set(s, "new", "late") }, []string{"early"}},
		"a deletion":     {func(s *Store) { unset(s, "k") }, func(s *Store) { set(s, "k", "late") }, []string{"late"}},
		"two submits":    {func(s *Store) { submit(s, "1") }, func(s *Store) { submit(s, "2") }, []string{"1"}},
		"the same value": {func(s *Store) { set(s, "k", "same") }, func(s *Store) { set(s, "k", "same") }, nil},
		"one side only":  {func(*Store) {}, func(s *Store) { unset(s, "k"); set(s, "k", "again"); submit(s, "2") }, nil},
	} {
		for _, order := range [][2]int{{0, 1}, {1, 0}} {
			sides := []*Store{skewed(t, 0), skewed(t, time.Minute)}
			set(sides[0], "k", "base")
			submit(sides[0], "0")
			pull(t, sides[1], sides[0])
			test.early(sides[0])
			test.late(sides[1])
			for range 2 {
				pull(t, sides[order[0]], sides[order[1]])
				pull(t, sides[order[1]], sides[order[0]])
			}
			for _, s := range sides {
				if diff := cmp.Diff(test.want, lostValues(s)); diff != "" {
					t.Errorf("%s, pulling in the order %v: %s", name, order, diff)
				}
			}
		}
	}
}

// Each writer has seen the write before, as a steward has. However late and out of order the pushes come, nothing is lost.
func TestAWriteThatWasMerelyOverwrittenIsNoLoser(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := []*Store{skewed(t, 0), skewed(t, time.Minute), skewed(t, -time.Minute), skewed(t, 0)}
		last := nodes[0]
		type sent struct {
			from *Store
			push Push
		}
		var pushes []sent
		for i := range rapid.IntRange(1, 12).Draw(t, "writes") {
			writer := nodes[rapid.IntRange(0, 2).Draw(t, "writer")]
			pull(t, writer, last)
			set(writer, "k", strconv.Itoa(i))
			last, pushes = writer, append(pushes, sent{writer, writer.TakePush()})
		}
		for _, p := range rapid.Permutation(pushes).Draw(t, "order") {
			if errors.Is(nodes[3].ApplyPush(&p.push), ErrGap) && rapid.Bool().Draw(t, "pull") {
				pull(t, nodes[3], p.from)
			}
		}
		for _, s := range nodes {
			if lost := lostValues(s); lost != nil {
				t.Fatalf("%v count as lost", lost)
			}
		}
	})
}

func TestReceiversAndLostWritesAreEncryptedAtRest(t *testing.T) {
	disk := new(memoryDisk)
	s := open(t, options(disk))
	receiver := &model.Receiver{Name: "ops", URL: "https://example.invalid/hush"}
	s.Write(func(tx *Tx) {
		tx.Put(receiver)
		tx.Put(&model.LostWrite{ID: "1", Items: map[string]string{"v": "hush"}})
	})
	commitAndCheck := func() {
		t.Helper()
		if err := s.commit(); err != nil {
			t.Fatal(err)
		}
		for key, value := range disk.entries {
			if bytes.Contains(value, []byte("hush")) {
				t.Errorf("%q is stored in the clear", key)
			}
		}
	}
	commitAndCheck()

	// This is how the first release stores a kind that it does not know.
	disk.entries[string(rune(KindReceiver))+"ops"] = s.codec.Encode(s.replica.records[keyOf(receiver)])
	s = open(t, options(disk))
	if len(Get(s, (*View).Receivers)) != 1 || len(lostValues(s)) != 1 {
		t.Error("the records did not come back")
	}
	commitAndCheck()
}
