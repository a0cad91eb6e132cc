package check

import (
	"cmp"
	"context"
	"time"

	"caravan/model"
)

// minPause is the shortest time between two probes of a service that is starting.
const minPause = 10 * time.Millisecond

// Reading is the state of a check after a probe.
type Reading struct {
	// Status is the check's own, which follows the probes as its thresholds allow.
	Status model.CheckStatus
	Probe  Outcome
	// Early is set for the extra probes of a service that is starting. Their failures count for nothing.
	Early bool
}

// Initial returns the status of a check that has not been probed yet.
func Initial(spec model.Check) model.CheckStatus {
	return cmp.Or(spec.InitialStatus, model.CheckPending)
}

// Monitor probes a check until ctx ends, and reports every probe. Known is the status that earlier probes had
// found, or empty.
//
// Until the first success it probes often, so that a rollout need not wait an interval to learn that a new task
// is up. Each pause is a quarter of the time so far, which bounds both the delay and the number of probes.
func Monitor(ctx context.Context, spec model.Check, known model.CheckStatus, probe func(context.Context) Outcome, report func(Reading)) {
	began := time.Now()
	starting := known != model.CheckPassing
	regularAt := began.Add(spec.Interval)
	tally := tally{status: cmp.Or(known, Initial(spec))}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
		case <-ctx.Done():
			return
		}
		outcome := probe(ctx)
		if ctx.Err() != nil {
			return
		}
		now := time.Now()
		starting = starting && outcome.Status == model.CheckFailing
		early := starting && now.Before(regularAt)
		if !early {
			tally = tally.after(spec, outcome.Status)
			regularAt = now.Add(spec.Interval)
		}
		report(Reading{Status: tally.status, Probe: outcome, Early: early})

		pause := regularAt.Sub(now)
		if starting {
			pause = min(pause, now.Sub(began)/4)
		}
		timer.Reset(max(pause, minPause))
	}
}

// tally is a check's status, and the streak of probes that may change it.
type tally struct {
	status              model.CheckStatus
	successes, failures int
}

func (t tally) after(spec model.Check, probe model.CheckStatus) tally {
	if probe != model.CheckFailing {
		t.successes, t.failures = t.successes+1, 0
		if t.successes >= spec.SuccessBeforePassing {
			t.status = probe
		}
		return t
	}
	t.successes, t.failures = 0, t.failures+1
	switch {
	case t.failures >= spec.FailuresBeforeCritical:
		t.status = model.CheckFailing
	// A warning counts as healthy, so only a check that was passing may come down to it.
	case spec.FailuresBeforeWarning > 0 && t.failures >= spec.FailuresBeforeWarning && t.status == model.CheckPassing:
		t.status = model.CheckWarning
	}
	return t
}
