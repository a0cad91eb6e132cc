package scheduler

import (
	"strconv"
	"time"

	"github.com/hashicorp/cronexpr"

	"caravan/internal/times"
	"caravan/model"
)

// PeriodicChild returns version 0 of the child for a tick. The caller gives it a Revision and Registered.
func PeriodicChild(parent *model.Job, tick, now time.Time) *model.Job {
	child := childOf(parent, model.PeriodicMarker+strconv.FormatInt(tick.Unix(), 10), now)
	child.Periodic = nil
	return child
}

// Ticks returns the tick to fire now and the first one after now; either is zero if there is none. Of the ticks that
// were missed since lastTick and since this version was submitted, only the latest is due. With prohibit_overlap it
// is not due while a child is running, so ask again when a child ends.
func Ticks(job *model.Job, lastTick, now time.Time, childRunning bool) (due, next time.Time, err error) {
	if !job.Scheduled() {
		return time.Time{}, time.Time{}, nil
	}
	schedule, err := parseSchedule(job.Periodic)
	if err != nil {
		return time.Time{}, time.Time{}, err
	}
	since := times.Latest(lastTick, job.SubmitTime)
	if !childRunning || !job.Periodic.ProhibitOverlap {
		due = schedule.latest(since, now)
	}
	return due, schedule.after(times.Latest(since, now)), nil
}

// TickAfter returns the first tick that follows both lastTick and the submit of this version, or zero.
func TickAfter(job *model.Job, lastTick time.Time) time.Time {
	_, next, _ := Ticks(job, lastTick, time.Time{}, false) // the steward reports a schedule that cannot be read
	return next
}

type schedule struct {
	crons []*cronexpr.Expression
	zone  *time.Location
}

func parseSchedule(periodic *model.Periodic) (schedule, error) {
	zone, err := time.LoadLocation(periodic.TimeZone)
	if err != nil {
		return schedule{}, model.Invalid.Errorf("periodic time_zone %q: %v; every node needs the package tzdata", periodic.TimeZone, err)
	}
	s := schedule{zone: zone}
	for _, line := range periodic.Crons {
		cron, err := cronexpr.Parse(line)
		if err != nil {
			return schedule{}, model.Invalid.Errorf("periodic cron %q: %v", line, err)
		}
		s.crons = append(s.crons, cron)
	}
	return s, nil
}

// after returns the first tick that is strictly later than some time, or zero.
func (s schedule) after(t time.Time) time.Time {
	var first time.Time
	for _, cron := range s.crons {
		first = times.Earliest(first, nextTick(cron, t.In(s.zone)))
	}
	return first
}

// nextTick returns a line's first tick after t, in t's zone, or zero. When the clocks change:
//
//   - a line that fires in every hour goes by the hours that really pass;
//   - any other fires once for each time that it names: the first time round if that is repeated, and at the moment
//     of the change if it is skipped.
//
// cronexpr does neither, so it is asked about one stretch between two changes at a time, at a fixed offset.
func nextTick(cron *cronexpr.Expression, t time.Time) time.Time {
	for inside := t; ; {
		start, end := inside.ZoneBounds()
		if !end.IsZero() && !end.After(inside) {
			end = inside.Add(24 * time.Hour) // ZoneBounds ends a leap year a day early
		}
		_, offset := inside.Zone()
		tick := cron.Next(t.In(time.FixedZone("", offset)))
		if repeatEnd := start.Add(-clockChange(start)); tick.Before(repeatEnd) && !tick.IsZero() && !firesHourly(cron, tick) {
			tick = cron.Next(repeatEnd.Add(-time.Second).In(tick.Location()))
		}
		switch {
		case tick.IsZero() || end.IsZero() || tick.Before(end):
			return tick.In(inside.Location())
		case tick.Before(end.Add(clockChange(end))) && !firesHourly(cron, tick):
			return end
		}
		inside, t = end, end.Add(-time.Second)
	}
}

// clockChange returns how far the clocks of a time's zone are put forward at that moment.
func clockChange(at time.Time) time.Duration {
	_, before := at.Add(-time.Second).Zone()
	_, after := at.Zone()
	return time.Duration(after-before) * time.Second
}

// firesHourly reports whether a line, given one of its ticks, fires in every hour of that day.
func firesHourly(cron *cronexpr.Expression, tick time.Time) bool {
	for hour := range 24 {
		at := time.Date(tick.Year(), tick.Month(), tick.Day(), hour, tick.Minute(), tick.Second(), 0, time.UTC)
		if !cron.Next(at.Add(-time.Second)).Equal(at) {
			return false
		}
	}
	return true
}

// latest returns the last tick that is after since and not after now, or zero. It halves the span, so a year of
// missed seconds costs no more than a few dozen steps.
func (s schedule) latest(since, now time.Time) time.Time {
	due := func(tick time.Time) bool { return !tick.IsZero() && !tick.After(now) }
	found := s.after(times.Latest(since, time.Unix(0, 0)))
	if !due(found) {
		return time.Time{}
	}
	// No tick that is due lies after end.
	for end := now; end.Sub(found) >= time.Second; {
		middle := found.Add(end.Sub(found) / 2)
		if tick := s.after(middle); due(tick) {
			found = tick
		} else {
			end = middle
		}
	}
	return found
}
