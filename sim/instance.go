package sim

import (
	"context"
	"log/slog"
	"net/netip"
	"strconv"
	"time"

	"caravan/agent"
	"caravan/agent/config"
	"caravan/drivers"
	"caravan/health/check"
	"caravan/model"
	"caravan/sim/simnet"
	"caravan/store"
)

// instance is one start of a node's agent.
type instance struct {
	node     *Node
	agent    *agent.Agent
	addr     netip.AddrPort
	endpoint *simnet.Endpoint
	began    time.Time
	// afterBoot is set if it is the first run since its machine came back on.
	afterBoot bool
	knewPeers bool
	// inherited is the latest write of its writer from before it began.
	inherited model.Index

	ctx      context.Context
	cancel   context.CancelFunc
	dead     chan struct{} // closed once nothing that it does reaches the world
	returned chan struct{}
	err      error // of Run, once it has returned

	// The world's mutex guards the rest.
	trap     Moment
	synced   bool               // with some peer
	met      map[*instance]bool // those that it has been told of
	sees     map[subject]string // the value of each job and variable in its store
	stopping bool
	halting  bool
}

// Moment is a point in an agent's work at which it can be made to crash.
type Moment string

// The moments.
const (
	BeforeCommit Moment = "before a commit"
	AfterCommit  Moment = "after a commit"
	AfterStart   Moment = "after starting a task"
	AfterSignal  Moment = "after signalling a task"
	AfterDestroy Moment = "after cleaning up a task"
)

func (n *Node) newInstance() (*instance, error) {
	l := &instance{
		node: n, addr: n.addr, endpoint: n.host.Listen(n.addr), began: time.Now(), afterBoot: n.rebooted,
		dead: make(chan struct{}), returned: make(chan struct{}),
		met: map[*instance]bool{}, sees: map[subject]string{},
	}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	var err error
	l.inherited = writeMark{l}.Latest().Index
	l.agent, err = agent.New(n.Config, n.world.keyring, agent.Parts{
		ID: n.ID, BootID: n.Name + "/" + strconv.Itoa(n.boots), Secret: []byte(n.ID), Known: n.known,
		Disk: openDisk{l}, Mark: writeMark{l}, Decode: n.world.decode, Network: l.endpoint, PeerAddr: n.addr,
		Drivers:  map[model.DriverName]drivers.Driver{model.RawExec: driver{l}},
		Describe: n.describe, Sample: n.sample, DiskUse: n.diskUse, Inspect: n.inspect, Now: n.now, Probe: probe,
	}, slog.New(historyHandler{l}))
	if err != nil {
		return nil, err
	}
	l.agent.Store().Read(l.recall)
	l.agent.Store().Watch(l.witness, store.Topic{})
	return l, nil
}

func (l *instance) run() {
	defer close(l.returned)
	l.err = l.agent.Run(l.ctx)
	w := l.node.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if crashed := l.agent.Jobs().Crashed(); len(crashed) > 0 {
		w.violate(nothingStopsANode, "the steward on %v panicked over %v", l.node, crashed)
	}
	if !l.over() && !l.stopping && !l.node.clone {
		w.violate(nothingStopsANode, "the agent of %v ended by itself: %v", l.node, l.err)
	}
	l.kill()
}

// kill cuts the agent off from the network, the disk and the tasks, and only then has it wind down. The caller
// holds the world's mutex.
func (l *instance) kill() {
	if l.over() {
		return
	}
	close(l.dead)
	l.endpoint.Kill()
	l.cancel()
	l.node.world.troubles++
}

func (l *instance) over() bool {
	select {
	case <-l.dead:
		return true
	default:
		return false
	}
}

// reach crashes the agent if this is the moment that it was to crash at. The caller holds the world's mutex.
func (l *instance) reach(moment Moment) {
	if l.trap == moment && !l.over() {
		l.node.say("FAULT: crashes %s", moment)
		l.kill()
	}
}

// work takes some time, and longer if the machine is stalled.
func (l *instance) work(takes time.Duration) error {
	for {
		select {
		case <-time.After(takes):
		case <-l.dead:
			return errDead
		}
		takes = time.Until(time.Unix(0, l.node.stalledUntil.Load()))
		if takes <= 0 {
			return nil
		}
	}
}

func (n *Node) now() time.Time { return time.Now().Add(time.Duration(n.skew.Load())) }

func (n *Node) describe(cfg *config.Config, node *model.Node) error {
	node.Attributes = map[string]string{"kernel.name": "linux"}
	node.Total = model.Resources{CPU: 1_000_000, Cores: 1, MemoryMB: cfg.Client.MemoryTotalMB, DiskMB: 1_000_000}
	node.HostVolumes = n.hostVolumes()
	node.HostNetworks = map[string]netip.Addr{model.DefaultHostNetwork: node.PeerAddr.Addr()}
	return nil
}

// probe fails every check, since no simulated task listens.
func probe(context.Context, model.Check, check.Target) check.Outcome {
	return check.Outcome{Status: model.CheckFailing}
}
