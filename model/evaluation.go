package model

import "time"

// Trigger says what led to an evaluation, in Nomad's words.
type Trigger string

// The triggers.
const (
	TriggerRegister   Trigger = "job-register"
	TriggerDeregister Trigger = "job-deregister"
	TriggerScale      Trigger = "job-scaling"
	TriggerPeriodic   Trigger = "periodic-job"
	TriggerAllocStop  Trigger = "alloc-stop"
	TriggerDeployment Trigger = "deployment-watcher"
)

// Evaluation is the receipt for a request that changed a job. Stewards reconcile whenever anything changes,
// so an evaluation drives nothing: it tells the requester what the first pass after the request did.
type Evaluation struct {
	Stamp

	ID         EvalID
	Job        JobKey
	JobType    JobType
	Priority   int
	JobIndex   Index
	Trigger    Trigger
	Done       bool
	Deployment DeploymentID
	Waiting    []Shortfall
	Created    time.Time
	// NoDelay is set for a purge that skips shutdown_delay, since that leaves no placement to say so.
	NoDelay bool
}

// Shortfall says why some allocs of a group are not placed.
type Shortfall struct {
	Group string
	// Count is zero for a system or sysbatch group that matches no node at all.
	Count int
	// Held is set if there is room, but the work waits for a majority. It says why, and which command frees it.
	Held string
	// ForData is set if what holds it is its data, and not the lack of a majority.
	ForData bool
	// Gate is set if it is held by its own caravan_after or caravan_max_running.
	Gate Gate

	Evaluated int            // nodes looked at
	Available map[string]int // eligible nodes by datacenter
	Filtered  map[string]int // nodes ruled out, by reason
	Exhausted map[string]int // nodes without room, by what they lack
}
