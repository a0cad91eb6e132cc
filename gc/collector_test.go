package gc

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"caravan/internal/bubble"
	"caravan/model"
)

// node stands in for the agent around a collector that works on real folders.
type node struct {
	*Collector
	t   *testing.T
	dir string

	mu      sync.Mutex
	known   map[model.AllocID]Alloc
	images  map[string]Garbage
	lookups int
	behind  []bool
}

func newNode(t *testing.T, dir string, config Config, disk func() Disk) *node {
	n := &node{t: t, dir: dir, known: map[model.AllocID]Alloc{}, images: map[string]Garbage{}}
	n.Collector = New(config, Options{DataDir: dir, Node: agent{n}, Disk: disk, Behind: func(since time.Time, _ int) {
		n.with(func() { n.behind = append(n.behind, !since.IsZero()) })
	}})
	return n
}

func roomy() Disk { return Disk{} }

func (n *node) start() {
	go func() { _ = n.Run(n.t.Context()) }()
	synctest.Wait()
}

func (n *node) with(do func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	do()
}

func (n *node) add(id model.AllocID, standing Standing, cause model.Cause, size int) {
	n.with(func() { n.known[id] = Alloc{Standing: standing, Cause: cause, Ended: time.Now()} })
	write(n.t, n.folder(id)+"/alloc/logs/t.stdout.0", size)
}

// expect lets some time pass, and checks that exactly these folders are left and that the trash is empty.
func (n *node) expect(after time.Duration, want string) {
	n.t.Helper()
	time.Sleep(after)
	synctest.Wait()
	folders, _ := listFolder(filepath.Join(n.dir, "allocs"))
	trash, _ := listFolder(filepath.Join(n.dir, "trash"))
	if strings.Join(folders, " ") != want || len(trash) > 0 {
		n.t.Fatalf("folders are %v and trash is %v, want %q; status: %+v", folders, trash, want, n.Status())
	}
}

type agent struct{ n *node }

func (a agent) Alloc(id model.AllocID) (alloc Alloc) {
	alloc.Standing = Orphan
	a.n.with(func() {
		a.n.lookups++
		if known, ok := a.n.known[id]; ok {
			alloc = known
		}
	})
	return alloc
}

func (a agent) Garbage(context.Context) (all []Garbage, err error) {
	a.n.with(func() { all = slices.Collect(maps.Values(a.n.images)) })
	return all, nil
}

func (a agent) Collect(_ context.Context, g Garbage) error {
	a.n.with(func() { delete(a.n.images, g.ID) })
	return nil
}

func TestAFolderWithAFileToKeepIsEmptiedOnceAndTakenLater(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		n := newNode(t, t.TempDir(), DefaultConfig(), roomy)
		n.add("a", Orphan, "", 1)
		write(t, n.folder("a")+"/note", 1)
		n.known["a"] = Alloc{Standing: Orphan, Keep: "note"}
		n.start()
		n.expect(time.Hour, "a")
		if left, _ := listFolder(n.folder("a")); !slices.Equal(left, []string{"note"}) || n.Status().Collected != 1 {
			t.Errorf("%v are left, and the status is %+v", left, n.Status())
		}
		n.with(func() { delete(n.known, "a") })
		n.expect(time.Hour, "")
	})
}

func TestBurstIsCollectedInOneLookAndIsNoBacklog(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		config := DefaultConfig()
		config.MaxAllocs = 1
		n := newNode(t, t.TempDir(), config, roomy)
		n.start()
		n.add("live", Live, "", 1)
		n.add("sticky", HoldsData, model.CauseReplaced, 1)
		n.add("failed", Ended, model.CauseTaskFailed, 1)
		for i := range 200 {
			n.add(model.AllocID(strconv.Itoa(i)), Ended, model.CauseFinished, 1)
			n.Wake()
		}
		n.expect(settle, "failed live sticky")
		if s := n.Status(); s.Collected != 200 || s.Backlog != 0 || s.BytesFreed == 0 || s.LastReason != TooMany {
			t.Errorf("status is %+v", s)
		}
		n.with(func() {
			if len(n.behind) > 0 || n.lookups > 2*203 {
				t.Errorf("told of a backlog %d times, and looked up %d allocs", len(n.behind), n.lookups)
			}
		})
		n.expect(config.MaxAge+config.Interval, "live sticky")
	})
}

func TestTrashAndOrphansGoAtTheStart(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		n := newNode(t, t.TempDir(), DefaultConfig(), roomy)
		litter(t, n.dir+"/trash/half-deleted", routineFiles+1)
		write(t, n.folder("unknown")+"/file", 1)
		n.start()
		n.expect(0, "")
		if len(n.behind) < 2 || !n.behind[0] || n.behind[len(n.behind)-1] {
			t.Errorf("was told behind: %v, want yes and then no", n.behind)
		}
	})
}

