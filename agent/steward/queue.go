package steward

import (
	"container/heap"
	"slices"

	"caravan/model"
	"caravan/scheduler"
)

// launchQueue gives the launches of one family their turns under caravan_max_running. It is not stored: a steward
// builds it from the records once for each term, and from then on each pass brings only its own job up to date. So a
// launch costs the same however many wait.
type launchQueue struct {
	taken model.Index // of the term for which it was built
	// turns has the launches that may run. One keeps its turn while it waits for room, or for a retry.
	turns map[model.JobKey]bool
	// line has the highest priority first, and then the oldest. An entry counts only while waiting has its job.
	line    keyHeap
	waiting map[model.JobKey]bool
}

func (q *launchQueue) note(job *model.Job, demand scheduler.Demand) {
	switch key := job.Key; {
	case demand == scheduler.NeedsNoTurn:
		q.drop(key)
	case demand == scheduler.UsesTurn:
		delete(q.waiting, key)
		q.turns[key] = true
	case !q.turns[key] && !q.waiting[key]:
		q.waiting[key] = true
		heap.Push(&q.line, heapEntry{key, -int64(job.Priority), uint64(job.Registered)})
	}
}

func (q *launchQueue) drop(key model.JobKey) {
	delete(q.turns, key)
	delete(q.waiting, key)
}

// first returns the launch that is next in line.
func (q *launchQueue) first() (key model.JobKey, ok bool) {
	for len(q.line) > 0 && !q.waiting[q.line[0].key] {
		heap.Pop(&q.line)
	}
	if len(q.line) == 0 {
		return key, false
	}
	return q.line[0].key, true
}

// updateQueue brings a job's place in its family's queue up to date, hands out the turns that are free, and reports
// whether the job must wait. The caller is in charge of the family, and so has read every node in reach.
func (t *transition) updateQueue(job *model.Job) (queued bool) {
	family, limit := job.Key.Family(), scheduler.LaunchLimit(job, t.view)
	q := t.queues[family]
	switch {
	case limit == 0 && q == nil:
		return false
	case limit == 0:
		delete(t.queues, family)
		t.queueFamily(family)
		return false
	case q == nil || q.taken != t.terms[family].taken:
		q = t.buildQueue(family)
	}
	q.note(job, scheduler.DemandOf(job, t.view, t.now))
	for key, ok := q.first(); ok && len(q.turns) < limit; key, ok = q.first() {
		delete(q.waiting, key)
		if next := t.view.Job(key); next != nil {
			q.turns[key] = true
			if key != job.Key {
				t.agenda.add(next)
			}
		}
	}
	return !job.Launches() && !q.turns[job.Key]
}

func (t *transition) buildQueue(family model.JobKey) *launchQueue {
	q := &launchQueue{taken: t.terms[family].taken, turns: map[model.JobKey]bool{}, waiting: map[model.JobKey]bool{}}
	// Launches outlive a parent that is purged, so they cannot all be found by descending from it.
	launches := slices.DeleteFunc(t.view.Jobs(), func(job *model.Job) bool { return job.Key.Family() != family })
	slices.SortFunc(launches, func(a, b *model.Job) int { return a.Key.Compare(b.Key) })
	for _, job := range launches {
		q.note(job, scheduler.DemandOf(job, t.view, t.now))
	}
	t.queues[family] = q
	return q
}

// leaveQueue passes on the turn of a launch that has been purged.
func (t *transition) leaveQueue(key model.JobKey) {
	family := key.Family()
	q := t.queues[family]
	if q == nil {
		return
	}
	if !t.holds(key) {
		delete(t.queues, family)
		return
	}
	hadTurn := q.turns[key]
	q.drop(key)
	for next, ok := q.first(); ok && hadTurn; next, ok = q.first() {
		if job := t.view.Job(next); job != nil {
			t.agenda.add(job)
			return
		}
		q.drop(next)
	}
}

// reviewTurn has a launch looked at once more, since it is its ledger that says whether it has anything left to do.
func (t *transition) reviewTurn(job *model.Job) {
	if q := t.queues[job.Key.Family()]; q != nil && !q.waiting[job.Key] && !job.Launches() {
		t.agenda.add(job)
	}
}
