package steward

import (
	"cmp"
	"container/heap"
	"math"

	"caravan/model"
	"caravan/store"
)

// sort queues the jobs that some news bears on.
func (s *Steward) sort(n news) {
	if n.standing {
		n.nodes = s.clockWasSet() || n.nodes
		for key := range s.fencing {
			n.jobs[key] = true
		}
	}
	if n.served {
		for key := range s.yielding {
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
				s.queue.add(job)
			}
		} else if n.room {
			for _, key := range s.inbox.waitingAbove(math.MinInt) {
				if job := v.Job(key); job != nil && s.holds(key, v) {
					s.queue.add(job)
				}
			}
		}
		for key := range n.jobs {
			if job := v.Job(key); job != nil {
				s.queue.add(job)
			} else {
				s.drop(key)
				s.absolve(key)
			}
		}
	})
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
