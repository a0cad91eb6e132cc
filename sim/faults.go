package sim

import (
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"caravan/model"
)

const (
	// blip is the longest silence that must move nothing.
	blip = 2 * time.Second
	// noticeSilence is how soon a node that has gone off no longer counts as running.
	noticeSilence = 2 * time.Second
	// longestWait is how long the others may wait for a silent node: to notice it, for it to give up its shared data,
	// and for its tasks to end. An outage that is over sooner never sees them take that data over.
	longestWait = 40 * time.Second
	year        = 365 * 24 * time.Hour
	// forever outlasts every story.
	forever = time.Hour
)

// strike begins a fault, which undoes itself by the time the story is over.
func (s *story) strike() {
	n, length := pick(s.dice, s.cast...), s.between(0, pick(s.dice, time.Second, 6*time.Second, 20*time.Second))
	if s.options.Gentle {
		s.strikeGently(n)
		return
	}
	pick(s.dice,
		s.partition, s.partition, s.partition, s.partition, s.cutPartly, s.cutOneWay, s.disrupt, s.stall,
		s.crash, s.crash, s.crash, s.restart, s.reboot, s.reboot, s.shutDown, s.killPlugin, s.breakListing,
		s.breakDisk, s.slowDisk, s.loseState, s.jumpClock, s.drain, s.drain, s.outage, s.join, s.forget,
	)(n, length)
}

// strikeGently has one fault at a time that must move nothing.
func (s *story) strikeGently(n *Node) {
	const recovery = 2 * time.Second
	length, moment := s.between(blip/2, blip), s.moment()
	// Nothing else has the first node's place in busy, so it stands for the whole cluster.
	alone := func(length time.Duration, fault func()) { s.take(s.cast[0], length+recovery, fault) }
	switch side := s.side(); s.IntN(5) {
	case 0:
		alone(length, func() { defer s.Partition(side...)(); time.Sleep(length) })
	case 1:
		alone(length, func() { n.Stall(length) })
	case 2:
		length = s.between(0, 10*time.Second)
		alone(length+time.Second, func() { n.Stop(); s.hold(length); n.Start() })
	default:
		alone(3*time.Second+length/2, func() { n.CrashAt(moment, time.After(3*time.Second)); time.Sleep(length / 2); n.Start() })
	}
}

// take runs a fault that needs a node to itself for at most some time, unless another has it.
func (s *story) take(n *Node, atMost time.Duration, fault func()) {
	if time.Now().After(s.busy[n]) {
		s.busy[n] = time.Now().Add(atMost + time.Second)
		s.faults.Go(fault)
	}
}

// during runs a fault that has begun until its length has passed.
func (s *story) during(length time.Duration, undo func()) {
	s.faults.Go(func() {
		s.hold(length)
		undo()
	})
}

// side picks some of the nodes.
func (s *story) side() []*Node {
	nodes := slices.Clone(s.cast)
	s.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	return nodes[:1+s.IntN(max(len(nodes)/2, 1))]
}

func (s *story) moment() Moment {
	return pick(s.dice, BeforeCommit, AfterCommit, AfterStart, AfterSignal, AfterSignal, AfterDestroy)
}

func (s *story) partition(_ *Node, length time.Duration) {
	s.during(length+s.between(0, 5*time.Second), s.Partition(s.side()...))
}

// outage is a partition that outlasts every wait for a silent node. Work with shared data is its usual victim.
func (s *story) outage(_ *Node, length time.Duration) {
	side := s.side()
	if !s.first("outage") {
		return
	}
	s.faults.Go(func() {
		for _, writer := range s.sharedWriters() {
			side = []*Node{writer}
		}
		defer s.Partition(side...)()
		time.Sleep(longestWait + length)
	})
}

func (s *story) cutPartly(n *Node, length time.Duration) {
	s.during(length, s.Cut([]*Node{n}, slices.DeleteFunc(s.side(), func(other *Node) bool { return other == n })))
}

func (s *story) cutOneWay(_ *Node, length time.Duration) {
	senders, receivers := s.side(), s.Others()
	receivers = slices.DeleteFunc(receivers, func(n *Node) bool { return slices.Contains(senders, n) })
	if s.oneIn(2) {
		senders, receivers = receivers, senders
	}
	s.during(length, s.CutOneWay(senders, receivers))
}

