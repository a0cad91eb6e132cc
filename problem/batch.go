package problem

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"caravan/internal/times"
	"caravan/model"
	"caravan/scheduler"
)

const (
	// tickLate is how long after its time a tick that has not fired counts as missed.
	tickLate = time.Minute
	// overlapLate is that for a job with prohibit_overlap, whose author expects a launch to hold the next back a little.
	overlapLate = 10 * time.Minute
)

func endedBadly(a *model.Alloc) bool { return a.Ended() && a.Cause() != model.CauseFinished }

// batchOutcome finds the work of a batch job that has ended undone and will not be retried, and reports whether there is any.
func (f *finder) batchOutcome(job *model.Job, subject model.Subject) (found bool) {
	for _, outcome := range f.outcomes(job, f.state.Allocs(job.Key), endedBadly) {
		if !outcome.Final {
			continue
		}
		a := outcome.Alloc
		p := model.Problem{Cause: f.where(a)}
		switch a.Cause() {
		case model.CauseTimedOut:
			p.Code, p.Cause = BatchTimedOut, fmt.Sprintf("%s timed out after %s", p.Cause, a.GroupSpec().MaxRunDuration)
		case model.CauseDrainDeadline:
			p.Code, p.Cause = BatchCutShort, p.Cause+" was cut short by the deadline of a drain"
		default:
			p = f.failureOf(a)
			p.Code = BatchFailed
		}
		p.Subject, p.Since, p.Occurrence = subject, a.Report.Ended, string(a.ID)
		f.add("", p)
		found = true
	}
	return found
}

// latestLaunch judges a periodic or parameterized job by its latest launch that has a result. One that is still
// running has none, so last night's failure stands until tonight's backup has succeeded.
func (f *finder) latestLaunch(parent *model.Job) {
	for _, child := range newestFirst(f.state.Children(parent.Key)) {
		if !child.Stopped && (f.batchOutcome(child, f.subjectOf(parent)) || !succeeded(f.state, child, f.now).IsZero()) {
			return
		}
	}
}

func newestFirst(jobs []*model.Job) []*model.Job {
	slices.SortFunc(jobs, func(a, b *model.Job) int {
		return cmp.Or(cmp.Compare(b.Registered, a.Registered), b.Key.Compare(a.Key))
	})
	return jobs
}

// LastSuccess returns when the latest launch to have done all its work ended. It is zero if there is no such launch.
func LastSuccess(state State, parent *model.Job, now time.Time) time.Time {
	for _, child := range newestFirst(state.Children(parent.Key)) {
		if ended := succeeded(state, child, now); !ended.IsZero() {
			return ended
		}
	}
	return time.Time{}
}

// LaunchesToKeep returns those that a periodic job is judged by: the latest with a result, and the latest success. Were
// they collected, a weekly backup's failure would clear by itself after two days. The job may be nil.
func LaunchesToKeep(state State, parent *model.Job, now time.Time) (ids []string) {
	if parent == nil || !parent.Scheduled() {
		return nil
	}
	f := newFinder(state, now)
	for _, child := range newestFirst(state.Children(parent.Key)) {
		if !succeeded(state, child, now).IsZero() {
			return append(ids, child.Key.ID)
		}
		if ids == nil && !child.Stopped && f.batchOutcome(child, model.Subject{}) {
			ids = append(ids, child.Key.ID)
		}
	}
	return ids
}

// succeeded returns when a batch job ended with all its work done, or zero.
func succeeded(state State, job *model.Job, now time.Time) (ended time.Time) {
	allocs := state.Allocs(job.Key)
	if job.Stopped || scheduler.Status(job, allocs, state.Ledger(job.Key), state.Node, now) != scheduler.JobDead ||
		len(scheduler.Outcomes(job, allocs, state.Node)) > 0 {
		return time.Time{}
	}
	for _, a := range allocs {
		if a.Ended() {
			ended = times.Latest(ended, a.Report.Ended)
		}
	}
	return ended
}

// schedule finds the ticks of a periodic job that have not fired.
func (f *finder) schedule(job *model.Job) {
	if !job.Scheduled() {
		return
	}
	ledger, subject := f.state.Ledger(job.Key), jobSubject(job.Key)
	if ledger.TickHeld != "" {
		f.add("", model.Problem{Code: TickHeld, Subject: subject, Since: written(ledger.Stamp), Cause: ledger.TickHeld})
		return
	}
	last := &model.Tick{At: ledger.LastTick}
	for _, tick := range f.state.Ticks(job.Key) {
		if !tick.At.Before(last.At) {
			last = tick
		}
	}
	late, why := tickLate, ""
	if job.Periodic.ProhibitOverlap {
		late, why = overlapLate, "; with prohibit_overlap it waits for the launch before it to end"
	}
	p := model.Problem{Code: TickMissed, Subject: subject}
	switch next := scheduler.TickAfter(job, last.At); {
	case !next.IsZero() && f.reached(next.Add(late)):
		p.Since, p.Cause = next, "the tick of "+stamp(next)+" has not fired"+why
	case !last.Skipped.IsZero() && last.At.After(job.SubmitTime):
		p.Since, p.Cause = last.Skipped, fmt.Sprintf("no tick fired from %s until that of %s", stamp(last.Skipped), stamp(last.At))
	default:
		return
	}
	p.Occurrence = stamp(p.Since)
	f.add("", p)
}
