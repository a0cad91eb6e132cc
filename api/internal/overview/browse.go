package overview

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"caravan/api/internal/render"
	"caravan/api/wire"
	"caravan/model"
	"caravan/store"
)

// Window is the part of a list that is wanted.
type Window struct{ Offset, Limit int }

func cut[T any](items []T, w Window) []T {
	items = items[min(w.Offset, len(items)):]
	return items[:min(w.Limit, len(items))]
}

// Replica is an alloc, and how it is doing.
type Replica struct {
	*model.Alloc

	NodeName string
	State    wire.AllocState
	problem  string
}

// Replicas gathers those of the allocs that users should see.
func Replicas(v *store.View, allocs []*model.Alloc, now time.Time) []Replica {
	replicas := make([]Replica, 0, len(allocs))
	for _, a := range allocs {
		if !a.Listed() {
			continue
		}
		r, node := Replica{Alloc: a}, v.Node(a.Node)
		if node != nil {
			r.NodeName = node.Name
		}
		r.State, r.problem = stateOf(a, a.Status(node, now))
		replicas = append(replicas, r)
	}
	return replicas
}

func stateOf(a *model.Alloc, status model.AllocStatus) (state wire.AllocState, problem string) {
	switch {
	case status != model.AllocPending && status != model.AllocRunning:
		return wire.AllocState(status), ""
	case a.Cause() != "":
		return wire.Stopping, ""
	case a.Report == nil:
		return wire.Starting, ""
	}
	problem = problemOf(a)
	if problem != "" {
		return wire.Failing, problem
	}
	if status == model.AllocPending || awaitsMainTask(a) || slices.ContainsFunc(a.Report.Services, func(s model.ServiceInstance) bool { return !s.Healthy() }) {
		return wire.Starting, ""
	}
	return wire.Healthy, ""
}

// awaitsMainTask reports whether a main task has yet to start. An alloc already counts as running while its prestart
// tasks do.
func awaitsMainTask(a *model.Alloc) bool {
	return slices.ContainsFunc(a.GroupSpec().Tasks, func(t *model.Task) bool {
		state := a.Report.Task(t.Name)
		return t.Hook == model.Main && (state == nil || state.Phase == model.TaskPending)
	})
}

func problemOf(a *model.Alloc) string {
	for i := range a.Report.Tasks {
		if task := &a.Report.Tasks[i]; !task.NextStart.IsZero() {
			return fmt.Sprintf("task %s waits to be restarted", task.Name)
		}
	}
	for i := range a.Report.Services {
		service := &a.Report.Services[i]
		for _, check := range service.Checks {
			if check.Status == model.CheckFailing {
				return fmt.Sprintf("a check of service %s fails: %.200s", service.Name, cmp.Or(check.Output, check.Name))
			}
		}
	}
	if a.Health() == model.Unhealthy {
		return "it did not become healthy"
	}
	return ""
}

// AllocPage counts the replicas, by the key too if there is one, and lists a window of those in the wanted states.
func AllocPage(replicas []Replica, wanted func(wire.AllocState) bool, key func(Replica) string, w Window) *wire.AllocPage {
	page := &wire.AllocPage{States: tally(replicas), By: map[string]wire.Tally{}}
	if key != nil {
		for _, r := range replicas {
			if page.By[key(r)] == nil {
				page.By[key(r)] = wire.Tally{}
			}
			page.By[key(r)][r.State]++
		}
	}
	replicas = slices.DeleteFunc(replicas, func(r Replica) bool { return !wanted(r.State) })
	slices.SortFunc(replicas, compareReplicas)
	page.Allocs, page.Total = render.Each(cut(replicas, w), Replica.row), len(replicas)
	return page
}

func tally(replicas []Replica) wire.Tally {
	states := wire.Tally{}
	for _, r := range replicas {
		states[r.State]++
	}
	return states
}

func compareReplicas(a, b Replica) int {
	if order := before(a.State.Live(), b.State.Live()); order != 0 {
		return order
	}
	if order := compareAllocs(a.Alloc, b.Alloc); order != 0 {
		return order
	}
	return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID))
}

func (r Replica) row() wire.AllocRow {
	row := wire.AllocRow{
		ID: r.ID, Namespace: r.Job.Namespace, JobID: r.Job.ID, Group: r.Group, Index: r.Index, Name: r.Name(),
		NodeID: r.Node, NodeName: r.NodeName, Version: r.Spec.Version, Canary: r.Canary,
		State: r.State, Problem: r.problem, Cause: r.Cause(), Created: r.Created,
	}
	if r.Report != nil {
		row.Ended = r.Report.Ended
		for i := range r.Report.Tasks {
			row.Restarts += r.Report.Tasks[i].Restarts
		}
	}
	return row
}

func gatherJob(v *store.View, current *model.Job, now time.Time) Job {
	job := Job{Job: render.GatherJob(v, current, now), Ledger: v.Ledger(current.Key), orphan: Orphan(v, current)}
	if latest := v.Deployments(current.Key); len(latest) > 0 && latest[0].Digest == current.Digest {
		job.Deployment = latest[0].Status
	}
	return job
}
