package wire

import (
	"time"

	"caravan/model"
)

// The paths of the compact lists. Both take search, which is part of a name, and offset and limit. A limit is at
// most MaxRows, which is also its default.
const (
	// AllocsPath answers GET with an [AllocPage]. It also takes namespace, job, node, prefix (of the ID), state
	// (an [AllocState], or "live") and by ("node" or "group").
	AllocsPath = "/v1/caravan/allocs"
	// JobsPath answers GET with a [JobPage]. It also takes namespace, and either job, for that one alone, or
	// parent, for those that one launched. Without either it leaves launched jobs out. An outcome keeps only the jobs
	// that have that [Outcome]. With job, forecast=stop or forecast=VERSION adds the [Forecast] of a stop or a revert.
	JobsPath = "/v1/caravan/jobs"
)

// MaxRows is the most rows in a page.
const MaxRows = 500

// AllocState is an alloc's status and present health in one word.
type AllocState string

// The states of allocs that run, or are about to.
const (
	Starting AllocState = "starting" // a task or a check has yet to come up
	Healthy  AllocState = "healthy"
	Failing  AllocState = "failing" // a check fails, a task waits to restart, or its rollout found it unhealthy
	Stopping AllocState = "stopping"
)

// The other states, which are statuses.
const (
	Unknown  = AllocState(model.AllocUnknown)
	Lost     = AllocState(model.AllocLost)
	Failed   = AllocState(model.AllocFailed)
	Complete = AllocState(model.AllocComplete)
)

// Live reports whether an alloc in this state runs, is about to, or may for all that anyone knows.
func (s AllocState) Live() bool { return s != Lost && s != Failed && s != Complete }

// Tally counts allocs by state.
type Tally map[AllocState]int

// AllocPage is part of a list of allocs: live ones by name, then the others, the latest first.
type AllocPage struct {
	Allocs []AllocRow
	Total  int
	// States and By count all that match, whatever state was asked for. By's keys are node IDs or group names.
	States Tally
	By     map[string]Tally `json:",omitempty"`
}

// AllocRow is one alloc of an [AllocPage].
type AllocRow struct {
	ID        model.AllocID
	Namespace string
	JobID     string
	Group     string
	Index     int
	Name      string
	NodeID    model.NodeID
	NodeName  string
	Version   uint64
	Canary    bool `json:",omitempty"`
	State     AllocState
	Problem   string      `json:",omitempty"` // why it is failing
	Cause     model.Cause `json:",omitempty"`
	Restarts  int
	Created   time.Time
	Ended     time.Time `json:",omitzero"`
}

// JobPage is part of a list of jobs: failing ones first, then troubled ones, then live ones, then by key.
// The launches of one job come newest first.
type JobPage struct {
	Jobs  []JobRow
	Total int
	// Outcomes counts all that match, whatever outcome was asked for.
	Outcomes map[Outcome]int `json:",omitempty"`
	Forecast *Forecast       `json:",omitempty"`
}

// JobRow is one job of a [JobPage].
type JobRow struct {
	JobBrief

	States Tally
	// Down counts, by group, the replicas of a service or system job that have failed and are not replaced yet.
	Down      map[string]int `json:",omitempty"`
	Submitted time.Time
	// Outcome is set for a batch job that runs work itself.
	Outcome Outcome `json:",omitempty"`
	// LastLaunch is the latest of the job's launches that has ended, and NextLaunch its next tick.
	LastLaunch *Launch   `json:",omitempty"`
	NextLaunch time.Time `json:",omitzero"`
}

// Outcome is how a batch job has turned out, going by the latest attempt at each part of its work.
type Outcome string

// The outcomes. Of those that its parts have, a job has the one that is listed first.
const (
	OutcomeLive      Outcome = "live" // it has not ended
	OutcomeFailed    Outcome = "failed"
	OutcomeTimedOut  Outcome = "timed out"
	OutcomeCutShort  Outcome = "cut short" // by a drain, a reboot or the loss of its node
	OutcomeStopped   Outcome = "stopped"
	OutcomeSucceeded Outcome = "succeeded"
)

// Launch is a job that another has launched.
type Launch struct {
	ID        string
	Submitted time.Time
	Outcome   Outcome
}

// Forecast is what a change to a job would do.
type Forecast struct {
	Steps    map[Action]int // how many allocs each would befall
	Counts   map[string]int // of each group afterwards
	Unplaced int            // allocs that no node would take
}