func TestFoldersAreDeletedInPlaceWithoutATrash(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		n := newNode(t, t.TempDir(), DefaultConfig(), roomy)
		n.start()
		must(t, os.Remove(n.dir+"/trash"))
		write(t, n.folder("unknown")+"/file", 1)
		n.Wake()
		n.expect(settle, "")
	})
}

func TestRequests(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		n := newNode(t, t.TempDir(), DefaultConfig(), roomy)
		n.add("a", Ended, model.CauseFinished, 8192)
		n.add("b", Ended, model.CauseTaskFailed, 8192)
		n.add("live", Live, "", 1)
		n.add("sticky", HoldsData, model.CauseDrained, 1)
		n.images["redis"] = Garbage{ID: "redis", Description: "image redis", Bytes: 1 << 30, Due: time.Now().Add(time.Hour)}
		n.start()

		for id, want := range map[model.AllocID]model.FaultKind{"live": model.Conflict, "sticky": model.Conflict, "..": model.NotFound} {
			_, err := n.Collect(t.Context(), Request{Alloc: id})
			if fault, ok := errors.AsType[*model.Fault](err); !ok || fault.Kind != want {
				t.Errorf("collecting %s: got %v", id, err)
			}
		}
		plan, err := n.Collect(t.Context(), Request{DryRun: true})
		if err != nil || len(plan.Items) != 3 || plan.Items[2].Bytes != 1<<30 {
			t.Errorf("dry run: %+v, %v", plan, err)
		}
		n.expect(0, "a b live sticky")

		one, err := n.Collect(t.Context(), Request{Alloc: "b"})
		if err != nil || one.FilesDeleted != 4 || exists(n.dir+"/trash/b") {
			t.Errorf("one alloc: %+v, %v", one, err)
		}
		n.expect(0, "a live sticky")

		reports := 0
		all, err := n.Collect(t.Context(), Request{Progress: func(Result) { reports++ }})
		if err != nil || all.BytesFreed <= 1<<30 || reports == 0 || len(n.images) > 0 {
			t.Errorf("all: %+v, %v, after %d reports", all, err, reports)
		}
		n.expect(0, "live sticky")
	})
}

// A node stays busy until its disk is well below the threshold, so the drivers have to go on that far too.
func TestDriversTakeOverWhereFoldersWereNotEnough(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		n := newNode(t, dir, DefaultConfig(), func() Disk {
			if exists(dir + "/allocs/a") {
				return Disk{Used: Size{Bytes: 81}, Total: Size{Bytes: 100}}
			}
			return Disk{Used: Size{Bytes: 79}, Total: Size{Bytes: 100}}
		})
		n.add("a", Ended, model.CauseFinished, 1)
		n.images["late"] = Garbage{ID: "late", Due: time.Now().Add(time.Hour)}
		n.start()
		n.expect(driverRest, "")
		n.with(func() {
			if len(n.images) > 0 {
				t.Errorf("left: %v", n.images)
			}
		})
	})
}

func TestAShorterIntervalAppliesAtOnce(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		config := DefaultConfig()
		config.Interval = 24 * time.Hour
		n := newNode(t, t.TempDir(), config, roomy)
		n.start()
		n.add("a", Ended, model.CauseFinished, 1)
		n.with(func() { n.images["due"] = Garbage{ID: "due"} })
		config.Interval, config.MaxAge = time.Minute, time.Hour
		n.Configure(config)
		n.expect(config.MaxAge+config.Interval, "")
		n.with(func() {
			if len(n.images) > 0 {
				t.Errorf("left: %v", n.images)
			}
		})
	})
}

func TestDriversGarbageGoesWhenDueOrWhenRoomIsShort(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var disk Disk
		var n *node
		n = newNode(t, t.TempDir(), DefaultConfig(), func() (d Disk) { n.with(func() { d = disk }); return d })
		n.images["soon"] = Garbage{ID: "soon", Due: time.Now().Add(90 * time.Second)}
		n.images["late"] = Garbage{ID: "late", Due: time.Now().Add(time.Hour)}
		n.start()
		left := func(after time.Duration, want int) {
			t.Helper()
			n.expect(after, "")
			n.with(func() {
				if len(n.images) != want {
					t.Errorf("left: %v, want %d", n.images, want)
				}
			})
		}
		left(89*time.Second, 2)
		left(time.Second, 1)
		n.with(func() { disk = Disk{Used: Size{Bytes: 9}, Total: Size{Bytes: 10}} })
		n.Wake()
		left(settle+driverRest, 0)
	})
}
