package check

import (
	"context"
	"testing"
	"time"

	"pgregory.net/rapid"

	"caravan/internal/bubble"
	"caravan/model"
)

func TestThresholds(t *testing.T) {
	statuses := map[rune]model.CheckStatus{'+': model.CheckPassing, '!': model.CheckWarning, '-': model.CheckFailing, '?': model.CheckPending}
	for _, c := range []struct {
		spec         model.Check
		probes, want string
	}{
		{model.Check{}, "+-!+", "+-!+"},
		{model.Check{SuccessBeforePassing: 2}, "+-++-+", "?--+--"},
		{model.Check{FailuresBeforeCritical: 3}, "+--+---", "++++++-"},
		{model.Check{FailuresBeforeWarning: 1, FailuresBeforeCritical: 3}, "-+---+-", "?+!!-+!"},
	} {
		count := tally{status: Initial(c.spec)}
		for i, probe := range c.probes {
			count = count.after(c.spec, statuses[probe])
			if count.status != statuses[rune(c.want[i])] {
				t.Errorf("after %s the status is %s, want %c", c.probes[:i+1], count.status, c.want[i])
			}
		}
	}
}

// A service is found soon after it comes up, at a bounded cost, and is then probed once an interval.
func TestFirstProbesComeQuickly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			spec := model.Check{Interval: 10 * time.Second}
			upAfter := time.Duration(rapid.IntRange(0, 100_000).Draw(t, "ms")) * time.Millisecond
			ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
			defer cancel()

			began := time.Now()
			var failures int
			var passes []time.Duration
			Monitor(ctx, spec, "", func(context.Context) Outcome {
				if time.Since(began) < upAfter {
					return Outcome{Status: model.CheckFailing}
				}
				return Outcome{Status: model.CheckPassing}
			}, func(reading Reading) {
				age := time.Since(began)
				switch {
				case reading.Status == model.CheckPassing:
					passes = append(passes, age)
				case (reading.Status == model.CheckPending) != (age < spec.Interval):
					t.Fatalf("the status is %s after %v", reading.Status, age)
				default:
					failures++
				}
			})
			if late := passes[0] - upAfter; late > min(upAfter/4, spec.Interval)+minPause || failures > 50 {
				t.Fatalf("found %v late, after %d probes", late, failures)
			}
			if gap := passes[1] - passes[0]; gap != spec.Interval {
				t.Fatalf("the next probe comes after %v", gap)
			}
		})
	})
}

func TestKnownStatusGetsNoGrace(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var readings []Reading
		Monitor(ctx, model.Check{Interval: time.Minute}, model.CheckPassing,
			func(context.Context) Outcome { return Outcome{Status: model.CheckFailing} },
			func(reading Reading) { readings = append(readings, reading) })
		if len(readings) != 1 || readings[0].Status != model.CheckFailing {
			t.Errorf("got %+v", readings)
		}
	})
}
