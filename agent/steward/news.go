package steward

import (
	"maps"
	"math"
	"slices"
	"time"

	"caravan/model"
)

// news is what has changed since the machine was last told. However many changes come, each job is named once. Empty
// news says that time has passed.
type news struct {
	jobs     map[model.JobKey]bool
	waiting  []model.JobKey        // the jobs, of any steward, that have changed while they waited for room, in that order
	named    map[model.JobKey]bool // the jobs, of any steward, that have changed and that some caravan_after names
	nodes    bool                  // a node came, went or changed: any job may be affected, and its steward too
	room     bool                  // waiting work may fit now
	drains   bool                  // an alloc ended on a draining node
	standing bool                  // a fence has advanced, a peer has come or gone, or a clock has been set
	receipts bool                  // a request has been carried out, on any node
}

// waits says what jobs wait for, so that the right news brings their next pass.
type waits struct {
	// forRoom has every job in the cluster, whoever its steward, that has work without a node.
	forRoom   waitlist
	forPeers  map[model.JobKey]bool // for a fence or a majority
	forDrains map[model.JobKey]bool // system and sysbatch jobs, which leave a draining node last
	// started is when the agent started, by the wall clock as it was last read. It changes when that is set.
	started time.Time
}

func newWaits() waits {
	return waits{forRoom: newWaitlist(), forPeers: map[model.JobKey]bool{}, forDrains: map[model.JobKey]bool{}}
}

func (w *waits) forget(key model.JobKey) {
	delete(w.forPeers, key)
	delete(w.forDrains, key)
}

// happen queues the jobs that the news bears on.
func (n news) happen(t *transition) {
	keys := slices.AppendSeq(t.agenda.takeDue(t.uptime), maps.Keys(n.jobs))
	keys = append(keys, t.updateWaitlist(n.waiting)...)
	if n.standing {
		keys = slices.AppendSeq(keys, maps.Keys(t.waits.forPeers))
	}
	if n.drains {
		keys = slices.AppendSeq(keys, maps.Keys(t.waits.forDrains))
	}
	// Setting the clock makes every wait wrong.
	started := t.now.Round(0).Add(-t.uptime)
	clockWasSet := started.Sub(t.waits.started).Abs() > time.Second
	t.waits.started = started
	if n.nodes || clockWasSet {
		for _, job := range t.view.Jobs() {
			keys = append(keys, job.Key)
		}
	} else if n.room {
		first := t.waits.forRoom.firstsAbove(math.MinInt)
		keys = append(keys, slices.DeleteFunc(first, func(key model.JobKey) bool { return !t.holds(key) })...)
	}
	// Maps have no order, and the same events must give the same passes.
	slices.SortFunc(keys, model.JobKey.Compare)
	for _, key := range keys {
		if job := t.view.Job(key); job != nil {
			t.agenda.add(job)
		} else {
			t.forget(key)
		}
	}
	t.reviewDependencies(n)
	if n.receipts {
		t.expireReceipts()
	}
}

// updateWaitlist returns the jobs whose turn may have come: those that are now first in their lines and, if any job
// that waited has changed, those that have yielded.
func (t *transition) updateWaitlist(changed []model.JobKey) (keys []model.JobKey) {
	served := false
	for _, key := range changed {
		served = served || t.waits.forRoom.has(key)
		if job := t.view.Job(key); job != nil && t.view.Ledger(key).WaitsForRoom() {
			t.waits.forRoom.add(job)
			continue
		}
		next, anyLeft := t.waits.forRoom.remove(key)
		if anyLeft && isOwn(t.node, next, t.view) {
			keys = append(keys, next)
		}
	}
	if served {
		keys = slices.AppendSeq(keys, maps.Keys(t.yielding))
	}
	return keys
}
