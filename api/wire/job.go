package wire

import (
	nomad "github.com/hashicorp/nomad/api"

	"caravan/model"
)

// CountRules override how a submitted job's counts are chosen. Nomad's PreserveCounts, beside them, keeps the
// live count of every group.
type CountRules struct {
	// PreserveGroups keep their live count, whatever the file says.
	PreserveGroups []string `json:",omitempty"`
	// ResetCounts applies the file's count to every group, even one that was scaled since.
	ResetCounts bool `json:",omitempty"`
}

// CountChoice says which count a group was given.
type CountChoice struct {
	Group  string
	Count  int
	Reason string // a sentence that names the group, the count and why
	// Routine is set if the count is the file's, and no other was live.
	Routine bool `json:",omitempty"`
}

// RegisterRequest is the body of PUT /v1/jobs.
type RegisterRequest struct {
	nomad.JobRegisterRequest
	CountRules
}

// RegisterResponse answers a [RegisterRequest].
type RegisterResponse struct {
	nomad.JobRegisterResponse
	Counts []CountChoice `json:",omitempty"`
}

// PlanRequest is the body of PUT /v1/job/ID/plan.
type PlanRequest struct {
	nomad.JobPlanRequest
	CountRules
	PreserveCounts    bool `json:",omitempty"`
	PreserveResources bool `json:",omitempty"`
}

// PlanResponse answers a [PlanRequest].
type PlanResponse struct {
	nomad.JobPlanResponse
	Counts []CountChoice `json:",omitempty"`
	// Steps is what the first pass after the submit would do, up to MaxSteps of StepsTotal.
	Steps      []Step       `json:",omitempty"`
	StepsTotal int          `json:",omitempty"`
	PassedOver []PassedOver `json:",omitempty"`
	// Held says why work would wait although there may be room, and which command frees it.
	Held []string `json:",omitempty"`
}

// MaxSteps is the most steps that a plan lists.
const MaxSteps = 1000

// Action is what a plan does to an alloc.
type Action string

// The actions.
const (
	Start   Action = "start"
	Stop    Action = "stop"
	Update  Action = "update"  // in place
	Replace Action = "replace" // later, when the rollout reaches it
)

// Step is one thing that a plan would do.
type Step struct {
	Action Action
	Name   string        // the alloc's
	Alloc  model.AllocID `json:",omitempty"` // empty for a start
	Node   string        // the node's name
	Canary bool          `json:",omitempty"`
	Cause  model.Cause   `json:",omitempty"` // of a stop
	Later  bool          `json:",omitempty"` // it waits for other steps, or for a promotion
}

// PassedOver is a node that matches, but is ranked last or left out for its pressure.
type PassedOver struct {
	Node     string
	Pressure Pressure
	Reason   string
}

// Why explains the state of a job.
type Why struct {
	Namespace string
	JobID     string
	// Summary is a sentence on the job as a whole.
	Summary string
	// Problems are the job's, acknowledged ones too.
	Problems []Notice
	// Allocs has those that are waiting, have moved or have ended: the latest first, up to MaxSteps of AllocsTotal.
	Allocs      []AllocWhy
	AllocsTotal int
	Unplaced    []Unplaced
	PassedOver  []PassedOver
}

// AllocWhy explains one alloc.
type AllocWhy struct {
	ID       model.AllocID
	Name     string
	Node     string // the node's name
	Status   model.AllocStatus
	Cause    model.Cause `json:",omitempty"`
	Sentence string
}

// Unplaced explains why some allocs of a group are not placed.
type Unplaced struct {
	Group string
	Count int
	// Held is set if there is room, but the work waits for a majority or for its data. It says why, and which command frees it.
	Held     string `json:",omitempty"`
	Refusals []Refusal
}

// WaitsForRoom describes a blocked evaluation, unless its work is held back: the description then says why.
const WaitsForRoom = "the rest of the job starts when there is room"

// Refusal is one node's reason for not taking an alloc.
type Refusal struct {
	Node string // the node's name
	model.Refusal
}

// RebalanceResponse says that a job is being evened out.
type RebalanceResponse struct {
	EvalID model.EvalID
}
