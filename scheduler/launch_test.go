package scheduler_test

import (
	"maps"
	"regexp"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"

	"caravan/model"
	"caravan/scheduler"
)

func periodicJob(zone string, submitted time.Time, crons ...string) *model.Job {
	job := parseOptions("type=batch").job()
	job.Periodic, job.SubmitTime = &model.Periodic{Enabled: true, Crons: crons, TimeZone: zone}, submitted
	return job
}

func ticks(t tester, job *model.Job, last, now time.Time, childRunning bool) (due, next time.Time) {
	t.Helper()
	due, next, err := scheduler.Ticks(job, last, now, childRunning)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return due, next
}

// launches plays a steward that wakes for each tick, and returns the first few.
func launches(t tester, job *model.Job, n int) []time.Time {
	var fired []time.Time
	var last time.Time
	for now := job.SubmitTime; len(fired) < n && !now.IsZero(); {
		due, next := ticks(t, job, last, now, false)
		if !due.IsZero() {
			fired, last = append(fired, due), due
		}
		if !next.IsZero() && !next.After(now) {
			t.Fatalf("at %s the next tick is %s", now, next)
		}
		now = next
	}
	return fired
}

func TestSchedules(t *testing.T) {
	const zone = "America/New_York"
	for _, c := range []struct {
		name, from string
		crons      []string
		want       []string
	}{
		{"a skipped hour", "2030-03-09", []string{"30 2 * * *"}, []string{"Mar 9 02:30:00 EST", "Mar 10 03:00:00 EDT", "Mar 11 02:30:00 EDT"}},
		{"before a skipped hour", "2030-03-10", []string{"30 1 * * *"}, []string{"Mar 10 01:30:00 EST", "Mar 11 01:30:00 EDT"}},
		{"a repeated hour", "2030-11-03", []string{"30 1 * * *"}, []string{"Nov 3 01:30:00 EDT", "Nov 4 01:30:00 EST"}},
		{"after a repeated hour", "2030-11-03", []string{"30 2 * * *"}, []string{"Nov 3 02:30:00 EST", "Nov 4 02:30:00 EST"}},
		{"five fields", "2030-01-01", []string{"5 * * * *"}, []string{"Jan 1 00:05:00 EST", "Jan 1 01:05:00 EST"}},
		{"six end with the year", "2030-06-01", []string{"5 * * * * 2031"}, []string{"Jan 1 00:05:00 EST"}},
		{"seven start with seconds", "2030-01-01", []string{"5 * * * * * *"}, []string{"Jan 1 00:00:05 EST", "Jan 1 00:01:05 EST"}},
		{"several lines", "2030-01-01", []string{"0 9 * * *", "0 3,9 * * *"}, []string{"Jan 1 03:00:00 EST", "Jan 1 09:00:00 EST", "Jan 2 03:00:00 EST"}},
	} {
		from := must(time.ParseInLocation(time.DateOnly, c.from, must(time.LoadLocation(zone))))
		var got []string
		for _, tick := range launches(t, periodicJob(zone, from.UTC(), c.crons...), len(c.want)) {
			got = append(got, tick.Format("Jan 2 15:04:05 MST"))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestADailyJobFiresOnceOnEachDayAndAnHourlyOneInEachHour(t *testing.T) {
	for _, zone := range []string{"America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "America/Havana", "Antarctica/Troll"} {
		// 2040 is a leap year, and past the end of every zone's table.
		from := time.Date(2040, 1, 1, 0, 0, 0, 0, must(time.LoadLocation(zone))).Add(-time.Second)
		for _, line := range []string{"0 0 * * *", "30 0 * * *", "0 1 * * *", "45 1 * * *", "0 2 * * *", "30 2 * * *", "0 3 * * *"} {
			for day, tick := range launches(t, periodicJob(zone, from, line), 400) {
				want := time.Date(2040, 1, 1+day, 0, 0, 0, 0, time.UTC).Format(time.DateOnly)
				if got := tick.In(from.Location()).Format(time.DateOnly); got != want {
					t.Fatalf("%q in %s: tick %d is on %s, not %s", line, zone, day, got, want)
				}
			}
		}
	}
	hourly := launches(t, periodicJob("Europe/Berlin", time.Date(2030, 3, 1, 0, 0, 0, 0, time.UTC), "30 * * * *"), 24*250)
	for i, tick := range hourly[1:] {
		if tick.Sub(hourly[i]) != time.Hour {
			t.Fatalf("%s follows %s", tick, hourly[i])
		}
	}
}

func TestMissedTicksGiveOneLaunch(t *testing.T) {
	zones := rapid.SampledFrom([]string{"UTC", "America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "America/Havana"})
	crons := rapid.SampledFrom([]string{"30 1 * * *", "30 2 * * *", "*/20 * * * *", "0 0 * * *", "15 */40 0-3 * * * *"})
	changes := rapid.SampledFrom([]string{"2030-03-09", "2030-03-30", "2030-04-05", "2030-10-04", "2030-10-26", "2030-11-02"})
	rapid.Check(t, func(t *rapid.T) {
		from := must(time.Parse(time.DateOnly, changes.Draw(t, "day"))).Add(time.Duration(rapid.IntRange(0, 2880).Draw(t, "minute")) * time.Minute)
		job := periodicJob(zones.Draw(t, "zone"), from, crons.Draw(t, "cron"))
		all := launches(t, job, 12)
		missed := rapid.IntRange(1, 10).Draw(t, "missed")
		now := all[missed].Add(all[missed+1].Sub(all[missed]) / 2)
		due, next := ticks(t, job, all[0], now, false)
		if !due.Equal(all[missed]) || !next.After(now) {
			t.Fatalf("at %s, got %s and then %s; want %s", now, due, next, all[missed])
		}
		if again, _ := ticks(t, job, due, now, false); !again.IsZero() {
			t.Fatalf("%s is due after %s", again, due)
		}
	})
}

func TestWhenNoTickIsDue(t *testing.T) {
	now := epoch().AddDate(1, 0, 0)
	for name, edit := range map[string]func(*model.Job){
		"overlap":        func(j *model.Job) { j.Periodic.ProhibitOverlap = true },
		"disabled":       func(j *model.Job) { j.Periodic.Enabled = false },
		"stopped":        func(j *model.Job) { j.Stopped = true },
		"just submitted": func(j *model.Job) { j.SubmitTime = now },
		"parameterized":  func(j *model.Job) { j.Parameterized = &model.Parameterized{} },
	} {
		job := periodicJob("", epoch(), "* * * * * * *")
		if due, _ := ticks(t, job, time.Time{}, now, true); !due.Equal(now) {
			t.Fatalf("after a year of missed seconds, %s is due", due)
		}
		edit(job)
		if due, _ := ticks(t, job, time.Time{}, now, true); !due.IsZero() {
			t.Errorf("%s: %s is due", name, due)
		}
	}
}

func TestOnlyTheDispatchedChildOfAPeriodicJobFires(t *testing.T) {
	parent := periodicJob("", epoch(), "0 * * * *")
	parent.Parameterized = &model.Parameterized{}
	child := must(scheduler.DispatchChild(parent, scheduler.DispatchRequest{}, epoch().Add(90*time.Minute), 1))
	tick := launches(t, child, 1)[0]
	if !child.Launches() || !tick.Equal(epoch().Add(2*time.Hour)) {
		t.Errorf("the child first fires at %s", tick)
	}
	launch := scheduler.PeriodicChild(child, tick, tick)
	if launch.Launches() || launch.Key.Family() != parent.Key || launch.Key.ID != child.Key.ID+"/periodic-1893463200" {
		t.Errorf("the launch is %+v", launch)
	}
}

func TestDispatch(t *testing.T) {
	type request = scheduler.DispatchRequest
	parent := parseOptions("type=batch").job()
	_, err := scheduler.DispatchChild(parent, request{}, epoch(), 1)
	expectFault(t, err, "not parameterized")

	parent.Meta, parent.Version = map[string]string{"size": "small", "team": "a"}, 3
	parent.Parameterized = &model.Parameterized{Payload: model.PayloadRequired, MetaRequired: []string{"id"}, MetaOptional: []string{"size"}}
	meta, payload := map[string]string{"id": "7", "size": "big"}, make([]byte, scheduler.MaxPayload)
	for words, req := range map[string]request{
		"requires a payload": {Meta: meta},
		"limit is 16384":     {Meta: meta, Payload: make([]byte, scheduler.MaxPayload+1)},
		`meta keys ["id"]`:   {Payload: payload},
		`meta keys ["team"]`: {Payload: payload, Meta: map[string]string{"id": "7", "team": "b"}},
		"priority 101":       {Meta: meta, Payload: payload, Priority: 101},
		"prefix":             {Meta: meta, Payload: payload, IDPrefix: "x/periodic-"},
	} {
		_, err := scheduler.DispatchChild(parent, req, epoch(), 1)
		expectFault(t, err, words)
	}

	child := must(scheduler.DispatchChild(parent, request{Meta: meta, Payload: payload}, epoch(), 1))
	if !regexp.MustCompile(`^job/dispatch-1893456000-[0-9a-f]{8}$`).MatchString(child.Key.ID) || child.Launches() || child.Version != 0 {
		t.Errorf("the child is %s, version %d", child.Key, child.Version)
	}
	if !maps.Equal(child.Meta, map[string]string{"id": "7", "size": "big", "team": "a"}) || parent.Meta["size"] != "small" {
		t.Errorf("the child has %v, and its parent %v", child.Meta, parent.Meta)
	}

	parent.Parameterized.Payload = model.PayloadForbidden
	_, err = scheduler.DispatchChild(parent, request{Meta: meta, Payload: payload}, epoch(), 1)
	expectFault(t, err, "forbids")
}
