package model

import (
	"encoding/json"
	"strings"
	"time"
)

// Term orders the stewardships of a job. Its upper half counts takeovers and its lower half is the steward's
// rendezvous score, so two nodes that take over unaware of each other never hold the same term.
type Term uint64

// Next returns the term that a node with the given score takes after this one.
func (t Term) Next(score uint32) Term { return (t>>32+1)<<32 | Term(score) }

// Round returns how many times the job has had a new steward.
func (t Term) Round() uint32 { return uint32(t >> 32) }

// Family returns the key of the job whose steward also looks after this one: the job itself, or the periodic
// or parameterized job that it descends from.
func (k JobKey) Family() JobKey {
	for _, marker := range []string{DispatchMarker, PeriodicMarker} {
		k.ID, _, _ = strings.Cut(k.ID, marker)
	}
	return k
}

// The ID of a child is its parent's, one of these, and a suffix. No other job's ID may contain them.
const (
	DispatchMarker = "/dispatch-"
	PeriodicMarker = "/periodic-"
)

// The schemas that a steward needs of other nodes.
const (
	ReceiptsSchema Schema = 1 // has receipts, and a steward of the variables
	SecretsSchema  Schema = 1 // knows shares, and a task's vault, secret and further identity blocks
	CountsSchema   Schema = 1 // reads versions that are stored as their counts
)

// Stewardship says which node reconciles a family of jobs.
type Stewardship struct {
	Stamp

	Family  JobKey
	Steward NodeID
	Term    Term
	// Predecessor is the steward of the term before; empty in the first term.
	Predecessor NodeID
}

// Scheduled reports whether the job's periodic ticks are to fire.
func (j *Job) Scheduled() bool {
	return j.Periodic != nil && j.Periodic.Enabled && !j.Stopped && !j.TakesDispatch()
}

// Tick marks a time in a periodic job's schedule as taken: no tick up to it is ever fired again. Each is a record of its
// own, which goes only when a later one is written, so the stewards of two sides cannot undo each other's marks.
type Tick struct {
	Stamp

	Job  JobKey
	At   time.Time
	Term Term
	// Claimed is set until the steward of that term has fired the tick, or given it up.
	Claimed bool
	// Skipped, if set, is the first of the ticks since the last mark that never fired, as when the whole cluster was off.
	Skipped time.Time
}

// Ledger is what a job's steward remembers about it, beyond its allocs.
type Ledger struct {
	Stamp

	Job JobKey
	// Waiting has an entry for each group with work that could not be placed.
	Waiting []Shortfall
	// Pending is set while the job is due to get more allocs, such as after a reschedule delay.
	Pending bool
	// Preparing lists the nodes that are to get ready for allocs whose predecessors still run.
	Preparing []PreparationRequest
	// Reconciled is the version that Waiting and Pending speak of.
	Reconciled RevisionID
	// LastTick repeats the time of the latest Tick for nodes of schema 0, which read and write only this.
	LastTick time.Time
	// TickHeld says why a tick that is due has not been fired.
	TickHeld string
	// RestartsHeld names an alloc that has not come back from a rolling restart, or that the others wait for in vain.
	RestartsHeld string `codec:",omitempty"`
	// Rebalance is set from a request to even the job out until it is even.
	Rebalance bool
	Scalings  []ScalingEvent // the latest few, newest first
}

// ScalingEvent records a change of count, or an autoscaler's remark.
type ScalingEvent struct {
	Group    string
	Time     time.Time
	Count    *int
	Previous int
	Message  string
	Error    bool
	Meta     json.RawMessage
	Eval     EvalID
}
