package cluster

import (
	"context"
	"net/netip"
	"time"

	"caravan/internal/bell"
	"caravan/model"
	"caravan/store"
)

// peer is what this node knows about another, whether or not they are connected.
type peer struct {
	cluster *Cluster
	id      model.NodeID

	offers  chan *link
	answers chan machineAnswer
	probes  bell.Bell // this node wonders whether the peer is there
	reports bell.Bell // other news casts doubt on what this node believes of it
	moved   bell.Bell // its address or phase has changed

	// The cluster's mutex guards the rest.
	link     *link
	liveness model.Liveness
	// undecided is set while the peer is away for no known reason, or on its way back: within seconds it is
	// reachable, or given up.
	undecided    bool
	incompatible bool
	announced    model.Phase
	agentDown    bool      // as in [model.NodeState]
	machineSeen  time.Time // when its machine last answered this node in the present silence, if it has
	name         string
	addr         netip.AddrPort
	record       model.Index
	clock        Reading
	everRead     model.Index   // the highest read of any link
	updated      chan struct{} // closed and replaced when link or undecided change
}

// peer returns the peer with that ID, which becomes known if it was not.
func (c *Cluster) peer(id model.NodeID) *peer {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.peers[id]
	if p == nil {
		p = &peer{
			cluster: c, id: id, liveness: model.Away, undecided: true, updated: make(chan struct{}),
			offers: make(chan *link), answers: make(chan machineAnswer),
			probes: bell.New(), reports: bell.New(), moved: bell.New(),
		}
		c.peers[id] = p
		c.standing = nil
		c.newPeers.Ring()
	}
	return p
}

func (p *peer) probe() { p.probes.Ring() }

func (p *peer) current() *link {
	p.cluster.mu.Lock()
	defer p.cluster.mu.Unlock()
	return p.link
}

func (p *peer) locate(addr netip.AddrPort) {
	p.cluster.mu.Lock()
	defer p.cluster.mu.Unlock()
	p.addr = addr
	p.moved.Ring()
}

func (p *peer) learn(node *model.Node) {
	p.cluster.mu.Lock()
	defer p.cluster.mu.Unlock()
	if node.ModifyIndex != p.record {
		p.record, p.name, p.addr, p.announced = node.ModifyIndex, node.Name, node.PeerAddr, node.Phase
		p.moved.Ring()
	}
}

func (p *peer) greeted(theirs *greeting, compatible bool) {
	p.cluster.mu.Lock()
	defer p.cluster.mu.Unlock()
	p.name, p.clock = theirs.Name, NewReading(theirs.Clock)
	if p.incompatible == compatible {
		p.incompatible = !compatible
		p.moved.Ring()
	}
	p.cluster.changed()
}

// awaitLink returns a link other than stale. It waits for one as long as the peer's fate is undecided.
func (p *peer) awaitLink(ctx context.Context, stale *link) (*link, error) {
	for {
		p.cluster.mu.Lock()
		l, undecided, updated := p.link, p.undecided, p.updated
		p.cluster.mu.Unlock()
		switch {
		case l != nil && l != stale:
			return l, nil
		case l == nil && !undecided:
			return nil, ErrUnreachable
		}
		select {
		case <-updated:
		case <-p.cluster.stopped:
			return nil, ErrUnreachable
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// assess sets the peer's link and, from that and from how long the peer has been silent, its liveness.
func (p *peer) assess(l *link, synced bool, silent silence, phase model.Phase) {
	c := p.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	liveness, undecided := model.Away, false
	switch {
	case l != nil && synced && silent.agent < awayAfter:
		liveness = model.Reachable
	case l == nil && (p.incompatible || phase == model.Restarting && silent.agent < model.RestartGrace):
		// Its tasks go on, and there is no use in waiting for its agent.
	case silent.agent >= giveUpAfter:
		// A machine that reboots refuses connections too, but its tasks are gone. It has either said that it is
		// shutting down, or has been off for long enough to be given up. Neither gets the grace of a crashed agent.
		if !silent.machineUp() || phase == model.ShuttingDown || p.liveness == model.Unreachable {
			liveness = model.Unreachable
		}
	case p.liveness == model.Unreachable:
		// If it is back, it counts only once its state has been read.
		liveness, undecided = model.Unreachable, p.undecided
	default:
		undecided = true
	}
	// Stewards must never see a peer given up without also seeing that its tasks may be running unattended. So that
	// is noted before the liveness falls, and taken back after it has risen.
	if l == nil && !undecided && !p.incompatible && (silent.machineAnswered || phase == model.Restarting) {
		p.setAgentDown(true)
	}
	if l == p.link && liveness == p.liveness && undecided == p.undecided {
		return
	}
	if l != nil && p.link == nil && p.liveness == model.Unreachable {
		c.redialUnreachable()
	}
	if liveness != p.liveness {
		p.publish(liveness, silent.agent)
	}
	if liveness == model.Reachable {
		p.setAgentDown(false)
	}
	p.link, p.liveness = l, liveness
	c.linksMoved.Ring()
	p.update(undecided)
}

// applyPull applies the peer's answer to a pull. A peer that was given up is first declared to be on its way back.
// Otherwise, when a partition heals:
//
//  1. The pull brings an alloc that the other side started on that peer.
//  2. The peer counts as reachable only once the pull is over, a moment later.
//  3. In between, a steward sees an alloc on an unreachable node, and replaces it.
func (p *peer) applyPull(delta *store.Delta) error {
	p.expect(true)
	err := p.cluster.store.ApplyDelta(delta)
	if err != nil {
		p.expect(false)
	}
	return err
}

func (p *peer) expect(back bool) {
	p.cluster.mu.Lock()
	defer p.cluster.mu.Unlock()
	if p.liveness == model.Unreachable {
		p.update(back)
	}
}

// update sets whether the peer's fate is undecided, and wakes all that wait for news of it. The caller holds the mutex.
func (p *peer) update(undecided bool) {
	p.undecided = undecided
	close(p.updated)
	p.updated = make(chan struct{})
	p.cluster.changed()
}

// redialUnreachable has every peer that was given up dialled now, because one of them is back. While some links of a healed
// partition are still missing, stewards on each side undo each other's work. The caller holds the mutex.
func (c *Cluster) redialUnreachable() {
	for _, p := range c.peers {
		if p.link == nil && p.liveness == model.Unreachable {
			p.reports.Ring()
		}
	}
}

func (p *peer) setAgentDown(down bool) {
	if p.agentDown != down {
		p.agentDown = down
		p.cluster.store.SetAgentDown(p.id, down)
	}
}

func (p *peer) publish(liveness model.Liveness, silent time.Duration) {
	c := p.cluster
	var since time.Time
	if liveness != model.Reachable {
		since = c.options.Now().Add(-silent)
	}
	c.store.SetLiveness(p.id, liveness, since)
	switch {
	case liveness == model.Unreachable:
		c.log.Warn("a peer is unreachable", "name", p.name, "address", p.addr)
	case p.liveness == model.Unreachable:
		c.log.Info("a peer is back", "name", p.name, "address", p.addr)
	}
}