func (s *story) disrupt(n *Node, length time.Duration) {
	s.during(length, n.Disrupt(pick(s.dice, 0.01, 0.03, 0.1)))
}

func (s *story) stall(n *Node, length time.Duration) {
	length = min(length, 8*time.Second)
	s.take(n, length, func() { n.Stall(length) })
}

func (s *story) crash(n *Node, length time.Duration) {
	const patience = 3 * time.Second
	moment, power := s.moment(), s.oneIn(4)
	s.take(n, patience+length, func() {
		n.CrashAt(moment, time.After(patience))
		if power {
			n.CutPower()
		}
		s.hold(length)
		n.Start()
	})
}

func (s *story) restart(n *Node, length time.Duration) {
	s.take(n, length+8*time.Second, func() { n.Stop(); s.hold(length); n.Start() })
}

func (s *story) reboot(n *Node, length time.Duration) {
	moves := s.oneIn(4)
	s.take(n, length, func() {
		n.CutPower()
		if moves {
			n.Readdress()
		}
		s.hold(length - length/4)
		n.PowerOn()
		s.hold(length / 4)
		n.Start()
	})
}

func (s *story) shutDown(n *Node, length time.Duration) {
	s.take(n, forever, func() { n.ShutDown(); s.hold(length); n.Start() })
}

func (s *story) killPlugin(n *Node, _ time.Duration) { n.KillPlugin() }

// breakListing comes with a crash, since a driver's list matters most to an agent that has just started.
func (s *story) breakListing(n *Node, length time.Duration) {
	s.during(length+s.between(0, 5*time.Second), n.BreakListing())
	s.crash(n, length/2)
}

func (s *story) breakDisk(n *Node, length time.Duration) {
	s.during(length, n.BreakDisk(pick(s.dice, syscall.ENOSPC, syscall.EIO)))
}

func (s *story) slowDisk(n *Node, length time.Duration) {
	n.SetDiskLatency(s.between(100*time.Millisecond, 2*time.Second))
	s.during(length, func() { n.SetDiskLatency(s.options.DiskLatency) })
}

func (s *story) loseState(n *Node, length time.Duration) {
	share, random := pick(s.dice, 0.1, 0.5, 1), rand.New(rand.NewPCG(s.Uint64(), 0))
	if s.first("state lost") {
		s.take(n, length, func() { n.Crash(); n.DamageState(share, random); s.hold(length); n.Start() })
	}
}

func (s *story) jumpClock(n *Node, length time.Duration) {
	// The bubble's clock starts in 2000, so thirty years back is 1970.
	jump := pick(s.dice, 20*time.Second, -20*time.Second, time.Hour, -time.Hour, year, -30*year)
	if s.first("clock") {
		s.clocksMisled = jump > 0 && s.founders < 3
		n.SetClock(jump)
		s.during(length, func() { n.SetClock(0) })
	}
}

func (s *story) drain(n *Node, length time.Duration) {
	asked, deadline := pick(s.dice, s.cast...), pick(s.dice, -1, 2*time.Second, 8*time.Second)
	s.send(func() error { return asked.Drain(n, &model.Drain{Deadline: deadline}) })
	s.during(length, func() { s.send(func() error { return asked.Drain(n, nil) }) })
}

func (s *story) join(*Node, time.Duration) {
	if s.first("join") {
		n := s.NewNode()
		n.Start()
		s.cast = append(s.cast, n)
	}
}

// forget has a node go off and be forgotten. It may come back all the same.
func (s *story) forget(n *Node, length time.Duration) {
	returns := s.oneIn(2)
	if len(s.cast) < 2 || !s.first("forget") {
		return
	}
	s.take(n, forever, func() {
		if !returns {
			n.Retire()
		} else {
			n.CutPower()
			defer n.Start()
		}
		s.hold(length)
		s.forgetAnywhere(n)
	})
}

// forgetAnywhere asks each node in turn to forget one that is off, until one of them has.
func (s *story) forgetAnywhere(gone *Node) {
	time.Sleep(noticeSilence)
	for _, n := range s.Others(gone) {
		if n.Forget(gone) == nil {
			return
		}
	}
}
