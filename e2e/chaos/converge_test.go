package chaos_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	nomad "github.com/hashicorp/nomad/api"

	"caravan/e2e/chaos"
	"caravan/e2e/harness"
	"caravan/internal/lab"
)

// convergence is how long a cluster may take to recover once its faults have ended.
const convergence = 30 * time.Second

// view is what one node believes, apart from the periodic job's children, which never rest.
type view struct {
	Jobs      map[string]uint64 // to the index of their last change
	Variables map[string]uint64
	Running   map[string][]string // the sorted IDs of each service's allocs
	Homes     map[string]string   // the node that has each piece of data
	Copies    []string            // the node of each copy, whole or not, sorted
	Release   string
}

// converged returns nil once every node has the same state, that state is what was promised, and it is the truth.
func (w *workload) converged(since time.Time) error {
	history := w.history()
	if err := w.workDone(history, since); err != nil {
		return err
	}
	var agreed *view
	for _, n := range w.Nodes {
		v, err := viewOf(n, len(w.Nodes))
		if err != nil {
			return fmt.Errorf("%s: %w", n.Name, err)
		}
		if agreed == nil {
			agreed = v
		}
		if diff := cmp.Diff(agreed, v); diff != "" {
			return fmt.Errorf("%s (-) and %s (+) differ:\n%s", w.Nodes[0].Name, n.Name, diff)
		}
	}
	if err := w.resumeStateful(); err != nil {
		return err
	}
	if err := w.promisesKept(agreed); err != nil {
		return err
	}
	if err := w.isTrue(agreed, history); err != nil {
		return err
	}
	if err := w.dataIsTrue(agreed, history, since); err != nil {
		return err
	}
	w.slots, w.releases = nil, []string{agreed.Release}
	return nil
}

func (w *workload) workDone(history []chaos.Event, since time.Time) error {
	done, ticking := map[string]bool{}, false
	for _, e := range history {
		if e.Kind == chaos.Done {
			done[e.Slot] = true
			ticking = ticking || isTick(e.Job) && e.At.After(since)
		}
	}
	for _, slot := range w.slots {
		if !done[slot] {
			return fmt.Errorf("%s was acknowledged, and has not been done", slot)
		}
	}
	if !ticking {
		return fmt.Errorf("%s has stopped ticking", clockJob)
	}
	return nil
}

func isTick(job string) bool { return strings.HasPrefix(job, clockJob+"/") }

func viewOf(n *harness.Node, size int) (*view, error) {
	if err := n.Sees(size); err != nil {
		return nil, err
	}
	v := &view{Jobs: map[string]uint64{}, Variables: map[string]uint64{}, Running: map[string][]string{}, Homes: map[string]string{}}
	for _, read := range []func(*nomad.Client) error{v.readJobs, v.readAllocs, v.readVariables, v.readRelease, v.readData, noneDrained} {
		if err := read(n.API()); err != nil {
			return nil, err
		}
	}
	return v, nil
}

func (v *view) readJobs(api *nomad.Client) error {
	jobs, _, err := api.Jobs().List(nil)
	for _, job := range jobs {
		// Finished work is left out, since its records are dropped as time goes by.
		if job.Type == "service" || job.Periodic || job.ParameterizedJob {
			v.Jobs[job.ID] = job.JobModifyIndex
		} else if job.Status != "dead" && !isTick(job.ID) {
			return fmt.Errorf("job %s is still %s", job.ID, job.Status)
		}
	}
	return err
}

func (v *view) readAllocs(api *nomad.Client) error {
	allocs, _, err := api.Allocations().List(&nomad.QueryOptions{
		Filter: `ClientStatus == "running" or ClientStatus == "pending" or ClientStatus == "unknown"`,
	})
	for _, a := range allocs {
		if isTick(a.JobID) {
			continue
		}
		if a.ClientStatus != "running" || a.DesiredStatus != "run" {
			return fmt.Errorf("an alloc is not at rest:%s", harness.Allocs{a})
		}
		v.Running[a.JobID] = append(v.Running[a.JobID], a.ID)
		slices.Sort(v.Running[a.JobID])
	}
	return err
}

