package steward

import (
	"slices"
	"strings"
	"testing"
	"time"

	"caravan/cluster"
	"caravan/gc"
	"caravan/model"
	"caravan/store"
)

// testCluster is some machines, each with a real store, between which nothing moves unless it is told to.
type testCluster struct {
	t     *testing.T
	out   *strings.Builder
	nodes []*testNode

	serial       int
	requests     map[string]Request
	labels       map[string]string
	indexOfValue map[string]model.Index
}

// testNode does for a machine what Steward and the cluster do.
type testNode struct {
	cluster *testCluster
	id      model.NodeID
	old     bool
	store   *store.Store
	inbox   *inbox
	machine *machine
	started time.Time
	skew    time.Duration
	side    int
	// wanted is the fence that the machine has asked for, and fenced how far each peer has been.
	wanted    model.Index
	fenced    map[model.NodeID]model.Index
	suspended event
}

// noDisk is never written to, since the stores are not run.
type noDisk struct{ store.Disk }

func (noDisk) Load() ([]store.Entry, string, error) { return nil, "", nil }

func newTestCluster(t *testing.T, out *strings.Builder) *testCluster {
	return &testCluster{t: t, out: out, requests: map[string]Request{}, labels: map[string]string{}, indexOfValue: map[string]model.Index{}}
}

func (c *testCluster) start(names []string) {
	for _, name := range names {
		n := &testNode{cluster: c, id: model.NodeID(name), old: name != strings.ToLower(name)}
		n.store = must(store.Open(store.Options{Disk: noDisk{}, Now: n.now}))
		node := &model.Node{
			ID: n.id, Name: name, Phase: model.Serving, Total: model.Resources{CPU: 1000, MemoryMB: 1000},
			Drivers: map[model.DriverName]model.DriverStatus{model.RawExec: {Detected: true, Healthy: true}},
		}
		if !n.old {
			node.Schema = model.CurrentSchema
		}
		time.Sleep(time.Millisecond)
		n.store.Write(func(tx *store.Tx) {
			tx.Put(node)
			tx.Put(&model.Member{Node: n.id})
		})
		n.restart()
		n.store.Watch(func(v *store.View, change store.Change) { n.inbox.note(v, change) }, store.Topic{})
		c.nodes = append(c.nodes, n)
	}
	c.split(nil)
	c.sync()
}

func (c *testCluster) node(name string) *testNode {
	return c.nodes[slices.IndexFunc(c.nodes, func(n *testNode) bool { return string(n.id) == name })]
}

func (n *testNode) now() time.Time { return time.Now().Add(n.skew) }

func (n *testNode) restart() {
	n.cluster.serial++
	n.machine = newMachine(n.id, gc.DefaultRetention(), [32]byte{byte(n.cluster.serial)})
	n.inbox, n.started, n.wanted, n.fenced = newInbox(n.id), time.Now(), 0, map[model.NodeID]model.Index{}
	n.store.Read(n.inbox.start)
}

// split puts the nodes on sides, or all on one. Those that are apart have given each other up, long enough ago.
func (c *testCluster) split(sides []string) {
	for _, n := range c.nodes {
		n.side = slices.IndexFunc(sides, func(side string) bool { return strings.Contains(side, string(n.id)) })
	}
	for _, n := range c.nodes {
		for _, peer := range c.nodes {
			if n.side == peer.side {
				n.store.SetLiveness(peer.id, model.Reachable, time.Time{})
			} else {
				n.store.SetLiveness(peer.id, model.Unreachable, n.now().Add(-time.Minute))
			}
		}
		n.inbox.flag(func(n *news) { n.standing = true })
	}
}

func (n *testNode) standing(v *store.View) *cluster.Standing {
	var peers []cluster.Peer
	for _, other := range n.cluster.nodes {
		upTo := n.fenced[other.id]
		peer := cluster.Peer{ID: other.id, Liveness: model.Unreachable, EverReadUpTo: upTo, Reading: cluster.NewReading(other.now())}
		if other.side == n.side {
			peer.Liveness, peer.ReadUpTo, peer.StoredUpTo = model.Reachable, upTo, upTo
		}
		if other != n {
			peers = append(peers, peer)
		}
	}
	return cluster.NewStanding(n.id, n.wanted, peers, v.Roster())
}

// step gives the machine one event, and stores its writes.
func (n *testNode) step(e event) (out output) {
	in := input{now: n.now(), uptime: time.Since(n.started)}
	n.store.Read(func(v *store.View) {
		if _, slow := e.(jobRead); !slow {
			in.view, in.standing = v, n.standing(v)
		}
		out = n.machine.step(in, e)
	})
	stored := false
	n.store.Write(func(tx *store.Tx) { stored = out.store(tx) })
	if !stored {
		n.say("finds its records changed, and drops the plan")
		n.inbox.noteStale(out.premises)
		return output{}
	}
	if out.fence {
		n.wanted = n.store.Written().Index
		n.inbox.flag(func(n *news) { n.standing = true }) // its own disk has them at once
	}
	n.describe(e, out)
	return out
}

func (n *testNode) handle(e event) output {
	out := n.step(e)
	if out.then != nil {
		n.handle(out.then)
	}
	return out
}

// settle runs the machine until it has nothing to do.
func (n *testNode) settle() {
	for !n.old && n.suspended == nil {
		n.handle(n.inbox.take())
		if !n.machine.agenda.busy() {
			return
		}
		n.handle(jobDue{key: n.machine.agenda.next(), throttled: true})
	}
}

func (n *testNode) pull(from *testNode) {
	if err := n.store.ApplyDelta(new(from.store.Since(n.store.Have()))); err != nil {
		n.cluster.t.Fatal(err)
	}
}

func (n *testNode) fencePeer(peer *testNode) {
	peer.pull(n)
	n.pull(peer)
	n.fenced[peer.id] = n.wanted
	n.inbox.flag(func(n *news) { n.standing = true })
}

func (c *testCluster) sync() {
	for quiet := false; !quiet; {
		said := c.out.Len()
		for _, n := range c.nodes {
			for _, peer := range c.nodes {
				if peer != n && peer.side == n.side {
					n.fencePeer(peer)
				}
			}
		}
		for _, n := range c.nodes {
			time.Sleep(time.Millisecond)
			n.settle()
		}
		quiet = c.out.Len() == said
	}
}

// wait lets time pass, and wakes each machine when it has asked to be.
func (c *testCluster) wait(span time.Duration, sync bool) {
	for end := time.Now().Add(span); time.Now().Before(end); {
		sleep := time.Until(end)
		for _, n := range c.nodes {
			if n.suspended == nil {
				sleep = min(sleep, n.machine.agenda.sleep(time.Since(n.started)))
			}
		}
		time.Sleep(sleep)
		for _, n := range c.nodes {
			n.settle()
		}
		if sync {
			c.sync()
		}
	}
}

// report has each node report on the allocs that it has been offered, or on those of some jobs.
func (c *testCluster) report(jobPrefix string, edit func(*model.Report)) {
	for _, n := range c.nodes {
		n.store.Write(func(tx *store.Tx) {
			for _, a := range tx.AllocsOn(n.id) {
				if a.Listed() && !a.Ended() && strings.HasPrefix(a.Job.ID, jobPrefix) {
					report := &model.Report{Alloc: a.ID, Job: a.Job, Node: n.id, Grant: a.Asks, EndedIn: a.Term}
					edit(report)
					tx.Put(report)
				}
			}
		})
	}
}
