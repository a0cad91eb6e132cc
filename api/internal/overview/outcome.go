package overview

import (
	"cmp"
	"slices"
	"time"

	"caravan/api/internal/render"
	"caravan/api/wire"
	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

// outcomeOf returns how a job has turned out, or "" if it is not of a kind that comes to an end.
func outcomeOf(v *store.View, job render.JobVersion) wire.Outcome {
	switch {
	case !job.Type.Finishes() || job.Launches():
		return ""
	case job.Status != scheduler.JobDead:
		return wire.OutcomeLive
	case scheduler.ResultOf(job.Key, v).Readiness == scheduler.Ready:
		return wire.OutcomeSucceeded
	case job.Stopped:
		return wire.OutcomeStopped
	}
	causes := render.Each(scheduler.Outcomes(job.Job, v.Allocs(job.Key), v.Node), func(o scheduler.Outcome) model.Cause { return o.Alloc.Cause() })
	switch {
	case len(causes) == 0 || slices.ContainsFunc(causes, model.Cause.Failure):
		return wire.OutcomeFailed
	case slices.Contains(causes, model.CauseTimedOut):
		return wire.OutcomeTimedOut
	default:
		return wire.OutcomeCutShort
	}
}

func wentWrong(outcome wire.Outcome) bool {
	return outcome == wire.OutcomeFailed || outcome == wire.OutcomeTimedOut || outcome == wire.OutcomeCutShort
}

// lastLaunch returns the latest of a job's launches that has ended, or nil.
func lastLaunch(v *store.View, parent *model.Job, now time.Time) *wire.Launch {
	for _, child := range slices.SortedFunc(slices.Values(v.Children(parent.Key)), newestFirst) {
		if outcome := outcomeOf(v, render.Current(v, child, now)); outcome != "" && outcome != wire.OutcomeLive {
			return &wire.Launch{ID: child.Key.ID, Submitted: child.SubmitTime, Outcome: outcome}
		}
	}
	return nil
}

func newestFirst(a, b *model.Job) int {
	return cmp.Or(cmp.Compare(b.Registered, a.Registered), b.Key.Compare(a.Key))
}
