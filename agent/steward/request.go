package steward

import (
	"encoding/json"

	"caravan/model"
)

// Request is a change to one job or variable. Exactly one of its actions is set.
type Request struct {
	Job model.JobKey
	// Eval names the request, its receipt and its evaluation. The node that first takes the request picks it, so that
	// a request which is sent twice is carried out once.
	Eval model.EvalID

	Submit    *Submit
	Stop      *Stop
	Scale     *Scale
	Revert    *Revert
	Dispatch  *Dispatch
	Tag       *Tag
	Stabilize *Stabilize
	StopAlloc *StopAlloc
	Rollout   *Rollout
	Evaluate  *Evaluate
	Launch    bool // launch a periodic job now
	Rebalance bool
	Variable  *VariableChange // see [Steward.ChangeVariable]
}

// Submit registers a job, or a new version of it.
type Submit struct {
	Job *model.Job // as compiled
	// CheckIndex, if set, must equal the current version's CreateIndex, or be zero for a job that does not exist.
	CheckIndex *model.Index

	PreserveCounts bool
	PreserveGroups []string
	ResetCounts    bool
}

// Stop stops a job. A purge also removes it, with its history. Its children go on.
type Stop struct {
	Purge   bool
	NoDelay bool // skip shutdown_delay
}

// Scale sets a group's count or, without one, only records the message.
type Scale struct {
	Group      string
	Count      *int
	CheckIndex *model.Index
	Message    string
	Error      bool
	Meta       json.RawMessage
}

// Revert makes an earlier version the newest.
type Revert struct {
	Version uint64
	// IfVersion, if set, must be the current version.
	IfVersion *uint64
}

// Dispatch launches a child of a parameterized job.
type Dispatch struct {
	Meta             map[string]string
	Payload          []byte
	IdempotencyToken string
	IDPrefix         string
	Priority         int // zero for the parent's
}

// Tag names a version, or with Remove takes the name off.
type Tag struct {
	Name        string
	Description string
	Version     *uint64 // nil for the current one
	Remove      bool
}

// Stabilize says whether a version is one to revert to.
type Stabilize struct {
	Version uint64
	Stable  bool
}

// StopAlloc stops one alloc, which is then replaced.
type StopAlloc struct {
	Alloc   model.AllocID
	NoDelay bool
}

// Evaluate asks for an evaluation and changes nothing, unless it is to retry failed allocs at once.
type Evaluate struct {
	ForceReschedule bool
}

// RolloutAction is what an operator does to a deployment.
type RolloutAction string

// The rollout actions.
const (
	Promote   RolloutAction = "promote"
	Pause     RolloutAction = "pause"
	Resume    RolloutAction = "resume"
	Fail      RolloutAction = "fail"
	SetHealth RolloutAction = "set health"
)

// Rollout steers a deployment.
type Rollout struct {
	Deployment model.DeploymentID
	Action     RolloutAction
	Groups     []string                        // to promote; empty for all
	Verdicts   map[model.AllocID]model.Verdict // to set
}

// Receipt answers a request.
type Receipt = model.Receipt

// stops reports whether the request only ends work. That must be possible with every disk full, since it may be
// what frees one.
func (r Request) stops() bool { return r.Stop != nil || r.StopAlloc != nil }

func (r Request) subject() string {
	if r.Variable != nil {
		return "the variables"
	}
	return "job " + r.Job.String()
}
