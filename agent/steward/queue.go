package steward

import (
	"cmp"
	"container/heap"
	"container/list"
	"time"

	"caravan/model"
	"caravan/store"
)

// yieldTo is how long waiting work leaves freed room to each higher priority that other stewards have waiting.
const yieldTo = 500 * time.Millisecond

// sort queues the jobs that some news bears on.
func (s *Steward) sort(n news) {
	if n.standing {
		n.nodes = s.clockWasSet() || n.nodes
		for key := range s.fencing {
			n.jobs[key] = true
		}
	}
	if n.drains {
		for key := range s.perNode {
			n.jobs[key] = true
		}
	}
	s.Store.Read(func(v *store.View) {
		if n.nodes {
			for _, job := range v.Jobs() {
				s.enqueueInTurn(job)
			}
		} else if n.room {
			for _, key := range s.waitlist.firsts() {
				if job := v.Job(key); job != nil {
					s.enqueueInTurn(job)
				}
			}
		}
		for key := range n.jobs {
			if job := v.Job(key); job != nil {
				s.queue.add(job)
			} else {
				s.drop(key)
			}
		}
	})
}

// enqueueInTurn queues a job, but one that waits for room only after more important work has had its chance.
func (s *Steward) enqueueInTurn(job *model.Job) {
	if s.waitlist.has(job.Key) {
		mine := func(family model.JobKey) bool { return s.tenures[family].term != 0 }
		if above := s.inbox.prioritiesAbove(job.Priority, mine); above > 0 {
			s.wakeIn(job.Key, time.Duration(min(above, 4))*yieldTo)
			return
		}
	}
	s.queue.add(job)
}

// queue holds the jobs that need a pass: the highest priority first, and otherwise in the order they came.
type queue struct {
	entries []queued
	members map[model.JobKey]bool
	count   uint64
}

type queued struct {
	key      model.JobKey
	priority int
	number   uint64
}

func (q *queue) add(job *model.Job) {
	if q.members == nil {
		q.members = map[model.JobKey]bool{}
	}
	if !q.members[job.Key] {
		q.members[job.Key] = true
		q.count++
		heap.Push(q, queued{job.Key, job.Priority, q.count})
	}
}

func (q *queue) next() model.JobKey {
	key := heap.Pop(q).(queued).key
	delete(q.members, key)
	return key
}

func (q *queue) Len() int      { return len(q.entries) }
func (q *queue) Swap(i, j int) { q.entries[i], q.entries[j] = q.entries[j], q.entries[i] }
func (q *queue) Push(x any)    { q.entries = append(q.entries, x.(queued)) }

func (q *queue) Less(i, j int) bool {
	a, b := q.entries[i], q.entries[j]
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.number, b.number)) < 0
}

func (q *queue) Pop() any {
	last := q.entries[len(q.entries)-1]
	q.entries = q.entries[:len(q.entries)-1]
	return last
}

// waitlist holds the jobs that wait for room, in one line for each shape of work. When room appears only the first
// of each line is tried, and the next only if that one fits: thousands of dispatches can wait at no cost.
type waitlist struct {
	lines  map[shape]*list.List
	places map[model.JobKey]place
}

// shape is alike for the children that one version of a job has launched.
type shape struct {
	family   model.JobKey
	digest   model.Digest
	priority int
}

type place struct {
	shape   shape
	element *list.Element
}

func newWaitlist() waitlist {
	return waitlist{lines: map[shape]*list.List{}, places: map[model.JobKey]place{}}
}

func (w waitlist) has(key model.JobKey) bool { return w.places[key].element != nil }

func (w waitlist) add(job *model.Job) {
	line := shape{job.Key.Family(), job.Digest, job.Priority}
	if w.has(job.Key) && w.places[job.Key].shape == line {
		return
	}
	w.remove(job.Key)
	if w.lines[line] == nil {
		w.lines[line] = list.New()
	}
	w.places[job.Key] = place{line, w.lines[line].PushBack(job.Key)}
}

// remove takes a job out of its line, and returns the one that is then first, if any.
func (w waitlist) remove(key model.JobKey) (first model.JobKey, ok bool) {
	at, waiting := w.places[key]
	if !waiting {
		return first, false
	}
	delete(w.places, key)
	line := w.lines[at.shape]
	if line.Remove(at.element); line.Len() == 0 {
		delete(w.lines, at.shape)
		return first, false
	}
	return line.Front().Value.(model.JobKey), true
}

func (w waitlist) firsts() []model.JobKey {
	keys := make([]model.JobKey, 0, len(w.lines))
	for _, line := range w.lines {
		keys = append(keys, line.Front().Value.(model.JobKey))
	}
	return keys
}
