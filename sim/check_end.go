package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"caravan/model"
	"caravan/store"
)

const (
	convergeWithin = 30 * time.Second
	// quietFor spans a comparison of digests, and every retry that has a fixed interval.
	quietFor = 12 * time.Second
)

// outcome is the state that a node has arrived at.
type outcome struct {
	jobs   map[model.JobKey]*model.Job
	allocs map[model.AllocID]*model.Alloc
	nodes  map[model.NodeID]*model.NodeState
	// halted has the jobs whose rollouts have failed.
	halted  map[model.JobKey]bool
	waiting map[model.JobKey][]model.Shortfall
}

func outcomeIn(v *store.View) *outcome {
	o := &outcome{map[model.JobKey]*model.Job{}, map[model.AllocID]*model.Alloc{}, map[model.NodeID]*model.NodeState{}, map[model.JobKey]bool{}, map[model.JobKey][]model.Shortfall{}}
	for _, job := range v.Jobs() {
		o.jobs[job.Key], o.waiting[job.Key] = job, v.Ledger(job.Key).Waiting
		o.halted[job.Key] = slices.ContainsFunc(v.Deployments(job.Key), func(d *model.Deployment) bool {
			return d.Digest == job.Digest && d.Status == model.DeploymentFailed
		})
	}
	for _, a := range v.AllAllocs() {
		o.allocs[a.ID] = a
	}
	for _, node := range v.Nodes() {
		o.nodes[node.ID] = node
	}
	return o
}

// Converge is for when all faults are over. It waits until the nodes agree and run exactly what they should, and
// judges the way there and what became of every write.
func (w *World) Converge() {
	w.t.Helper()
	healed := time.Now()
	w.history.add("", "the cluster should now converge")
	for err := w.unsettled(); err != nil; err = w.unsettled() {
		if time.Since(healed) >= convergeWithin {
			w.violateBy(converges, "after "+convergeWithin.String(), err)
			w.t.FailNow()
		}
		time.Sleep(pollEvery)
	}
	w.history.add("", "the cluster has converged")

	w.mu.Lock()
	defer w.mu.Unlock()
	for s := range w.writes {
		w.checkOutcome(s, w.up()[0].instance.sees[s])
	}
	for job := range w.processes {
		w.checkNoDip(job, healed)
	}
}

