package cluster

import (
	"context"
	"errors"
	"net/netip"
	"syscall"
	"time"

	"caravan/model"
)

// Tasks outlive their agent, so a silent agent is not a dead machine. The kernel tells them apart: it refuses a
// connection to an agent that has crashed, and accepts one for an agent that hangs. A machine that is off or cut off
// does neither. A node that cannot dial the machine itself asks the nodes that might relay to it.

// acceptPatience is how long an accepted connection may go without a greeting before it counts as an answer of the
// machine alone. Until then it may turn out to be the peer's agent, or another node that has taken over its address.
const acceptPatience = 5 * tick

// machineAnswer says whether a peer's machine has answered since its agent fell silent.
type machineAnswer struct {
	Answered bool
	Ago      time.Duration // since it last did

	relay model.NodeID // the node that says so, unless it is this one
}

// dialMachine tries to make a direct link, and notes if the machine answers though its agent does not.
func (p *peer) dialMachine(ctx context.Context, addr netip.AddrPort, generation uint64, connected func()) {
	c := p.cluster
	answered := func() { p.report(ctx, machineAnswer{Answered: true}) }
	conn, err := c.dial(ctx, addr)
	if err != nil {
		if errors.Is(err, syscall.ECONNREFUSED) {
			answered()
		}
		return
	}
	connected()
	overdue := time.AfterFunc(acceptPatience, answered)
	greeted := c.admit(ctx, conn, origin{dialled: true, generation: generation})
	if overdue.Stop() && !greeted {
		answered()
	}
}

// askRelay asks another node whether the peer's machine answers there.
func (p *peer) askRelay(ctx context.Context, relay *link) {
	if answer, err := machineMethod.call(ctx, relay, p.id); err == nil && answer.Answered {
		answer.relay = relay.node
		p.report(ctx, answer)
	}
}

// report hands an answer to the detector, unless the silence during which it was sought is over.
func (p *peer) report(ctx context.Context, answer machineAnswer) {
	if ctx.Err() != nil {
		return
	}
	select {
	case p.answers <- answer:
	case <-ctx.Done():
	}
}

// answerAboutMachine answers askRelay. It tells only what this node has seen for itself: if hearsay were passed on, two
// nodes could go on assuring each other of a machine that is off.
func (c *Cluster) answerAboutMachine(_ context.Context, node model.NodeID) (machineAnswer, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.peers[node]
	if p == nil || p.machineSeen.IsZero() {
		return machineAnswer{}, nil
	}
	return machineAnswer{Answered: true, Ago: time.Since(p.machineSeen)}, nil
}

func (p *peer) setMachineSeen(at time.Time) {
	p.cluster.mu.Lock()
	defer p.cluster.mu.Unlock()
	p.machineSeen = at
}
