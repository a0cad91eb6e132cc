package steward

import (
	"container/list"

	"caravan/model"
)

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
	line.Remove(at.element)
	if line.Len() == 0 {
		delete(w.lines, at.shape)
		return first, false
	}
	return line.Front().Value.(model.JobKey), true
}

// firstsAbove returns the first job of each line that has a higher priority.
func (w waitlist) firstsAbove(priority int) (keys []model.JobKey) {
	for shape, line := range w.lines {
		if shape.priority > priority {
			keys = append(keys, line.Front().Value.(model.JobKey))
		}
	}
	return keys
}
