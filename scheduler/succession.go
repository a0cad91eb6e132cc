package scheduler

import (
	"fmt"
	"slices"
	"time"

	"caravan/model"
)

// A succession says whether and when a slot's head is replaced, and what the successor inherits.
type succession struct {
	motive model.Motive
	never  string // if set, why there is no successor
	// afterEnd is set if the successor waits until the head has been gone for the delay.
	afterEnd bool
	delay    time.Duration

	attempts      []model.Attempt
	interruptions int
}

// successionOf returns what follows a slot's head, which may be nil, if the successor is to run this version.
func (r versionSpan) successionOf(head *member, version *model.Job) succession {
	if head == nil || head.retired() && !head.lost() {
		return succession{motive: model.MotiveFirst}
	}
	// A changed job starts with a clean slate.
	renewed := version == r.job && !r.includes(head)
	next := succession{motive: model.MotiveResume}
	if !renewed {
		next.attempts = head.Reschedules
	}
	switch cause := head.Cause(); {
	case head.lost():
		next.motive = model.MotiveStandIn
	case cause == model.CauseDrained || cause == model.CauseDrainDeadline && !r.job.Type.Finishes():
		next.motive = model.MotiveDrain
	case renewed || cause == model.CauseReplaced:
		next.motive = model.MotiveUpdate
	case cause == model.CauseMoved:
		next.motive = model.MotiveMove
	case head.stoppedByPerson() || cause == "":
	case cause == model.CauseNoData && head.From != "": // the work goes on at home at once; it is the move that pauses
	case cause.Failure():
		return reschedule(head, reschedulePolicy(version, head.Group))
	default:
		next.paceInterruption(head)
	}
	return next
}

const (
	// shortLife is how soon after its placement an interruption counts as one of a series.
	shortLife = time.Minute
	// secondInterruptionPause doubles with each further one. The first costs no time.
	secondInterruptionPause = time.Second
)

// paceInterruption keeps allocs that end again and again through nobody's fault from doing so in a hot loop.
func (next *succession) paceInterruption(head *member) {
	next.interruptions = 1
	if head.Interruptions == 0 || head.Ended() && head.endedAt().Sub(head.Created) >= shortLife {
		return
	}
	next.interruptions = head.Interruptions + 1
	next.afterEnd, next.delay = true, doubled(secondInterruptionPause, head.Interruptions-1)
}

// reschedulePolicy returns a group's policy. System jobs cannot state one, and no other node can do their work, so
// they are tried again slowly and for ever.
func reschedulePolicy(job *model.Job, group string) model.Reschedule {
	switch job.Type {
	case model.System:
		return model.Reschedule{
			Unlimited: true, Delay: 30 * time.Second, DelayFunction: model.ExponentialDelay, MaxDelay: time.Hour,
		}
	case model.SysBatch:
		return model.Reschedule{}
	default:
		return job.Group(group).Reschedule
	}
}

// attemptsRemembered is how many attempts are kept where the policy needs no more.
const attemptsRemembered = 5

func reschedule(failed *member, policy model.Reschedule) succession {
	next := succession{motive: model.MotiveReschedule, afterEnd: true}
	if !policy.Unlimited && policy.Attempts == 0 {
		next.never = "it is not replaced, because the group allows no reschedule attempts"
		return next
	}
	if !failed.Ended() {
		return next
	}
	at := failed.endedAt()
	recent := count(failed.Reschedules, func(a model.Attempt) bool { return at.Sub(a.Time) < policy.Interval })
	if !policy.Unlimited && recent >= policy.Attempts {
		next.never = fmt.Sprintf("it is not replaced, because reschedule allows %d in %s, and all are spent",
			policy.Attempts, policy.Interval)
		return next
	}
	next.delay = rescheduleDelay(policy, failed.Reschedules, at)
	kept := failed.Reschedules[max(0, len(failed.Reschedules)+1-max(policy.Attempts, attemptsRemembered)):]
	next.attempts = append(slices.Clone(kept), model.Attempt{Alloc: failed.ID, Node: failed.Node, Delay: next.delay})
	return next
}

// rescheduleDelay returns the wait after a failure at some time. An alloc that lasted longer than the longest delay
// starts the series again.
func rescheduleDelay(policy model.Reschedule, past []model.Attempt, at time.Time) time.Duration {
	if len(past) == 0 || policy.DelayFunction == model.ConstantDelay {
		return policy.Delay
	}
	last := past[len(past)-1]
	delay := 2 * last.Delay
	if policy.DelayFunction == model.FibonacciDelay {
		delay = last.Delay
		if len(past) > 1 && past[len(past)-2].Delay <= last.Delay {
			delay += past[len(past)-2].Delay
		}
	}
	switch {
	case policy.MaxDelay == 0:
		return max(delay, policy.Delay)
	case at.Sub(last.Time) > policy.MaxDelay:
		return policy.Delay
	default:
		return min(max(delay, policy.Delay), policy.MaxDelay)
	}
}

// endedAt returns when an alloc ended, as near as can be told by this node's clock. Its own node's may be far off,
// but it cannot have ended before it was placed, or after word of that came.
func (m *member) endedAt() time.Time {
	at := m.Report.Ended
	if at.Before(m.Created) {
		at = m.Heard
	}
	if m.Heard.Before(at) {
		at = m.Heard
	}
	return at
}
