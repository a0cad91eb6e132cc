package store

import (
	"reflect"
	"strings"
	"testing"

	"caravan/model"
)

func largeVersion(revision model.RevisionID, number uint64) *model.Job {
	return &model.Job{
		Key: model.JobKey{Namespace: "default", ID: "large"}, Revision: revision, Version: number, Run: number,
		Meta:   map[string]string{"text": strings.Repeat("x", 100_000)},
		Groups: []*model.Group{{Name: "g", Count: 1, Tasks: []*model.Task{{Name: "t"}}}},
	}
}

func scaledVersion(base *model.Job, count int) *model.Job {
	scaled, group := *base, *base.Groups[0]
	group.Count = count
	scaled.Revision, scaled.Base, scaled.Version, scaled.Groups = base.Revision+"+", base.Revision, base.Version+1, []*model.Group{&group}
	return &scaled
}

func TestAScaledVersionIsStoredAsItsCountsAndReadsWhole(t *testing.T) {
	disk := new(memoryDisk)
	s, base := open(t, options(disk)), largeVersion("base", 0)
	stop := run(t, s)
	scaled := scaledVersion(base, 7)
	s.Write(func(tx *Tx) { tx.PutJob(base, true) })
	before, digest := s.Have()
	s.Write(func(tx *Tx) { tx.PutJob(scaled, true) })
	if size := len(s.codec.Encode(new(s.Since(before, digest)))); size > 2000 {
		t.Errorf("scaling takes %d bytes", size)
	}
	stop()
	// A pull brings the records in any order.
	for range 20 {
		peer := open(t, options(new(memoryDisk)))
		pull(t, peer, s)
		for _, copied := range []*Store{s, peer, open(t, options(disk))} {
			if got := Get(copied, func(v *View) *model.Job { return v.Job(base.Key) }); !reflect.DeepEqual(got, scaled) {
				t.Fatalf("the job reads %.300v", got)
			}
		}
	}
	s.Write(func(tx *Tx) { tx.DeleteJob(base.Key) })
	if left := Get(s, (*View).Remains); len(left) > 0 {
		t.Errorf("a purge leaves records of %v", left)
	}
}

func TestAJobOutlivesAScalingWhoseBaseWasCollectedOnTheOtherSide(t *testing.T) {
	a, b := open(t, options(new(memoryDisk))), open(t, options(new(memoryDisk)))
	base, next := largeVersion("base", 0), largeVersion("next", 1)
	a.Write(func(tx *Tx) { tx.PutJob(base, true) })
	pull(t, b, a)
	a.Write(func(tx *Tx) {
		tx.PutJob(next, false)
		tx.Delete(base)
	})
	b.Write(func(tx *Tx) { tx.PutJob(scaledVersion(base, 7), true) })
	pull(t, b, a)
	pull(t, a, b)
	for _, s := range []*Store{a, b} {
		if got := Get(s, func(v *View) *model.Job { return v.Job(base.Key) }); got == nil || got.Revision != "next" {
			t.Errorf("the job reads %.100v", got)
		}
	}
}
