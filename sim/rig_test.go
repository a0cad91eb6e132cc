package sim_test

import (
	"fmt"
	"slices"
	"time"

	"caravan/model"
	"caravan/sim"
	"caravan/store"
)

// settled is long enough for a world to have done all that it is going to do about a fault.
const settled = 20 * time.Second

// on returns the line for a group that is drawn to a node.
func on(n *sim.Node) string {
	return fmt.Sprintf("affinity {\n attribute = \"$${node.unique.name}\"\n value = %q\n weight = 100\n}\n", n.Name)
}

// run submits a service, and returns its processes once all of them have proved healthy.
func run(w *sim.World, job sim.Job) []*sim.Process {
	w.Must(w.Nodes()[0].Submit(job))
	awaitCount(w, 5*time.Second, job.Name, max(job.Count, 1))
	time.Sleep(2 * time.Second)
	return w.Running(job.Name)
}

func awaitCount(w *sim.World, within time.Duration, job string, count int) {
	w.Await(within, fmt.Sprintf("%s to have %d tasks", job, count), func() bool { return len(w.Running(job)) == count })
}

// awaitTick waits for the periodic job "clock" to start one more task.
func awaitTick(w *sim.World, within time.Duration) {
	before := len(w.Started("clock"))
	w.Await(within, "a tick", func() bool { return len(w.Started("clock")) > before })
}

func awaitCollection(w *sim.World, n *sim.Node) {
	w.Await(settled, "a folder to be collected", func() bool { return n.Agent().GC().Status().Collected > 0 })
}

func expectCount(w *sim.World, job string, count int) {
	w.Expect(len(w.Running(job)) == count, "%s has the tasks %v, and should have %d", job, w.Running(job), count)
}

// expectUntouched expects that some processes are all that a job has ever had, and still run.
func expectUntouched(w *sim.World, job string, original []*sim.Process) {
	w.Expect(slices.Equal(w.Started(job), original) && slices.Equal(w.Running(job), original),
		"%s began with %v, has had %v and now has %v", job, original, w.Started(job), w.Running(job))
}

func roster(n *sim.Node) []model.NodeID { return n.Agent().Cluster().Standing().Roster }

// oldest returns the oldest member of the roster.
func oldest(w *sim.World) *sim.Node {
	nodes := w.Nodes()
	return nodes[slices.IndexFunc(nodes, func(n *sim.Node) bool { return n.ID == roster(nodes[0])[0] })]
}

// stateOf returns what one node knows about another, or about itself.
func stateOf(n, seenFrom *sim.Node) *model.NodeState {
	return sim.Read(seenFrom, func(v *store.View) *model.NodeState { return v.Node(n.ID) })
}

func hasCondition(n *sim.Node, code model.ConditionCode) bool {
	return slices.ContainsFunc(stateOf(n, n).Health.Conditions, func(c model.Condition) bool { return c.Code == code })
}

func key(job string) model.JobKey { return model.JobKey{Namespace: model.DefaultNamespace, ID: job} }

// held returns why a node's side of the cluster holds some of a job's work back, or "".
func held(n *sim.Node, job string) string {
	ledger := sim.Read(n, func(v *store.View) *model.Ledger { return v.Ledger(key(job)) })
	for _, short := range ledger.Waiting {
		return short.Held
	}
	return ledger.TickHeld
}