// unsettled says what keeps the cluster from having converged.
func (w *World) unsettled() error {
	w.mu.Lock()
	up := w.up()
	w.mu.Unlock()
	for _, n := range up {
		if n.Agent().Store().Digest() != up[0].Agent().Store().Digest() {
			return differenceError{up[0], n}
		}
		standing := n.Agent().Cluster().Standing()
		for _, other := range up {
			if standing.Node(other.ID).Gone() {
				return fmt.Errorf("%v does not reach %v", n, other)
			}
			// A node that is to join others, and knows of none, founds no roster alone.
			lost := len(n.Config.Cluster.Join) > 0 && len(Read(n, (*store.View).Nodes)) == 1
			if !slices.Contains(standing.Roster, other.ID) && (len(up) > 1 || !w.amnesia && !lost) {
				return fmt.Errorf("%v is not on the roster", other)
			}
		}
	}
	state := Read(up[0], outcomeIn)

	w.mu.Lock()
	defer w.mu.Unlock()
	var faults []error
	for _, n := range up {
		node, usedMB := state.nodes[n.ID], 0
		for _, p := range n.tasks {
			usedMB += p.spec.Resources.MemoryMB
			if a := state.allocs[p.Alloc]; a == nil || a.Report == nil || a.Cause() != "" || !p.serving() {
				faults = append(faults, fmt.Errorf("%v holds the task %v, whose alloc is not running", n, p))
			}
		}
		if node.Usage.MemoryMB != usedMB || node.Phase != model.Serving || node.Health.Pressure == model.Critical {
			faults = append(faults, fmt.Errorf("%v uses %d MB, and is taken to use %d and to be %s and %v",
				n, usedMB, node.Usage.MemoryMB, node.Phase, node.Health.Pressure))
		}
	}
	for _, a := range state.allocs {
		runs := w.offers[a.ID].runs
		if a.Listed() && !a.Ended() && !w.byID[a.Node].retired && state.jobs[a.Job] != nil && !slices.ContainsFunc(runs, (*Process).serving) {
			faults = append(faults, fmt.Errorf("%v has neither ended nor a task", w.offers[a.ID]))
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(state.jobs), model.JobKey.Compare) {
		if err := w.unmet(state.jobs[key], state); err != nil {
			faults = append(faults, fmt.Errorf("job %v %w", key, err))
		}
	}
	return errors.Join(faults...)
}

// differenceError names the records that only one of two nodes holds. It looks only when it is printed.
type differenceError [2]*Node

func (d differenceError) Error() string {
	holders := map[string][]*Node{}
	for _, n := range d {
		for _, r := range n.Agent().Store().Since(nil, store.Digest{}).Records {
			if len(r.Data) > 0 {
				text := fmt.Sprintf("kind %d %q, born %v, written %v, rank %d", r.Key.Kind, r.Key.Name, r.Birth, r.Dot, r.Rank)
				holders[text] = append(holders[text], n)
			}
		}
	}
	maps.DeleteFunc(holders, func(_ string, nodes []*Node) bool { return len(nodes) == len(d) })
	return fmt.Sprintf("the states of %v differ in %v", [2]*Node(d), holders)
}

// unmet says how a job's processes differ from what it should have.
func (w *World) unmet(job *model.Job, state *outcome) error {
	all := filter(w.processes[job.Key.Family()], func(p *Process) bool { return p.Job == job.Key })
	serving, count := filter(all, (*Process).serving), job.Group(group).Count
	roomy := filter(w.up(), func(n *Node) bool { return state.nodes[n.ID].Eligible() && n.fits(job) })
	switch {
	case job.Stopped || job.Launches():
		count = 0
	case w.rightlyWaits(job, state):
		return nil
	case job.Type.Finishes():
		return w.unfinished(job, all, len(roomy) > 0)
	case job.Type == model.System:
		for _, n := range w.up() {
			here := len(filter(serving, func(p *Process) bool { return p.Node == n }))
			if here > 1 || here == 0 && slices.Contains(roomy, n) {
				return fmt.Errorf("has %d tasks on %v", here, n)
			}
		}
		return nil
	case w.waitsForData(job, state, roomy) > 0 && len(serving) <= count:
		count = max(count-w.waitsForData(job, state, roomy), len(serving))
	case state.halted[job.Key]:
		// The canaries of a rollout that has failed stay, beside the count.
		serving = filter(serving, func(p *Process) bool { return state.allocs[p.Alloc] == nil || !state.allocs[p.Alloc].Canary })
	case len(roomy) == 0:
		// So do those of a rollout that has no room to go on.
		serving = serving[:min(len(serving), max(count, len(serving)-canaries(job)))]
	case slices.ContainsFunc(serving, func(p *Process) bool { return p.program.Edition != editionOf(job) }):
		return fmt.Errorf("runs another edition than %d: %v", editionOf(job), serving)
	}
	if len(serving) > count || len(serving) < count && len(roomy) > 0 {
		return fmt.Errorf("should have %d tasks, and has %v, with room on %v", count, serving, roomy)
	}
	return nil
}

func canaries(job *model.Job) int {
	if update := job.Group(group).Update; update != nil {
		return update.Canary
	}
	return 0
}

// fits reports whether a node has the room for one more task of a job.
func (n *Node) fits(job *model.Job) bool {
	var static []int
	for _, port := range job.Group(group).Network.Ports {
		static = append(static, port.Static)
	}
	return n.hasRoom(job.Group(group).Needs().MemoryMB, static)
}

// unfinished says which of a batch job's work is neither done, nor cut short by a drain, nor short of room.
func (w *World) unfinished(job *model.Job, all []*Process, room bool) error {
	for index := range job.Group(group).Count {
		done := slices.ContainsFunc(all, func(p *Process) bool { return p.Index == index && p.fate == finished })
		for _, o := range w.offersOf[job.Key] {
			done = done || o.Index == index && o.cause == model.CauseDrainDeadline
		}
		going := slices.ContainsFunc(all, func(p *Process) bool { return p.Index == index && p.serving() })
		// A schedule never ends, so it is enough that its latest launches are under way.
		if job.Type == model.Batch && !done && (going && job.Dispatch == nil && job.Parent == "" || !going && room) {
			return fmt.Errorf("has not finished index %d", index)
		}
	}
	return nil
}

// checkNoDip judges the tasks that were stopped to bring a service back to its count after a time.
func (w *World) checkNoDip(job model.JobKey, healed time.Time) {
	all := w.processes[job]
	if all[0].offer.job.Type != model.Service {
		return
	}
	surplus := func(p *Process) bool {
		return p.stoppedFor == model.CauseDuplicate || p.stoppedFor == model.CauseScaledDown
	}
	// Copies of one index count once. What was lost since in other ways, as to a rollout, is not held against the healing.
	standing := func(since, at time.Time) int {
		indexes := map[int]bool{}
		for _, p := range all {
			goneBefore := !p.signalled.IsZero() && !p.signalled.After(since) || p.fate != running && !p.ended.After(since)
			if !p.Started.After(at) && !goneBefore && (!surplus(p) || p.signalled.After(at)) {
				indexes[p.Index] = true
			}
		}
		return len(indexes)
	}
	for _, p := range filter(all, func(p *Process) bool { return surplus(p) && p.signalled.After(healed) }) {
		// An order that a fault kept from its node is judged by what ran when it was given.
		since := healed
		if ordered := p.offer.ordered; !ordered.IsZero() && ordered.Before(healed) {
			since = ordered
		}
		if left, floor := standing(since, p.signalled), min(standing(since, since), w.leastCount[job]); left < floor {
			w.violate(noDip, "stopping %v left %d of %d", p, left, floor)
		}
	}
}

// StayIdle is for a cluster that has converged, and has no schedule. It must then write, start and stop nothing.
func (w *World) StayIdle() {
	w.t.Helper()
	changes := func() int {
		w.mu.Lock()
		defer w.mu.Unlock()
		count := w.changes
		for _, n := range w.nodes {
			count += n.disk.commits
		}
		return count
	}
	// Verdicts on health and conditions that clear are still to come.
	deadline := time.Now().Add(convergeWithin)
	for seen, since := changes(), time.Now(); time.Since(since) < quietFor; {
		time.Sleep(time.Second)
		if now := changes(); now != seen {
			seen, since = now, time.Now()
		}
		if since.After(deadline) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.violate(idleWritesNothing, "it has not been quiet for %v on end", quietFor)
			return
		}
	}
	if err := w.unsettled(); err != nil {
		w.violateBy(converges, "having converged once", err)
	}
}
