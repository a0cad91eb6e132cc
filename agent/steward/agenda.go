package steward

import (
	"cmp"
	"container/heap"
	"time"

	"caravan/model"
)

// longestSleep bounds a wait, since those are worked out from the wall clock, which may be set meanwhile.
const longestSleep = 10 * time.Minute

// agenda says which job gets the next pass, and when each of the others is to be looked at again.
type agenda struct {
	// queue has the highest priority first, and otherwise the order of arrival.
	queue    keyHeap
	queued   map[model.JobKey]bool
	arrivals uint64
	// alarms has the earliest uptime first. An entry counts only while wakes agrees with it.
	alarms keyHeap
	wakes  map[model.JobKey]time.Duration
}

func newAgenda() agenda {
	return agenda{queued: map[model.JobKey]bool{}, wakes: map[model.JobKey]time.Duration{}}
}

// add queues a job for a pass, unless it is queued.
func (a *agenda) add(job *model.Job) {
	if !a.queued[job.Key] {
		a.queued[job.Key] = true
		a.arrivals++
		heap.Push(&a.queue, heapEntry{job.Key, -int64(job.Priority), a.arrivals})
	}
}

func (a *agenda) busy() bool { return len(a.queue) > 0 }

// next takes the first job off the queue.
func (a *agenda) next() model.JobKey {
	key := heap.Pop(&a.queue).(heapEntry).key
	delete(a.queued, key)
	return key
}

// wakeIn has a job looked at again after a while, unless that is due to happen sooner.
func (t *transition) wakeIn(key model.JobKey, wait time.Duration) {
	at := t.uptime + min(wait, longestSleep)
	if earlier, set := t.agenda.wakes[key]; !set || at < earlier {
		t.agenda.wakes[key] = at
		heap.Push(&t.agenda.alarms, heapEntry{key: key, rank: int64(at)})
	}
}

func (a *agenda) cancel(key model.JobKey) { delete(a.wakes, key) }

// sleep returns how long the machine can do without an event.
func (a *agenda) sleep(uptime time.Duration) time.Duration {
	if len(a.alarms) == 0 {
		return longestSleep
	}
	return time.Duration(a.alarms[0].rank) - uptime
}

// takeDue returns the jobs whose time to be looked at has come.
func (a *agenda) takeDue(uptime time.Duration) (keys []model.JobKey) {
	for a.sleep(uptime) <= 0 {
		alarm := heap.Pop(&a.alarms).(heapEntry)
		if at, set := a.wakes[alarm.key]; set && int64(at) == alarm.rank {
			a.cancel(alarm.key)
			keys = append(keys, alarm.key)
		}
	}
	return keys
}

// keyHeap orders jobs by rank, and then by arrival, the lowest first.
type keyHeap []heapEntry

type heapEntry struct {
	key     model.JobKey
	rank    int64
	arrival uint64
}

func (h *keyHeap) Len() int      { return len(*h) }
func (h *keyHeap) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *keyHeap) Push(x any)    { *h = append(*h, x.(heapEntry)) }

func (h *keyHeap) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.arrival, b.arrival)) < 0
}

func (h *keyHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
