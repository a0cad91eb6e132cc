package sim

import (
	"maps"
	"net/netip"
	"sync/atomic"
	"time"

	"caravan/agent"
	"caravan/agent/config"
	"caravan/drivers"
	"caravan/model"
	"caravan/sim/simnet"
	"caravan/store"
)

// Node is a machine, with its disk, its tasks and its clock. One goroutine at a time may start and stop its agent.
type Node struct {
	Name string
	ID   model.NodeID
	// Config is for the next start of the agent.
	Config *config.Config

	world *World
	host  *simnet.Host
	addr  netip.AddrPort
	boots int
	// known is set once its agent has run, and rebooted until it has done so since the machine came back on.
	known, rebooted bool
	clone           bool

	skew          atomic.Int64
	stalledUntil  atomic.Int64
	driverLatency atomic.Int64
	listingFaults atomic.Int32

	// The world's mutex guards the rest.
	instance *instance
	disk     disk
	mark     store.Dot // its agent's latest write, until it loses power
	tasks    map[drivers.TaskID]*Process
	// disruptions counts the faults that reset its connections, and steadySince is when the last of them ended.
	disruptions int
	steadySince time.Time
	retired     bool
}

// String returns the node's name.
func (n *Node) String() string { return n.Name }

func (n *Node) say(format string, args ...any) { n.world.history.add(n.Name, format, args...) }

// current returns the latest run of the agent, which may be over.
func (n *Node) current() *instance {
	n.world.mu.Lock()
	defer n.world.mu.Unlock()
	return n.instance
}

// Agent returns the agent of the latest start.
func (n *Node) Agent() *agent.Agent { return n.current().agent }

// Read reads the node's copy of the state.
func Read[T any](n *Node, read func(*store.View) T) T { return store.Get(n.Agent().Store(), read) }

// Start starts the agent, after turning the machine on if it is off.
func (n *Node) Start() {
	n.startAlone()
	n.world.introduce()
}

func (n *Node) startAlone() {
	w := n.world
	n.say("starts its agent")
	n.host.SetPower(true)
	l, err := n.newInstance()
	w.mu.Lock()
	if err != nil {
		w.violate(nothingStopsANode, "the agent of %v does not start: %v", n, err)
		w.mu.Unlock()
		return
	}
	if n.instance != nil {
		w.endTrouble()
		w.data.unwatched[n] = time.Now()
	}
	n.instance, n.known, n.rebooted = l, true, false
	writer := l.agent.Store().Writer()
	w.writers[writer] = append(w.writers[writer], l)
	w.mu.Unlock()
	go l.run()
}

// Stop ends the agent as SIGTERM does. Its tasks go on.
func (n *Node) Stop() {
	n.say("stops its agent")
	l := n.end(func(l *instance) { l.stopping = true })
	l.cancel()
	<-l.returned
}

// Crash ends the agent as SIGKILL does. Its tasks go on.
func (n *Node) Crash() {
	n.say("FAULT: crashes")
	<-n.end((*instance).kill).returned
}

// CrashAt has the agent crash when it next comes to a moment, or else when patience has run out.
func (n *Node) CrashAt(moment Moment, patience <-chan time.Time) {
	l := n.end(func(l *instance) { l.trap = moment })
	select {
	case <-l.returned:
	case <-patience:
		n.Crash()
	}
}

func (n *Node) end(how func(*instance)) *instance {
	n.world.mu.Lock()
	defer n.world.mu.Unlock()
	how(n.instance)
	return n.instance
}

// Ended waits for the agent to end by itself, and returns its error.
func (n *Node) Ended() error {
	l := n.current()
	<-l.returned
	return l.err
}

// CutPower ends the agent and all tasks at once, and without a word to the peers.
func (n *Node) CutPower() {
	n.say("FAULT: loses power")
	<-n.end(func(l *instance) {
		n.host.SetPower(false)
		l.kill()
		n.mark = store.Dot{}
		for _, p := range n.tasks {
			p.end(poweredOff)
		}
	}).returned
	n.boots, n.rebooted = n.boots+1, true
}

// PowerOn turns the machine on, and does not start its agent. Until then it refuses connections.
func (n *Node) PowerOn() {
	n.say("has power again")
	n.host.SetPower(true)
}

// ShutDown turns the machine off in good order.
func (n *Node) ShutDown() {
	n.say("shuts down")
	l := n.end(func(l *instance) { l.halting = true })
	// The init system's patience is limited too.
	timeout := time.AfterFunc(90*time.Second, l.cancel)
	defer timeout.Stop()
	l.agent.PowerOff(l.ctx)
	n.Stop()
	n.CutPower()
}

// Retire cuts the power of a machine that will never be back.
func (n *Node) Retire() {
	n.CutPower()
	n.world.mu.Lock()
	defer n.world.mu.Unlock()
	n.retired, n.disk.lost = true, time.Now()
}

// SetClock puts the node's wall clock ahead of the true time, or behind it.
func (n *Node) SetClock(ahead time.Duration) {
	n.say("has its clock set %v from the true time", ahead)
	n.skew.Store(int64(ahead))
	n.world.mu.Lock()
	defer n.world.mu.Unlock()
	n.world.data.clockSet = true
}

// Stall keeps the agent from its network, disk and tasks for a while. Its timers go on, which no bubble can prevent.
func (n *Node) Stall(length time.Duration) {
	n.say("FAULT: stalls for %v", length)
	n.stalledUntil.Store(time.Now().Add(length).UnixNano())
	n.world.mu.Lock()
	n.world.data.unwatched[n] = time.Now().Add(length)
	n.world.mu.Unlock()
	defer n.world.Partition(n)()
	time.Sleep(length)
}

// Readdress gives a node whose agent is down an address that no node has had.
func (n *Node) Readdress() {
	n.addr = n.world.nextAddr()
	n.say("moves to %v", n.addr)
}

// Received returns all that has been sent to the machine.
func (n *Node) Received() simnet.Traffic { return n.host.Received() }

// Clone returns a new machine with a copy of this one's identity and state. Its agent has yet to be started.
func (n *Node) Clone() *Node {
	clone := n.world.NewNode()
	n.world.mu.Lock()
	defer n.world.mu.Unlock()
	clone.ID, clone.disk.entries, clone.known, clone.clone, clone.retired = n.ID, maps.Clone(n.disk.entries), true, true, true
	return clone
}
