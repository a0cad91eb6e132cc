package model

import (
	"net/netip"
	"time"
)

// AllocStatus is how far an alloc has come, which Nomad's API calls ClientStatus.
type AllocStatus string

// The alloc statuses.
const (
	AllocPending  AllocStatus = "pending"
	AllocRunning  AllocStatus = "running"
	AllocComplete AllocStatus = "complete"
	AllocFailed   AllocStatus = "failed"
	AllocLost     AllocStatus = "lost"
	AllocUnknown  AllocStatus = "unknown"
)

// Report is a node's word on one alloc. Only that node writes it. Its first version is the answer to the offer.
type Report struct {
	Stamp

	Alloc AllocID
	Job   JobKey
	Node  NodeID
	// Refusal is set if the node turned the offer down. That is final, and the rest is empty.
	Refusal *Refusal

	Grant   Grant
	BootID  string     // the boot in which the tasks were last started
	Address netip.Addr // of the alloc's own network namespace, if it has one
	Began   time.Time  // when the first task first started
	// Preemption is set if the grant is of room that other allocs held.
	Preemption *Preemption `codec:",omitempty"`
	// Inherited is set only in format 1, once the alloc had taken over the sticky disk of the one that it replaced.
	Inherited bool
	// Data is nil until the node has the alloc's storage ready, and for a group that names none.
	Data *DataReport
	// Waiting says why the alloc's storage is not ready, and Transfer how far a move has come.
	Waiting  string
	Transfer *Transfer
	// Readers is the group's RawExecReaders. It is here because an alloc's tasks outlast a purge of their job.
	Readers *RawExecReaders

	Tasks    []TaskState // in the group's order
	Services []ServiceInstance
	// Unlisted has the services that are out of the catalog while their tasks start or restart. Only the job's own
	// templates see them.
	Unlisted []ServiceInstance `codec:",omitempty"`
	Health   Health
	Restart  RollingRestart `codec:",omitempty"`

	// Cause is set from the moment that the alloc is bound to end, and never changes after.
	Cause Cause
	// Ended is set once none of the alloc's processes is left, which frees its grant.
	Ended time.Time
	// EndedIn is the latest term of the job that the node knew by then, or zero if it cannot tell. No earlier
	// steward sees the end while it takes itself for the steward, so that of this term is the first that can replace it.
	EndedIn Term
	Updated time.Time
}

// Transfer is the progress of the data that is being brought to an alloc.
type Transfer struct {
	Bytes, Total int64
	// Final is set once the work at the source is being stopped, so that the last changes can follow.
	Final bool
}

// Live reports whether the alloc was accepted and has not ended.
func (r *Report) Live() bool { return r.Refusal == nil && r.Ended.IsZero() }

// HoldsData reports whether the alloc has got as far as using its storage.
func (r *Report) HoldsData() bool { return r.Inherited || !r.Began.IsZero() }

// Status returns the alloc's status as its node knows it.
func (r *Report) Status() AllocStatus {
	if !r.Ended.IsZero() {
		return r.Cause.Status()
	}
	for i := range r.Tasks {
		if !r.Tasks[i].Started.IsZero() {
			return AllocRunning
		}
	}
	return AllocPending
}

// Task returns the state of the task of that name, or nil.
func (r *Report) Task(name string) *TaskState {
	for i := range r.Tasks {
		if r.Tasks[i].Name == name {
			return &r.Tasks[i]
		}
	}
	return nil
}

// Verdict says whether a new alloc turned out well.
type Verdict string

// The verdicts.
const (
	Undecided Verdict = ""
	Healthy   Verdict = "healthy"
	Unhealthy Verdict = "unhealthy"
)

// Health is a node's verdict on a new alloc: by the group's update rule if the alloc is part of a deployment,
// and by its migrate rule otherwise. It is reached once, and again when the alloc joins another deployment.
type Health struct {
	Verdict    Verdict
	Deployment DeploymentID // the one that the verdict is for
	Time       time.Time
}

// TaskPhase is how far a task has come.
type TaskPhase string

// The task phases.
const (
	TaskPending TaskPhase = "pending"
	TaskRunning TaskPhase = "running"
	TaskDead    TaskPhase = "dead"
)

// TaskState is what has become of one task of an alloc.
type TaskState struct {
	Name        string
	Phase       TaskPhase
	Failed      bool
	Restarts    int
	Started     time.Time
	Finished    time.Time
	LastRestart time.Time
	Events      []TaskEvent // the latest few, oldest first
	// Waits says what the task's credentials and templates lack.
	Waits []Wait
	// SigningKeys are the public keys, in PKCS #1, that verify the identities which the task holds. Every node
	// publishes them, so that those stay valid though the cluster key has been rotated since.
	SigningKeys [][]byte

	// Failures is nil unless the task has failed in this alloc.
	Failures *Failures `codec:",omitempty"`
	// OOMKills counts the runs that were killed for memory.
	OOMKills int `codec:",omitempty"`
	// DroppedOutput is how many bytes of its output could not be stored.
	DroppedOutput int64 `codec:",omitempty"`

	// The rest is for the node, to go on where it left off after its agent has restarted.
	Run       int       // the number of the latest run that is known to have begun
	NextStart time.Time // set while the task waits out its restart delay
	Budget    RestartBudget
}

// RestartBudget is how many of its restart attempts a task has spent in the present interval.
type RestartBudget struct {
	Spent int
	Since time.Time
}

// EventType names a kind of task event, in Nomad's words. Most are declared in package alloc.
type EventType string

// The types of event that explain a failure.
const (
	// EventRestarting and EventNotRestarting are the restart policy's answers to the event before them.
	EventRestarting    EventType = "Restarting"
	EventNotRestarting EventType = "Not Restarting"
	EventUnhealthy     EventType = "Alloc Unhealthy"
)

// TaskEvent is something that happened to a task.
type TaskEvent struct {
	Type      EventType
	Time      time.Time
	Message   string
	FailsTask bool
	// Unrecoverable marks an error that trying again on this node would not help.
	Unrecoverable bool  `codec:",omitempty"`
	Exit          *Exit // set when the event is the task's end

	Delay      time.Duration `codec:",omitempty"` // until a restart, or until a task that is being stopped is killed
	Signal     string        `codec:",omitempty"` // the signal that was sent
	PeakMemory uint64        `codec:",omitempty"` // in bytes, of a task that was killed for memory, if its driver knows
	Sibling    string        `codec:",omitempty"` // the task whose failure ends this one
}

// Exit is how a process or container ended.
type Exit struct {
	Code      int
	Signal    int
	OOMKilled bool
	// Unknown is set if the status was lost, as when nothing was there to collect it. That is never success.
	Unknown bool
}

// Success reports whether the task is known to have exited with 0.
func (e Exit) Success() bool { return e == Exit{} }
