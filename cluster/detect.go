package cluster

import (
	"context"
	"sync/atomic"
	"time"

	"caravan/model"
)

// The timing of failure detection. Each node pings only the next one in a ring, so an idle cluster of any size
// costs each node the same. When a ping goes unanswered its sender tells the others, and each finds out for itself.
const (
	// pingEvery bounds how late a silence is noticed. Lowering it costs idle CPU and traffic.
	pingEvery = 500 * time.Millisecond
	// Silence is counted in ticks rather than read off a clock, so that a node which was itself stalled does not
	// wake up to find all its peers overdue.
	tick       = 100 * time.Millisecond
	alarmAfter = 2 * tick
	awayAfter  = 10 * tick
	relayAfter = 12 * tick
	// giveUpAfter leaves a blip of two seconds the time for one fresh connection. Raising it slows failover.
	giveUpAfter = 26 * tick

	// A silent peer is dialled afresh, because TCP backs off too far to show promptly that a blip has ended.
	redialEvery   = 2 * tick
	slowestRedial = 5 * time.Second
	// greetPatience is how long an attempt that has got through holds back the next. Its peer is there, and more
	// handshakes would only make it slower.
	greetPatience = time.Second
	directAgain   = 15 * time.Second // how often a relayed link tries to become direct
	compareEvery  = 10 * time.Second // how often digests are compared with one of the peers
)

// silence is what a detector has seen of a peer since its agent last answered.
type silence struct {
	// agent is how long the agent has been silent, and machine how long its machine has.
	agent, machine time.Duration
	// machineAnswered is set once the machine has answered without its agent.
	machineAnswered bool
}

// machineUp reports whether the machine still answers, and its agent may yet be back in time.
func (s silence) machineUp() bool {
	return s.machineAnswered && s.machine < giveUpAfter && s.agent < model.RestartGrace
}

// detector is the state of the loop that owns one peer's link, and judges whether the peer is there.
type detector struct {
	*peer
	timer *time.Timer

	active     *link
	unsynced   <-chan struct{}  // closed when the active link has synced; nil once that is noted
	direct     <-chan time.Time // ticks while the active link is relayed
	generation uint64
	lastRelay  model.NodeID // the node that last relayed to the peer, or told of its machine

	phase     model.Phase // as the peer last announced it
	suspected bool
	silence   silence
	wait      time.Duration // what the timer was last set to
	reads     uint64
	pong      <-chan struct{}
	alarm     bool // the others have yet to be told of this silence

	dialled     time.Time
	dials       context.Context // ends the attempts of one period of suspicion.
	cancelDials context.CancelFunc
	greeting    atomic.Pointer[time.Time] // since when an attempt has been connected, until it ends
}

func (p *peer) run(ctx context.Context) {
	d := &detector{peer: p, timer: time.NewTimer(tick), cancelDials: func() {}}
	defer d.timer.Stop()
	d.lose(ctx)
	for {
		var closed <-chan struct{}
		if d.active != nil {
			closed = d.active.closed()
		}
		select {
		case l := <-p.offers:
			d.take(ctx, l)
		case <-d.unsynced:
			d.unsynced = nil
		case <-closed:
			d.lose(ctx)
		case <-p.probes:
			d.suspect(ctx, true)
		case <-p.reports:
			d.suspect(ctx, false)
		case <-d.pong:
			d.endSuspicion()
		case answer := <-p.answers:
			d.noteMachine(answer)
		case <-p.moved:
			d.follow()
		case <-d.direct:
			d.dialDirect(ctx)
		case <-d.timer.C:
			d.step(ctx)
		case <-ctx.Done():
			d.cancelDials()
			return
		}
		p.assess(d.active, d.unsynced == nil, d.silence, d.phase)
	}
}

func (d *detector) take(ctx context.Context, l *link) {
	c := d.cluster
	d.generation = max(d.generation, l.generation)
	if d.active != nil {
		if !l.supersedes(d.active) {
			c.tasks.Go(l.close)
			return
		}
		c.tasks.Go(d.active.close)
	}
	d.active, d.unsynced, d.direct = l, l.synced, nil
	if l.relay != "" {
		d.direct, d.lastRelay = time.Tick(directAgain), l.relay
	}
	d.endSuspicion()
	// The link must be getting pushes before it answers a pull, or the writes in between would reach it by neither.
	d.assess(l, false, silence{}, d.phase)
	c.tasks.Go(func() { l.run(ctx) })
}

