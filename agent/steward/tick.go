package steward

import (
	"slices"
	"time"

	"caravan/cluster"
	"caravan/model"
	"caravan/scheduler"
)

const (
	// tickAhead is how far a claimed tick may be ahead of the clocks of the majority that stores it.
	tickAhead = time.Minute
	// markAhead is how far ahead the mark of the last tick may be before it is taken for the work of a wrong clock.
	markAhead = 24 * time.Hour
	// A schedule is looked at this often even if no tick is near, in case the clocks have been set.
	clockCheck = time.Minute

	noMajority = "a tick is due, but this side of the cluster has no majority: " +
		"if the unreachable nodes are gone for good, run `agent node forget NAME` for each"
	noRoster = "a tick is due, but this node has yet to meet any of those that it is to join: " +
		"if it is meant to run alone, take them out of its config and restart the agent"
)

// claimTick claims the tick of a periodic job that is due, or says in the ledger why it cannot.
func (t *transition) claimTick(sn *snapshot, ledger *model.Ledger, childRunning bool) {
	job := sn.Job
	ledger.TickHeld = ""
	if !job.Scheduled() {
		return
	}
	if sn.claimedTick() != nil {
		if _, majority := sn.agreedTime(cluster.Fenced(0)); !majority {
			ledger.TickHeld = noMajority
		}
		return
	}
	// A node of schema 0 marks its ticks in the ledger alone, and looks nowhere else. So both places are read, and both
	// are written. Otherwise a tick would fire again whenever the job passed between such a node and a later one.
	for _, mark := range sn.ticks {
		if mark.At.After(ledger.LastTick) {
			ledger.LastTick = mark.At
		}
	}
	now, majority := sn.agreedTime(cluster.Fenced(sn.held.fence))
	// A mark far in the future would silence the schedule until then. But lowering it lets ticks fire again, so the
	// fault must not lie with clocks that are behind: all in reach must agree, and be past the job's submit.
	if majority && now.After(job.SubmitTime) && ledger.LastTick.Sub(sn.standing.Latest(sn.Now)) > markAhead {
		t.mark(sn, ledger, &model.Tick{At: now})
	}
	due, next, err := scheduler.Ticks(job, ledger.LastTick, now, childRunning)
	switch {
	case err != nil:
		ledger.TickHeld = err.Error()
	case due.IsZero():
	case majority:
		t.mark(sn, ledger, &model.Tick{At: due, Claimed: true, Skipped: skipped(job, ledger.LastTick, due)})
	case len(sn.standing.Roster) == 0:
		ledger.TickHeld = noRoster
	default:
		ledger.TickHeld = noMajority
	}
	if !next.IsZero() {
		t.wakeIn(job.Key, min(next.Sub(now), clockCheck))
	}
}

// skipped returns the first of the ticks that a late one passes over, or zero. A few seconds' worth do not count, nor do
// those that prohibit_overlap has held back, since its author asked for that.
func skipped(job *model.Job, lastTick, due time.Time) time.Time {
	if first := scheduler.TickAfter(job, lastTick); !job.Periodic.ProhibitOverlap && due.Sub(first) >= time.Minute {
		return first
	}
	return time.Time{}
}

// mark writes a tick's mark in place of those that there are.
func (t *transition) mark(sn *snapshot, ledger *model.Ledger, mark *model.Tick) {
	for _, earlier := range sn.ticks {
		t.write(remove, earlier)
	}
	mark.Job, mark.Term, ledger.LastTick = sn.Job.Key, sn.held.term, mark.At
	t.write(put, mark)
}

// claimedTick returns the tick that this steward has claimed and has yet to fire, or nil. The term does not tell:
//
//  1. A claims a tick in term 1. A node of schema 0, which leaves marks alone, purges the job.
//  2. A job of the same name is registered, and A takes term 1 again.
//  3. By the term alone, A would fire the first job's tick for the second.
func (sn *snapshot) claimedTick() *model.Tick {
	for _, mark := range sn.ticks {
		if mark.Claimed && mark.Term == sn.held.term && mark.ModifyIndex > sn.held.taken {
			return mark
		}
	}
	return nil
}

// settleTick fires a claimed tick once its claim is confirmed, and gives it up if the schedule has been stopped.
func (t *transition) settleTick(sn *snapshot) {
	mark := sn.claimedTick()
	if mark == nil || sn.Job.Scheduled() && !sn.confirmed(mark) {
		return
	}
	settled := *mark
	settled.Claimed = false
	t.write(put, &settled)
	// The time is that of all in reach. The first few to have stored the claim may include a slow clock.
	if now, _ := sn.agreedTime(cluster.Fenced(0)); sn.Job.Scheduled() && mark.At.Sub(now) <= tickAhead {
		child := scheduler.PeriodicChild(sn.Job, mark.At, sn.Now)
		t.launch(child, putVersion, sn.held.term)
		t.evaluate(child.Key, newID[model.EvalID](t.machine), model.TriggerPeriodic)
		t.agenda.add(child)
	}
}

// redate moves a schedule's submit, from which it runs, back to the present if a wrong clock has put it in the future.
// The clocks in reach must be enough to outvote one, and not be behind all together:
//
//  1. After a power cut, every board boots in 1970.
//  2. The submit looks decades ahead, and is moved back.
//  3. The clocks are set, and a yearly job fires for a tick from before it was submitted.
//
// So they may read no earlier than the job's last tick, or the coming of the oldest node.
func (t *transition) redate(sn *snapshot) {
	if sn.Job.Periodic == nil || sn.Job.SubmitTime.Sub(sn.standing.Latest(sn.Now)) <= tickAhead || len(sn.standing.Roster) < 3 {
		return
	}
	now, majority := sn.standing.Agreed(sn.Now, cluster.Fenced(0))
	cameBefore := func(n *model.NodeState) bool { return n.CreateIndex != 0 && int64(n.CreateIndex) <= now.UnixMicro() }
	if majority && !sn.Ledger.LastTick.After(now) && slices.ContainsFunc(sn.Nodes, cameBefore) {
		redated := *sn.Job
		redated.SubmitTime = now
		t.write(put, &redated)
	}
}

// agreedTime returns the time by the clocks of a majority of witnesses or, failing that, by this node's own.
func (sn *snapshot) agreedTime(witness cluster.Witness) (now time.Time, majority bool) {
	if agreed, ok := sn.standing.Agreed(sn.Now, witness); ok {
		return agreed, true
	}
	return sn.Now, sn.Authority.Waived
}

// childRunning reports whether a job that prohibits overlap has a child that is not dead.
func (t *transition) childRunning(parent *model.Job) bool {
	v := t.view
	return parent.Periodic != nil && parent.Periodic.ProhibitOverlap && slices.ContainsFunc(v.Children(parent.Key), func(child *model.Job) bool {
		return !t.collector.isDead(child.Key) &&
			scheduler.Status(child, v.Allocs(child.Key), v.Ledger(child.Key), v.Node, t.now) != scheduler.JobDead
	})
}
