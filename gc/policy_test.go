package gc

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"caravan/model"
)

func noon() time.Time { return time.Unix(1_800_000_000, 0) }

func ended(id model.AllocID, cause model.Cause, ago time.Duration) Folder {
	return Folder{ID: id, Alloc: Alloc{Standing: Ended, Cause: cause, Ended: noon().Add(-ago)}}
}

func TestPlan(t *testing.T) {
	live := []Folder{{ID: "live1"}, {ID: "live2"}, {ID: "awaited", Alloc: Alloc{Standing: HoldsData}}}
	ok, older := ended("ok", model.CauseFinished, time.Second), ended("older", model.CauseJobStopped, time.Hour)
	crash, oldCrash := ended("crash", model.CauseTaskFailed, time.Minute), ended("oldCrash", model.CauseOutOfMemory, 2*time.Hour)
	hog := ended("hog", model.CauseTaskFailed, time.Second)
	hog.Size.Bytes = 10
	full := Shortage{Bytes: true}

	cases := map[string]struct {
		max    int
		short  Shortage
		forced bool
		ended  []Folder
		want   string
	}{
		"room for all":                  {max: 7, ended: []Folder{ok, older, crash, oldCrash}},
		"successes first, oldest first": {max: 1, ended: []Folder{crash, ok, oldCrash, older}, want: "older ok oldCrash"},
		"live allocs do not count":      {max: 2, ended: []Folder{ok, crash}},
		"new failures do count":         {max: 1, ended: []Folder{hog, crash}, want: "crash"},
		"age and orphans": {
			max: 50, want: "stray aged",
			ended: []Folder{ok, ended("aged", model.CauseTaskFailed, week), {ID: "stray", Alloc: Alloc{Standing: Orphan}}},
		},
		"a full disk takes one step":         {max: 50, short: full, ended: []Folder{ok, older, hog}, want: "older"},
		"and spares logs that free nothing":  {max: 50, short: full, ended: []Folder{crash}},
		"but not a failure that filled it":   {max: 50, short: full, ended: []Folder{crash, hog}, want: "hog"},
		"bytes do not help with inodes":      {max: 50, short: Shortage{Inodes: true}, ended: []Folder{hog}},
		"a request takes all that has ended": {max: 50, forced: true, ended: []Folder{crash, ok}, want: "ok crash"},
	}
	for name, c := range cases {
		config := DefaultConfig()
		config.MaxAllocs = c.max
		var got []string
		for _, item := range Plan(config, Observation{
			Now: noon(), Folders: slices.Concat(live, c.ended), Short: c.short, Forced: c.forced, Disk: Disk{Total: Size{1000, 1000}},
		}) {
			got = append(got, string(item.Alloc))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %q", name, got, c.want)
		}
	}
}

func TestBurstOfOneJobSparesTheLastRunsOfAnother(t *testing.T) {
	var folders []Folder
	run := func(job string, i int, ago time.Duration) {
		f := ended(model.AllocID(job+strconv.Itoa(i)), model.CauseFinished, ago)
		f.Job.ID = string(f.ID)
		folders = append(folders, f)
	}
	for night := range 7 {
		run("backup"+model.PeriodicMarker, night, time.Duration(night)*24*time.Hour+time.Hour)
	}
	for i := range 60 {
		run("resize"+model.DispatchMarker, i, time.Second)
	}
	if items := Plan(DefaultConfig(), Observation{Now: noon(), Folders: folders}); len(items) > 0 {
		t.Errorf("by default, these go: %v", items)
	}
	few := DefaultConfig()
	few.MaxAllocs = 20
	items := slices.Concat(Plan(few, Observation{Now: noon(), Folders: folders}),
		Plan(DefaultConfig(), Observation{Now: noon(), Folders: folders, Short: Shortage{Bytes: true}}))
	if len(items) <= 47 || slices.ContainsFunc(items, func(item Item) bool { return strings.HasPrefix(string(item.Alloc), "backup") }) {
		t.Errorf("past the count, and on a full disk, these go: %v", items)
	}
}

func TestPlanTakesOnlyWhatIsSpareAndLeavesNoMoreThanTheLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := DefaultConfig()
		config.MaxAllocs = rapid.IntRange(0, 10).Draw(t, "max")
		o := Observation{Now: noon(), Forced: rapid.Bool().Draw(t, "forced"), Short: Shortage{Bytes: rapid.Bool().Draw(t, "short")}}
		spare := map[model.AllocID]bool{}
		for i := range rapid.IntRange(0, 30).Draw(t, "folders") {
			f := ended(model.AllocID(strconv.Itoa(i)),
				rapid.SampledFrom([]model.Cause{model.CauseFinished, model.CauseTaskFailed}).Draw(t, "cause"),
				time.Duration(rapid.IntRange(0, 14000).Draw(t, "minutes"))*time.Minute)
			f.Standing = Standing(rapid.IntRange(0, int(Orphan)).Draw(t, "standing"))
			o.Folders = append(o.Folders, f)
			if f.Standing >= Ended {
				spare[f.ID] = true
			}
		}
		for _, item := range Plan(config, o) {
			if !spare[item.Alloc] {
				t.Fatalf("took %+v", item)
			}
			delete(spare, item.Alloc)
		}
		if len(spare) > config.MaxAllocs || o.Forced && len(spare) > 0 {
			t.Fatalf("left %v", spare)
		}
	})
}

func TestShortageLastsUntilWellBelowTheThreshold(t *testing.T) {
	var short Shortage
	for _, step := range []struct {
		used int64
		want bool
	}{{79, false}, {80, true}, {77, true}, {75, false}, {79, false}} {
		short = DefaultConfig().Shortage(Disk{Used: Size{Bytes: step.used}, Total: Size{Bytes: 100}}, short)
		if short != (Shortage{Bytes: step.want}) {
			t.Fatalf("at %d%%: %+v", step.used, short)
		}
	}
}

func TestConfigNamesWhatIsWrong(t *testing.T) {
	if err := DefaultConfig().Validate(); err != nil {
		t.Fatal(err)
	}
	if err := (Config{MaxAllocs: -1, DiskThreshold: 101}).Validate(); err == nil || strings.Count(err.Error(), "gc_") != 6 {
		t.Errorf("got %v", err)
	}
}