func (v *view) readVariables(api *nomad.Client) error {
	variables, _, err := api.Variables().List(nil)
	for _, variable := range variables {
		v.Variables[variable.Path] = variable.ModifyIndex
	}
	return err
}

func noneDrained(api *nomad.Client) error {
	nodes, _, err := api.Nodes().List(nil)
	for _, node := range nodes {
		if node.Drain || node.SchedulingEligibility != nomad.NodeSchedulingEligible {
			return fmt.Errorf("the drain of %s was called off, but it takes no work", node.Name)
		}
	}
	return err
}

func (v *view) readRelease(api *nomad.Client) error {
	job, _, err := api.Jobs().Info(chaos.Rolling, nil)
	if err != nil {
		return err
	}
	v.Release = job.Meta["release"]
	deployment, _, err := api.Jobs().LatestDeployment(chaos.Rolling, nil)
	if err == nil && (deployment == nil || deployment.Status == "running" || deployment.Status == "failed") {
		return fmt.Errorf("the rollout of %s has not succeeded: %+v", v.Release, deployment)
	}
	return err
}

func (w *workload) promisesKept(v *view) error {
	for path, wanted := range w.variables {
		if _, exists := v.Variables[path]; exists != wanted {
			return fmt.Errorf("variable %s exists: %t, but what was acknowledged says %t", path, exists, wanted)
		}
	}
	for _, id := range w.purged {
		if _, exists := v.Jobs[id]; exists {
			return fmt.Errorf("job %s was purged, and is there", id)
		}
	}
	if !slices.Contains(w.releases, v.Release) {
		return fmt.Errorf("the release is %s, and not one of %v", v.Release, w.releases)
	}
	wanted, counts := chaos.Steady(), map[string]int{}
	wanted[chaos.Rolling] = chaos.Replicas
	maps.Copy(wanted, chaos.Stateful())
	for job, allocs := range v.Running {
		counts[job] = len(allocs)
	}
	if diff := cmp.Diff(wanted, counts); diff != "" {
		return fmt.Errorf("the counts are off (-wanted +running):\n%s", diff)
	}
	return nil
}

// isTrue holds the allocs that the nodes call running against the tasks' own word, and against the processes.
func (w *workload) isTrue(v *view, history []chaos.Event) error {
	journal, processes := map[string][]string{}, map[string][]string{}
	add := func(to map[string][]string, job, alloc string) {
		if job != "" && !isTick(job) {
			to[job] = slices.Sorted(slices.Values(append(to[job], alloc)))
		}
	}
	alive := map[string]bool{}
	for _, p := range lab.Processes(func(p lab.Process) bool { return p.Getenv("OUT") == w.Out }) {
		alive[p.Getenv("NOMAD_ALLOC_ID")] = true
		if p.Args()[0] == "sleep" { // each task has one
			add(processes, p.Getenv("NOMAD_JOB_ID"), p.Getenv("NOMAD_ALLOC_ID"))
		}
	}
	for _, task := range chaos.Running(history) {
		if !alive[task.Alloc] && chaos.Stillborn(history, task) {
			w.stillborn[task.Alloc] = true
		} else if add(journal, task.Job, task.Alloc); task.Job == chaos.Rolling && task.Text != v.Release {
			return fmt.Errorf("the release is %s, but this still runs: %s", v.Release, task)
		}
	}
	if diff := cmp.Diff(v.Running, processes); diff != "" {
		return fmt.Errorf("the allocs (-) are not the processes (+):\n%s", diff)
	}
	if diff := cmp.Diff(journal, processes); diff != "" {
		return fmt.Errorf("tasks that were never told to stop (-) are not the processes (+):\n%s", diff)
	}
	return nil
}
