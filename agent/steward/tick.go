package steward

import (
	"slices"
	"time"

	"caravan/cluster"
	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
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

// claimedTick is a tick that has been marked in the ledger, and fires once a majority has stored the mark.
type claimedTick struct {
	at     time.Time
	tenure tenure
	write  model.Index
}

// tick takes a periodic job's next step. It marks a due tick in the ledger, or returns the child of one that a
// majority has stored. A later steward reads a majority before it marks, finds the mark, and so never repeats it.
func (s *Steward) tick(sc *scene, ledger *model.Ledger) (child *model.Job) {
	job, m, held := sc.Job, s.memo(sc.Job.Key), s.tenures[sc.Job.Key.Family()]
	ledger.TickHeld = ""
	if job.Periodic == nil || !job.Periodic.Enabled || job.Stopped || job.TakesDispatch() {
		m.tick = nil
		return nil
	}
	if claim := m.tick; claim != nil && claim.write != 0 && claim.tenure == held {
		// The time is that of all in reach. The first few to have stored the claim may include a slow clock.
		agreed, reachable := agreedTime(sc, cluster.Fenced(0))
		if _, stored := agreedTime(sc, cluster.Stored(claim.write)); !stored {
			if !reachable {
				ledger.TickHeld = noMajority
			}
			return nil
		}
		if claim.at.Sub(agreed) <= tickAhead {
			child = scheduler.PeriodicChild(job, claim.at, sc.Now)
		}
	}
	m.tick = nil

	now, majority := agreedTime(sc, cluster.Fenced(held.fence))
	// Lowering the mark lets a tick fire again, so the fault must not lie with a clock that is behind.
	if majority && now.After(job.SubmitTime) && ledger.LastTick.Sub(sc.standing.Latest(sc.Now)) > markAhead {
		ledger.LastTick = now
	}
	overlap := job.Periodic.ProhibitOverlap && (child != nil || s.childRunning(job.Key))
	due, next, err := scheduler.Ticks(job, ledger.LastTick, now, overlap)
	switch {
	case err != nil:
		ledger.TickHeld = err.Error()
	case due.IsZero():
	case majority:
		ledger.LastTick = due
		m.tick = &claimedTick{at: due, tenure: held}
	case len(sc.standing.Roster) == 0:
		ledger.TickHeld = noRoster
	default:
		ledger.TickHeld = noMajority
	}
	if !next.IsZero() {
		s.wakeIn(job.Key, min(next.Sub(now), clockCheck))
	}
	return child
}

// redate moves a schedule's submit, from which it runs, back to the present if a wrong clock has put it in the future.
// It reports whether it has. The clocks in reach must be enough to outvote one, and not be behind all together, as
// after a power cut: so they may read no earlier than the job's last tick, or the coming of the oldest node.
func (s *Steward) redate(sc *scene) bool {
	if sc.Job.Periodic == nil || sc.Job.SubmitTime.Sub(sc.standing.Latest(sc.Now)) <= tickAhead || len(sc.standing.Roster) < 3 {
		return false
	}
	now, majority := sc.standing.Agreed(sc.Now, cluster.Fenced(0))
	cameBefore := func(n *model.NodeState) bool { return n.CreateIndex != 0 && int64(n.CreateIndex) <= now.UnixMicro() }
	if !majority || sc.Ledger.LastTick.After(now) || !slices.ContainsFunc(sc.Nodes, cameBefore) {
		return false
	}
	redated := *sc.Job
	redated.SubmitTime = now
	s.write(func(tx *store.Tx) {
		if tx.Job(redated.Key) == sc.Job {
			tx.Put(&redated)
		}
	})
	return true
}

// agreedTime returns the time by the clocks of a majority of witnesses or, failing that, by this node's own.
func agreedTime(sc *scene, witness cluster.Witness) (now time.Time, majority bool) {
	if agreed, ok := sc.standing.Agreed(sc.Now, witness); ok {
		return agreed, true
	}
	return sc.Now, sc.Authority.Waived
}

func (s *Steward) childRunning(parent model.JobKey) (running bool) {
	s.Store.Read(func(v *store.View) {
		for _, child := range v.Children(parent) {
			if _, dead := s.dead[parent][child.Key.ID]; !dead &&
				scheduler.Status(child, v.Allocs(child.Key), v.Ledger(child.Key), v.Node, s.Now()) != scheduler.JobDead {
				running = true
				return
			}
		}
	})
	return running
}
