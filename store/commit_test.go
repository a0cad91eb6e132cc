package store

import (
	"errors"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"caravan/internal/bubble"
)

func TestWritersShareCommitsAndAnIdleStoreMakesNone(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		disk := &memoryDisk{latency: 40 * time.Millisecond}
		s := open(t, options(disk))
		run(t, s)
		var writers sync.WaitGroup
		for i := range 200 {
			writers.Go(func() {
				time.Sleep(time.Duration(i) * time.Millisecond)
				set(s, strconv.Itoa(i), "v")
				if err := s.Sync(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		commits := disk.count()
		time.Sleep(time.Hour)
		if commits > 7 || disk.count() != commits {
			t.Errorf("200 writes took %d commits, and an idle hour %d more", commits, disk.count()-commits)
		}
		if got := len(contents(open(t, options(disk)))); got != 200 {
			t.Errorf("%d variables are on disk", got)
		}
	})
}

func TestAFullDiskLosesNothingAndRecoversUnaided(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		disk := new(memoryDisk)
		s := open(t, options(disk))
		run(t, s)
		disk.fail(syscall.ENOSPC)
		set(s, "k", "v")
		if err := s.Sync(t.Context()); !errors.Is(err, syscall.ENOSPC) || s.Failure() == nil || contents(s)["k"] != "v" {
			t.Fatalf("on a full disk Sync gave %v, and the store holds %v", err, contents(s))
		}
		disk.fail(nil)
		time.Sleep(2 * retryEvery)
		synctest.Wait()
		if s.Failure() != nil || contents(open(t, options(disk)))["k"] != "v" {
			t.Errorf("after recovery the failure is %v", s.Failure())
		}
	})
}

func TestSyncFailsOnceTheStoreHasClosed(t *testing.T) {
	s := open(t, options(new(memoryDisk)))
	run(t, s)()
	set(s, "k", "v")
	if err := s.Sync(t.Context()); !errors.Is(err, errClosed) {
		t.Errorf("Sync gave %v", err)
	}
}
