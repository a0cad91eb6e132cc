package wire

import (
	"time"

	"caravan/model"
)

// MaxListed is the most allocs, jobs or waiting groups that a [Status] lists, so that its size does not grow
// with the cluster's work. The totals beside each list count them all.
const MaxListed = 100

// Status is the cluster as one node sees it. It is made from memory alone, so it is served while the disk is
// full or the peers are gone.
type Status struct {
	Node   Node   // the node that answers
	Peers  []Node // all the others that are not forgotten, by name
	Roster Roster
	// LimitsEnforced is false if the node cannot hold its tasks to their memory and CPU, as without root.
	LimitsEnforced bool
	GC             GCActivity

	Allocs      []AllocBrief // this node's: live ones first, then the latest to end
	AllocsTotal int
	Jobs        []JobBrief // without children, but for live ones of a purged parent: troubled ones first, then live ones, then by key
	JobsTotal   int
	// Waiting is the work that is not placed, held work first.
	Waiting      []Waiting
	WaitingTotal int
	// Moves is the data that is being copied to another node.
	Moves []Move `json:",omitempty"`

	// Attention is the cluster's problems that nobody has acknowledged, the worst first. It is empty when all is well.
	Attention      []Notice
	AttentionTotal int
	Acknowledged   int
}

// Pressure is a [model.Pressure] by its name.
type Pressure string

// The pressures.
const (
	Calm     Pressure = "calm"
	Busy     Pressure = "busy"
	Critical Pressure = "critical"
)

// Liveness is a [model.Liveness] by its name.
type Liveness string

// The degrees of liveness.
const (
	Reachable   Liveness = "reachable"
	Away        Liveness = "away"
	Unreachable Liveness = "unreachable"
)

// Node is one node in brief.
type Node struct {
	ID         model.NodeID
	Name       string
	Datacenter string
	Address    string // where peers reach it
	Version    string
	Started    time.Time
	Phase      model.Phase
	Eligible   bool
	Draining   bool
	OnRoster   bool

	Liveness Liveness
	// Relay names the node through which this one is reached. It is empty if the link is direct.
	Relay string `json:",omitempty"`
	// ReportAge is how long ago the node was last heard from.
	ReportAge time.Duration

	Pressure   Pressure
	Reason     string      `json:",omitempty"` // the cause of the pressure
	Conditions []Condition // the worst first

	Used      model.Resources // reserved by live allocs
	Total     model.Resources // what the node can give to allocs
	Allocs    int             // live ones
	GCBacklog int             // things that are collected but not yet deleted
}

// Condition is a trouble that a node has now.
type Condition struct {
	Code     model.ConditionCode
	Severity Pressure
	Cause    string
	Remedy   string
	Since    time.Time
}

// Roster describes the nodes that count towards a majority.
type Roster struct {
	Members   int
	Reachable int // members that this node reaches, itself included
	Majority  bool
}

// AllocBrief is one alloc in a line.
type AllocBrief struct {
	ID        model.AllocID
	Namespace string
	Name      string
	Status    model.AllocStatus
	Health    model.Verdict `json:",omitempty"`
	Cause     model.Cause   `json:",omitempty"`
	Restarts  int
	Created   time.Time
}

// JobBrief is one job in a line.
type JobBrief struct {
	Namespace string
	ID        string
	Type      model.JobType
	Status    string // Nomad's word: pending, running or dead
	Stopped   bool
	// Launches is set for a periodic or parameterized job, whose Running counts its live children.
	Launches bool
	Version  uint64
	Wanted   int // the sum of the groups' counts; for a system job, the allocs that are live or queued
	Running  int
	Queued   int
	Failed   int
	// Deployment is the status of the current version's deployment, if it has one.
	Deployment model.DeploymentStatus `json:",omitempty"`
}

// Waiting is the part of a group that is not placed.
type Waiting struct {
	Namespace string
	JobID     string
	Group     string // empty for a periodic tick
	Count     int
	// Held is set if there is room, but the work waits for a majority or for its data.
	Held bool
	// Reason says why in a sentence. For held work it names the command that frees it.
	Reason string
}

// Move is data on its way to an alloc.
type Move struct {
	Alloc     model.AllocID
	Namespace string
	Name      string // the alloc's
	From, To  string // the nodes' names
	model.Transfer
}
