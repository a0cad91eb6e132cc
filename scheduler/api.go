package scheduler

import (
	"net/netip"
	"time"

	"caravan/model"
)

// Reconcile returns what to store. Once that is stored, reconciling again changes nothing.
func Reconcile(in Input) Plan { panic("not written") }

// Forecast is a plan together with the story that `job plan` tells.
type Forecast struct {
	Plan
	Groups []GroupChange
	Steps  []Step
	// PassedOver has the nodes that matched, but were avoided for their pressure.
	PassedOver []NodeRefusal
}

// GroupChange counts what will have happened to a group's allocs once the job has settled.
type GroupChange struct {
	Group string

	Place, Stop, Destructive, InPlace, Canary, Migrate, Ignore int
}

// Action is what a step does.
type Action string

// The actions.
const (
	ActionStart   Action = "start"
	ActionStop    Action = "stop"
	ActionUpdate  Action = "update in place"
	ActionReplace Action = "replace"
)

// Step is one thing that happens to one alloc.
type Step struct {
	Action Action
	Name   string        // such as "web.frontend[2]"
	Alloc  model.AllocID // empty for a start
	Node   string        // the node's name
	// Later is set if the step waits for others: a start for a stop, or a replacement for its turn.
	Later bool
}

// NodeRefusal is one node's reason for not getting an alloc of one group.
type NodeRefusal struct {
	model.Refusal

	Group    string
	Node     model.NodeID
	NodeName string
}

// Preview is Reconcile for a proposed job, which needs a Revision and Version of its own.
func Preview(in Input) Forecast { panic("not written") }

// Explanation is what `job why` tells.
type Explanation struct {
	Allocs   []Reason
	Unplaced []Unplaced
	// PassedOver has the nodes that match, but are avoided for their pressure.
	PassedOver []NodeRefusal
}

// Reason is one sentence on an alloc that is waiting, has moved or has ended.
type Reason struct {
	Alloc    model.AllocID
	Name     string
	Node     string // the node's name
	Sentence string
}

// Unplaced is the work of one group that has no node.
type Unplaced struct {
	Group string
	Count int
	Held  string
	Nodes []NodeRefusal
}

// Why explains a job's state.
func Why(in Input) Explanation { panic("not written") }

// Offer is what a node knows when it answers a placement.
type Offer struct {
	Job       *model.Job // the version that the placement names
	Placement *model.Placement
	Node      *model.NodeState // with the usage of accepted allocs only
	Siblings  []*model.Alloc   // the job's other live allocs on this node
	PortFree  func(addr netip.AddrPort) bool
	Seed      uint64
}

// Admit accepts an offer, picking its ports and cores, or refuses it.
func Admit(offer Offer) (model.Grant, *model.Refusal) { panic("not written") }

// AdmitUpdate says why an alloc of a group may not stay on a node under a new version, or returns nil.
func AdmitUpdate(job *model.Job, group string, node *model.NodeState) *model.Refusal {
	panic("not written")
}

// CountRule is what a submit says about counts.
type CountRule struct {
	PreserveAll bool
	Preserve    []string
	Reset       bool
}

// CountChoice says which count a group got, and why.
type CountChoice struct {
	Group    string
	Count    int
	Kept     bool // the live count was kept, rather than the file's used
	Sentence string
}

// ResolveCounts returns next with the counts that it should run with. Current is nil for a new job.
func ResolveCounts(current, next *model.Job, rule CountRule) (*model.Job, []CountChoice, error) {
	panic("not written")
}

// CheckUpdate says why next may not follow current, or returns nil.
func CheckUpdate(current, next *model.Job) error { panic("not written") }

// Scale returns the job with one group's count changed. The caller makes it a new version.
func Scale(job *model.Job, group string, count int, override bool) (*model.Job, error) {
	panic("not written")
}

// DispatchRequest is what a dispatch supplies.
type DispatchRequest struct {
	Meta             map[string]string
	Payload          []byte
	IdempotencyToken string
	IDPrefix         string // Nomad's IdPrefixTemplate
	Priority         int    // zero for the parent's
}

// DispatchChild returns version 0 of a child. The caller gives it a Revision and Registered.
func DispatchChild(parent *model.Job, req DispatchRequest, now time.Time, seed uint64) (*model.Job, error) {
	panic("not written")
}

// PeriodicChild returns version 0 of the child for a tick. The caller gives it a Revision and Registered.
func PeriodicChild(parent *model.Job, tick, now time.Time) *model.Job { panic("not written") }

// Ticks returns the tick to fire now, if any, and the first one after now, if any.
func Ticks(job *model.Job, lastTick, now time.Time, childRunning bool) (due, next time.Time, err error) {
	panic("not written")
}

// Promote promotes the canaries of the named groups, or of all if none is named.
func Promote(in Input, id model.DeploymentID, groups []string) (*model.Deployment, error) {
	panic("not written")
}

// Pause pauses or resumes a deployment.
func Pause(in Input, id model.DeploymentID, paused bool) (*model.Deployment, error) {
	panic("not written")
}

// Fail fails a deployment. The next Reconcile asks for the revert, if its RevertTo is set.
func Fail(in Input, id model.DeploymentID) (*model.Deployment, error) { panic("not written") }

// SetHealth records an operator's verdicts on allocs of a deployment.
func SetHealth(in Input, id model.DeploymentID, healthy, unhealthy []model.AllocID) ([]*model.Placement, error) {
	panic("not written")
}

// NodeLookup returns the state of a node, or nil if it is not known.
type NodeLookup func(model.NodeID) *model.NodeState

// JobStatus is how far a job has come.
type JobStatus string

// The job statuses.
const (
	JobPending JobStatus = "pending"
	JobRunning JobStatus = "running"
	JobDead    JobStatus = "dead"
)

// Status returns a job's status. The ledger may be nil.
func Status(job *model.Job, allocs []*model.Alloc, ledger *model.Ledger, node NodeLookup, now time.Time) JobStatus {
	panic("not written")
}

// GroupSummary counts a group's allocs by status.
type GroupSummary struct {
	Queued, Starting, Running, Complete, Failed, Lost, Unknown int
}

// Summarize counts a job's allocs, by group. The ledger may be nil.
func Summarize(job *model.Job, allocs []*model.Alloc, ledger *model.Ledger, node NodeLookup, now time.Time) map[string]GroupSummary {
	panic("not written")
}

// DrainStage is how far a node's drain has come.
type DrainStage uint8

// The stages of a drain.
const (
	DrainMoving DrainStage = iota
	DrainSystemLeft
	DrainComplete
)

// DrainProgress says how far a drain has come, given the allocs of all jobs on its node.
func DrainProgress(drain *model.Drain, allocs []*model.Alloc) DrainStage { panic("not written") }

// Droppable returns the ended allocs whose records no decision needs. It reads Job, Versions, Allocs and Deployments.
func Droppable(in Input) []model.AllocID { panic("not written") }
