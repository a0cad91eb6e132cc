package health

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"caravan/model"
)

const gigabyte = 1 << 30

// timeline steps a state by hand.
type timeline struct {
	State
	now time.Time
}

func newTimeline() *timeline {
	return &timeline{State{Health: &model.NodeHealth{}}, time.Unix(1_800_000_000, 0)}
}

// keep holds the readings for a while, and returns the codes that are then shown.
func (l *timeline) keep(r Readings, d time.Duration) codes {
	l.State = l.Step(DefaultConfig(), r, l.now)
	l.now = l.now.Add(d)
	l.State = l.Step(DefaultConfig(), r, l.now)
	var shown codes
	for _, c := range l.Health.Conditions {
		shown = append(shown, c.Code)
	}
	return shown
}

func diskAt(percent uint64) Readings {
	return Readings{Sample: Sample{Disk: Supply{percent * gigabyte, (100 - percent) * gigabyte}}}
}

func TestReadingsLeadToOneCause(t *testing.T) {
	cases := map[string]struct {
		sample   Sample
		facts    Facts
		commit   string
		want     codes
		pressure model.Pressure
	}{
		"a host that reports nothing": {},
		"a small board with room":     {sample: Sample{Disk: Supply{1 << 20, 399 << 20}, Memory: Supply{900 << 20, 100 << 20}}},
		"a large server, well used":   {sample: Sample{Memory: Supply{1014 * gigabyte, 10 * gigabyte}}},
		"a large disk with 40 GB left": {
			sample: Sample{Disk: Supply{984 * gigabyte, 40 * gigabyte}}, want: codes{DiskHigh}, pressure: model.Busy,
		},
		"a full disk and all that follows from it": {
			sample: Sample{Disk: Supply{400 << 20, 0}}, commit: "no space left",
			facts: Facts{QueuedStarts: 500, GCBehind: time.Unix(1, 0)}, want: codes{DiskFull}, pressure: model.Critical,
		},
		"no inodes": {sample: Sample{Inodes: Supply{999, 1}}, want: codes{InodesFull}, pressure: model.Critical},
		"thrashing": {
			sample: Sample{Memory: Supply{1000 << 20, 24 << 20}, MemoryStall: 60, IOStall: 90},
			want:   codes{MemoryLow}, pressure: model.Critical,
		},
		"a read-only disk": {commit: "read-only", want: codes{StoreFailing}, pressure: model.Critical},
		"trouble that deters no work": {
			facts: Facts{
				Held: []string{"db"}, WrongKey: []string{"a"}, Incompatible: []string{"b"}, Unreachable: []string{"c"},
				ClockSkew: map[string]time.Duration{"d": -time.Hour}, UnhealthyDrivers: []string{"docker"},
				SetAside: []string{"state.db"}, LimitsOff: "not root",
			},
			want: codes{
				WorkHeld, PeersWrongKey, PeersIncompatible, PeersUnreachable, ClockSkew, DriverUnhealthy, StateSetAside, LimitsOff,
			},
		},
	}
	for name, c := range cases {
		l := newTimeline()
		got := l.keep(Readings{Sample: c.sample, Facts: c.facts, CommitError: c.commit}, time.Minute)
		if !slices.Equal(got, c.want) || l.Health.Pressure != c.pressure || l.Health.StoreFailing != (c.commit != "") {
			t.Errorf("%s: got %+v, want %v and %v", name, l.Health, c.want, c.pressure)
		}
	}
}

func TestDelayMarginAndHold(t *testing.T) {
	l := newTimeline()
	for i, step := range []struct {
		percent uint64
		lasts   time.Duration
		want    codes
	}{
		{81, 900 * time.Millisecond, nil},
		{79, time.Minute, nil},
		{81, time.Second, codes{DiskHigh}},
		{79, time.Hour, codes{DiskHigh}},
		{96, time.Second, codes{DiskFull}},
		{94, time.Hour, codes{DiskFull}},
		{50, 4 * time.Second, codes{DiskFull}},
		{50, time.Second, nil},
	} {
		if got := l.keep(diskAt(step.percent), step.lasts); !slices.Equal(got, step.want) {
			t.Fatalf("step %d: got %v, want %v", i, got, step.want)
		}
	}
	var events []string
	for _, e := range l.Health.Events {
		what, _, _ := strings.Cut(e.Message, ":")
		events = append(events, what)
	}
	if want := []string{"Raised disk-high", "Raised disk-full", "Cleared disk-full"}; !slices.Equal(events, want) {
		t.Errorf("events are %q, want %q", events, want)
	}
}

func TestFlappingReadingsDoNotFlapThePressure(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := newTimeline()
		var changed time.Time
		for _, percent := range rapid.SliceOf(rapid.Uint64Range(60, 100)).Draw(t, "readings") {
			before := l.Health
			l.keep(diskAt(percent), 0)
			if l.Health.Pressure < before.Pressure && l.now.Sub(changed) < 5*time.Second {
				t.Fatalf("eased %v after it rose", l.now.Sub(changed))
			}
			if l.Health.Pressure > before.Pressure {
				changed = l.now
			}
			if l.Health != before && l.Health.Pressure == before.Pressure {
				t.Fatalf("%+v is no news after %+v", l.Health, before)
			}
			if len(l.Health.Events) > keptEvents || !l.Due.IsZero() && !l.Due.After(l.now) {
				t.Fatalf("bad state %+v", l.State)
			}
			l.now = l.now.Add(samplePeriod)
		}
	})
}

func TestConditionsComeAfterThoseThatOutrankThem(t *testing.T) {
	for i, c := range &conditions {
		if i > 0 && c.severity > conditions[i-1].severity {
			t.Errorf("%s is worse than the one before", c.code)
		}
		for _, cause := range c.symptomOf {
			if !slices.ContainsFunc(conditions[:i], func(earlier condition) bool { return earlier.code == cause }) {
				t.Errorf("%s comes before its cause %s", c.code, cause)
			}
		}
	}
}

func TestManualListsEveryCondition(t *testing.T) {
	manual, err := os.ReadFile("../docs/health.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(manual), "\n## Conditions\n")
	for _, c := range &conditions {
		_, row, _ := strings.Cut(section, "\n| `"+string(c.code)+"` | ")
		row, _, _ = strings.Cut(row, " |\n")
		cells := strings.Split(row, " | ")
		if len(cells) != 5 || cells[1] == "" {
			t.Errorf("%s has no row with a threshold", c.code)
			continue
		}
		if want := []string{c.severity.String(), cells[1], c.delay.String(), c.hold.String(), c.remedy}; !slices.Equal(cells, want) {
			t.Errorf("the row of %s is %q, want %q", c.code, cells, want)
		}
	}
	for setting, value := range settings(DefaultConfig()) {
		if !strings.Contains(strings.Join(strings.Fields(string(manual)), " "), setting+" = "+value+" ") {
			t.Errorf("the manual lacks %s = %s", setting, value)
		}
	}
}