// follow acts on news of the peer's address or phase.
func (d *detector) follow() {
	d.cluster.mu.Lock()
	back := d.phase == model.Restarting && d.announced != model.Restarting
	d.phase = d.announced
	d.cluster.mu.Unlock()
	if d.active != nil {
		return
	}
	if back || d.silence.agent >= giveUpAfter {
		d.dial()
	}
	if back {
		// Word of its return has come through another node. The time that it was excused for is not held against it.
		d.endSilence()
		d.after(tick)
	}
}

// lose begins, or goes on with, a period of suspicion without a link.
func (d *detector) lose(ctx context.Context) {
	d.active, d.unsynced, d.direct, d.pong = nil, nil, nil, nil
	if d.suspected {
		return
	}
	d.beginSuspicion(ctx)
	// Both ends usually notice at once. Let one go first, so that they seldom make two links.
	if d.cluster.self < d.id {
		d.dial()
	}
}

func (d *detector) suspect(ctx context.Context, alarm bool) {
	if d.suspected {
		d.alarm = d.alarm && alarm
		if d.silence.agent >= giveUpAfter && time.Since(d.dialled) >= redialEvery {
			d.dial()
		}
		return
	}
	d.beginSuspicion(ctx)
	d.alarm, d.reads, d.pong = alarm, d.active.carrier.reads.Load(), d.active.ping()
}

func (d *detector) beginSuspicion(ctx context.Context) {
	d.suspected = true
	d.cancelDials()
	d.dials, d.cancelDials = context.WithCancel(ctx)
	d.after(tick)
}

// endSuspicion notes that the peer has answered.
func (d *detector) endSuspicion() {
	d.suspected, d.pong, d.alarm = false, nil, false
	d.endSilence()
	d.cancelDials()
	d.timer.Stop()
}

func (d *detector) endSilence() {
	if d.silence.machineAnswered {
		d.setMachineSeen(time.Time{})
	}
	d.silence = silence{}
}

func (d *detector) noteMachine(answer machineAnswer) {
	if !d.suspected {
		return
	}
	d.silence.machineAnswered = true
	d.silence.machine = min(d.silence.machine, answer.Ago)
	if answer.relay == "" {
		d.setMachineSeen(time.Now())
	} else {
		d.lastRelay = answer.relay
	}
}

func (d *detector) after(wait time.Duration) {
	d.wait = wait
	d.timer.Reset(wait)
}

func (d *detector) step(ctx context.Context) {
	if d.active != nil && d.active.carrier.reads.Load() != d.reads {
		d.endSuspicion()
		return
	}
	d.silence.agent += d.wait
	d.silence.machine += d.wait
	silent := d.silence.agent
	if d.alarm && silent >= alarmAfter {
		d.alarm = false
		d.cluster.raiseAlarm(d.id)
	}
	if silent < giveUpAfter {
		if d.active == nil && silent == tick || (d.active == nil || silent >= awayAfter) && silent%redialEvery == 0 {
			d.dial()
		}
		d.after(tick)
		return
	}
	if d.active != nil {
		d.cluster.tasks.Go(d.active.close)
		d.lose(ctx)
	}
	d.dial()
	if d.silence.machineUp() {
		// If the machine goes off after all, that must be noticed as soon as with a live agent.
		d.after(pingEvery)
	} else {
		d.after(min(d.wait*2, slowestRedial))
	}
}

// dial tries the peer's address and, after a longer silence, some relays.
func (d *detector) dial() {
	if since := d.greeting.Load(); since != nil && time.Since(*since) < greetPatience {
		return
	}
	c, ctx := d.cluster, d.dials
	d.dialled = time.Now()
	if s := d.silence; s.agent >= relayAfter {
		// Once the machine has answered, only its staying up is of interest, and only until the grace is over.
		ask := s.machine >= awayAfter && (!s.machineAnswered || s.machineUp())
		for _, via := range c.relaysTo(d.id, d.lastRelay) {
			if ask {
				c.tasks.Go(func() { d.askRelay(ctx, via) })
			}
			d.generation++
			generation := d.generation
			c.tasks.Go(func() { c.dialThrough(ctx, via, d.id, generation) })
		}
	}
	// The direct attempt comes last, so that it is the one kept if several succeed.
	d.dialDirect(ctx)
}

func (d *detector) dialDirect(ctx context.Context) {
	c := d.cluster
	c.mu.Lock()
	addr := d.addr
	c.mu.Unlock()
	d.generation++
	if generation := d.generation; addr.IsValid() {
		c.tasks.Go(func() {
			var since time.Time
			defer d.greeting.CompareAndSwap(&since, nil)
			d.dialMachine(ctx, addr, generation, func() {
				since = time.Now()
				d.greeting.Store(&since)
			})
		})
	}
}
