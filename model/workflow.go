package model

import (
	"slices"
	"strconv"
	"strings"
)

// The keys in meta that order and limit work. They are read from there each time, and not compiled into fields, which
// a node of the first release would erase when it rewrote the job.
const (
	// MetaAfter, on a job or a group, lists what must be ready before it starts.
	MetaAfter = "caravan_after"
	// MetaMaxRunning, on a job, limits how many of its launches or, if it has none, of its allocs run at once.
	MetaMaxRunning = "caravan_max_running"
	// MetaPreStop, on a task, names the action that runs before its kill signal.
	MetaPreStop = "caravan_pre_stop"
)

// NamesAfter returns the names that a meta lists under MetaAfter.
func NamesAfter(meta map[string]string) (names []string) {
	if list := meta[MetaAfter]; list != "" {
		for name := range strings.SplitSeq(list, ",") {
			names = append(names, strings.TrimSpace(name))
		}
	}
	return names
}

// After returns what a group waits for: jobs of the namespace, and other groups of this job. In a group's meta a name
// means a group if there is one. In the job's it always means a job.
func (j *Job) After(g *Group) (jobs []JobKey, groups []*Group) {
	for _, name := range NamesAfter(j.Meta) {
		jobs = append(jobs, JobKey{Namespace: j.Key.Namespace, ID: name})
	}
	for _, name := range NamesAfter(g.Meta) {
		if other := j.Group(name); other != nil && name != g.Name {
			groups = append(groups, other)
		} else {
			jobs = append(jobs, JobKey{Namespace: j.Key.Namespace, ID: name})
		}
	}
	return jobs, groups
}

// Dependencies returns the jobs that any of the job's groups waits for, in order.
func (j *Job) Dependencies() (all []JobKey) {
	for _, g := range j.Groups {
		jobs, _ := j.After(g)
		all = append(all, jobs...)
	}
	slices.SortFunc(all, JobKey.Compare)
	return slices.Compact(all)
}

// MaxRunning returns the job's MetaMaxRunning, or zero for no limit.
func (j *Job) MaxRunning() int {
	text := j.Meta[MetaMaxRunning]
	if text == "" {
		return 0
	}
	limit, _ := strconv.Atoi(text) // the first release stored any text, and what is no number sets no limit
	return max(limit, 0)
}

// PreStop returns the action that the task's MetaPreStop names, or nil.
func (t *Task) PreStop() *Action {
	if at := slices.IndexFunc(t.Actions, func(a Action) bool { return a.Name == t.Meta[MetaPreStop] }); at >= 0 {
		return &t.Actions[at]
	}
	return nil
}

// Gate is what holds work back because its author asked for that. Such work does not wait for room.
type Gate string

// The gates.
const (
	// GateQueue waits for a turn under MetaMaxRunning.
	GateQueue Gate = "queue"
	// GateDependency waits for a job or a group that is on its way to being ready.
	GateDependency Gate = "dependency"
	// GateBroken waits for one that will not be ready unless a person acts: it has failed, is stopped, or is missing.
	GateBroken Gate = "broken dependency"
	// GateAbandoned follows a group of the same batch job that has failed. It does not keep the job from being dead.
	GateAbandoned Gate = "failed step"
)

// Routine reports whether the gate is one that opens by itself.
func (g Gate) Routine() bool { return g == GateQueue || g == GateDependency }

// WaitsForRoom reports whether any of a job's waiting work is at no gate.
func (l *Ledger) WaitsForRoom() bool {
	return slices.ContainsFunc(l.Waiting, func(s Shortfall) bool { return s.Gate == "" })
}
