package tail

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"caravan/cmd/agent/internal/verb"
)

// Period is the time whose output the user wants. An end that is zero is open.
type Period struct{ Since, Until time.Time }

// PeriodOf returns the period that the [LogFlags] describe.
func PeriodOf(c *verb.Call) (p Period, err error) {
	now := time.Now()
	for flag, moment := range map[string]*time.Time{"since": &p.Since, "until": &p.Until} {
		if !c.IsSet(flag) {
			continue
		}
		*moment, err = parseMoment(c.String(flag), now)
		if err != nil {
			return p, c.Misusef("-%s: %w", flag, err)
		}
	}
	if !p.Until.IsZero() && !p.Since.Before(p.Until) {
		return p, c.Misusef("-since must be earlier than -until, but %s is not before %s", p.Since.Format(time.DateTime), p.Until.Format(time.DateTime))
	}
	return p, nil
}

// IsSet reports whether the period leaves anything out.
func (p Period) IsSet() bool { return p != Period{} }

// Overlaps reports whether the period has a part in common with the life of something. Zero for its end is none yet.
func (p Period) Overlaps(began, ended time.Time) bool {
	// A task's start is noted just after its first output may have come, and its end just before the last.
	const margin = time.Second
	return (p.Until.IsZero() || began.Before(p.Until.Add(margin))) && (ended.IsZero() || ended.Add(margin).After(p.Since))
}

// parseMoment reads an age, a date, or a time of day, which is the latest such time that has been.
func parseMoment(text string, now time.Time) (time.Time, error) {
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		return now.AddDate(0, 0, -int(days)), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return moment, nil
		}
	}
	for _, layout := range []string{time.TimeOnly, "15:04"} {
		if clock, err := time.Parse(layout, text); err == nil {
			moment := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
			if moment.After(now) {
				moment = moment.AddDate(0, 0, -1)
			}
			return moment, nil
		}
	}
	return time.Time{}, fmt.Errorf(`%q is no time: give an age such as 90m or 2d, or a time such as 03:00, 2026-05-17 or "2026-05-17 03:00"`, text)
}
