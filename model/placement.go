package model

import (
	"strconv"
	"time"
)

// Placement is a steward's word on one alloc: first an offer to a node, then what the alloc should do.
// The node answers with a Report.
type Placement struct {
	Stamp

	ID       AllocID
	Job      JobKey
	Revision RevisionID // changes when the alloc is updated in place
	Group    string
	Index    int
	Node     NodeID
	Created  time.Time
	Eval     EvalID

	// Term is the term under which the placement was last written. A node acts on no other than the latest.
	Term Term
	// Claim, while set, makes this a claim rather than an offer: its node ignores it.
	Claim *Claim
	// Asks is what the offer is reckoned to take until the node says what it granted.
	Asks Grant

	Previous    AllocID   // the alloc that this one replaces
	Reschedules []Attempt // the failures in its line of descent that still count, oldest first
	Motive      Motive
	// Generation orders the allocs that have held one slot, without a clock. The highest speaks for the slot.
	Generation int
	// Interruptions counts the short-lived allocs just before this one that ended through nobody's fault.
	Interruptions int
	// Refusals counts the offers of this group that the node turned down just before this one.
	Refusals int

	// From, if set, is the node from which the alloc is to fetch its movable data.
	From NodeID
	// Volumes names the volumes that the slot has written to, which its node need not have yet.
	Volumes []string
	// Stays is set if the alloc goes on at its data's home although that node is draining.
	Stays bool

	// Preempts lets the node stop less important allocs if it lacks the room.
	Preempts bool `codec:",omitempty"`

	Deployment DeploymentID
	Canary     bool
	// Amended is set once the alloc has been updated in place, promoted or given a turn to restart. Its node may have
	// missed that, so each new term repeats it.
	Amended bool
	// Verdict is an operator's ruling on the alloc's health, which overrides the node's.
	Verdict Verdict
	// RestartTurn is the latest turn to restart that the alloc has been given. See [RollingRestart].
	RestartTurn int `codec:",omitempty"`

	// Stop, once set, orders the alloc to end.
	Stop *Stop
}

// Name returns the alloc's name, such as "web.frontend[2]".
func (p *Placement) Name() string {
	return p.Job.ID + "." + p.Group + "[" + strconv.Itoa(p.Index) + "]"
}

// Motive says why an alloc was placed.
type Motive string

// The motives.
const (
	MotiveFirst      Motive = ""           // to fill an empty slot
	MotiveUpdate     Motive = "update"     // to run a new version
	MotiveDrain      Motive = "drain"      // to empty a draining node
	MotiveShutdown   Motive = "shutdown"   // to take over from a machine that is going off
	MotiveRebalance  Motive = "rebalance"  // to even a service out
	MotiveMove       Motive = "move"       // because a person asked for its data to move
	MotiveStandIn    Motive = "stand-in"   // for an alloc whose node cannot be reached
	MotiveReschedule Motive = "reschedule" // for an alloc that failed
	MotiveResume     Motive = "resume"     // for an alloc that was interrupted, or stopped by a person
)

// Claim marks a placement that needs a majority of the roster, leaving out one node, to have stored it.
type Claim struct {
	Without NodeID
}

// Stop is an order to end an alloc.
type Stop struct {
	Cause   Cause
	NoDelay bool // skip shutdown_delay
	// Version, if set, is that of the job when it gave up an index that has data.
	Version uint64
}

// Attempt is one reschedule after a failure.
type Attempt struct {
	Time  time.Time
	Alloc AllocID // the one that failed
	Node  NodeID
	Delay time.Duration
}

// Refusal says why a node cannot take an alloc.
type Refusal struct {
	// Exhausted is set if the node matches but lacks room for now, rather than being ruled out.
	Exhausted bool
	// Reason is short and the same for all nodes that refuse alike: a constraint, or "memory".
	Reason string
	// Detail is a sentence with this node's figures, and what would make the alloc fit.
	Detail string
}
