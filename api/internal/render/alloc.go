// Package render gives the model's values the shapes of Nomad's API.
//
// Functions that take a store.View only gather, since writers wait for them. What they return holds immutable
// values, which are converted and encoded once the view has been let go.
package render

import (
	"cmp"
	"strings"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/model"
	"caravan/store"
)

// Alloc is all that an alloc's JSON depends on. Two that are equal have the same JSON.
type Alloc struct {
	*model.Alloc

	State    model.AllocStatus
	NodeName string
	Next     model.AllocID // the alloc that replaced this one
	Changed  model.Index   // the latest change to its records, or the placement of Next
	Silence  time.Duration // for how long its node has not answered

	// fetcher is the report of Next while that lacks the data which it is to take over, and fetcherNode its node's name.
	fetcher     *model.Report
	fetcherNode string
	// victims has the IDs from [victimsOf]. They are joined by spaces, since a slice could not be compared.
	victims string
}

// Allocs gathers those of the allocs that users should see.
func Allocs(v *store.View, allocs []*model.Alloc, now time.Time) []Alloc {
	gathered := make([]Alloc, 0, len(allocs))
	successors := map[model.JobKey]map[model.AllocID]*model.Alloc{}
	for _, a := range allocs {
		if !a.Listed() {
			continue
		}
		node := v.Node(a.Node)
		one := Alloc{Alloc: a, State: a.Status(node, now), Changed: a.Modified(), victims: strings.Join(victimsOf(v, a), " ")}
		if node != nil {
			one.NodeName = node.Name
			if !node.Silent.IsZero() && !a.Ended() {
				one.Silence = now.Sub(node.Silent)
			}
		}
		byPrevious, known := successors[a.Job]
		if !known {
			byPrevious = successorsIn(v.Allocs(a.Job))
			successors[a.Job] = byPrevious
		}
		if next := byPrevious[a.ID]; next != nil {
			one.Next, one.Changed = next.ID, max(one.Changed, next.CreateIndex)
			if target := v.Node(next.Node); next.From != "" && target != nil && dataWait(next.Report, "") != nil {
				one.fetcher, one.fetcherNode = next.Report, target.Name
			}
		}
		gathered = append(gathered, one)
	}
	return gathered
}

// OneAlloc gathers the alloc with an ID, or returns nil.
func OneAlloc(v *store.View, id model.AllocID, now time.Time) *Alloc {
	if a := v.Alloc(id); a != nil && a.Listed() {
		return &Allocs(v, []*model.Alloc{a}, now)[0]
	}
	return nil
}

// successorsIn returns the latest successor of each alloc that has one.
func successorsIn(allocs []*model.Alloc) (byPrevious map[model.AllocID]*model.Alloc) {
	for _, a := range allocs {
		if a.Previous == "" || !a.Listed() {
			continue
		}
		if byPrevious == nil {
			byPrevious = map[model.AllocID]*model.Alloc{}
		}
		if rival := byPrevious[a.Previous]; rival == nil || rival.CreateIndex < a.CreateIndex {
			byPrevious[a.Previous] = a
		}
	}
	return byPrevious
}

// Live reports whether the alloc runs or is about to, as far as anyone knows.
func (a Alloc) Live() bool { return a.State == model.AllocPending || a.State == model.AllocRunning }

// Stub returns the alloc as lists show it.
func (a Alloc) Stub(withTasks bool) *nomad.AllocationListStub {
	desired, why := a.desired()
	stub := &nomad.AllocationListStub{
		ID: string(a.ID), EvalID: string(a.Eval), Name: a.Name(), Namespace: a.Job.Namespace,
		NodeID: string(a.Node), NodeName: a.NodeName,
		JobID: a.Job.ID, JobType: string(a.Spec.Type), JobVersion: a.Spec.Version, TaskGroup: a.Group,
		DesiredStatus: desired, DesiredDescription: why,
		ClientStatus: string(a.State), ClientDescription: a.description(),
		DeploymentStatus: a.deploymentStatus(), NextAllocation: string(a.Next), RescheduleTracker: a.reschedules(),
		CreateIndex: uint64(a.CreateIndex), ModifyIndex: uint64(a.Changed),
		CreateTime: nanos(a.Created), ModifyTime: a.modifyTime(),
	}
	stub.PreemptedAllocations = a.preempted()
	if withTasks {
		stub.TaskStates = a.taskStates()
	}
	return stub
}

// Full returns the whole alloc, without its job.
func (a Alloc) Full() *nomad.Allocation {
	desired, why := a.desired()
	full := &nomad.Allocation{
		ID: string(a.ID), EvalID: string(a.Eval), Name: a.Name(), Namespace: a.Job.Namespace,
		NodeID: string(a.Node), NodeName: a.NodeName, JobID: a.Job.ID, TaskGroup: a.Group,
		AllocatedResources: a.allocated(), Metrics: &nomad.AllocationMetric{},
		DesiredStatus: desired, DesiredDescription: why, DesiredTransition: a.transition(),
		ClientStatus: string(a.State), ClientDescription: a.description(), TaskStates: a.taskStates(),
		DeploymentID: string(a.Deployment), DeploymentStatus: a.deploymentStatus(),
		PreviousAllocation: string(a.Previous), NextAllocation: string(a.Next), RescheduleTracker: a.reschedules(),
		CreateIndex: uint64(a.CreateIndex), ModifyIndex: uint64(a.Changed), AllocModifyIndex: uint64(a.ModifyIndex),
		CreateTime: nanos(a.Created), ModifyTime: a.modifyTime(),
	}
	full.PreemptedAllocations = a.preempted()
	full.Resources, full.TaskResources = a.flatResources(full.AllocatedResources) //nolint:staticcheck // Nomad's CLI reads them.
	if a.Report != nil && a.Report.Address.IsValid() {
		full.NetworkStatus = &nomad.AllocNetworkStatus{Address: a.Report.Address.String()}
	}
	return full
}

func (a Alloc) extras() wire.AllocExtras {
	return wire.AllocExtras{
		Cause: a.Cause(), ReportAge: a.Silence, Waiting: dataWait(a.Report, a.NodeName), Successor: dataWait(a.fetcher, a.fetcherNode),
	}
}

// dataWait returns what an alloc waits for or has ended for want of, or nil. The report may be nil.
func dataWait(report *model.Report, node string) *wire.DataWait {
	if report == nil || report.Waiting == "" || report.Cause != "" && report.Cause != model.CauseNoData {
		return nil
	}
	return &wire.DataWait{Node: node, Reason: report.Waiting, Transfer: report.Transfer, Failed: report.Cause != ""}
}

func (a Alloc) desired() (status, why string) {
	if a.Cause() == model.CausePreempted {
		return nomad.AllocDesiredStatusEvict, "Preempted by more important work"
	}
	if a.Stop == nil {
		return nomad.AllocDesiredStatusRun, ""
	}
	return nomad.AllocDesiredStatusStop, "Told to stop: " + string(a.Stop.Cause)
}

// victimsOf lists the allocs that one has preempted in its own namespace. Whoever may read it may not read the others.
func victimsOf(v *store.View, a *model.Alloc) (ids []string) {
	if a.Report == nil || a.Report.Preemption == nil {
		return nil
	}
	for _, id := range a.Report.Preemption.Victims {
		if victim := v.Alloc(id); victim != nil && victim.Job.Namespace == a.Job.Namespace {
			ids = append(ids, string(id))
		}
	}
	return ids
}

func (a Alloc) preempted() []string {
	if a.victims == "" {
		return nil
	}
	return strings.Fields(a.victims)
}

func (a Alloc) description() string {
	switch {
	case a.Ended():
		return "Ended: " + string(a.Cause())
	case !a.Live():
		return "Its node cannot be reached"
	case a.Report != nil && a.Report.Waiting != "":
		return "Waiting for its data: " + a.Report.Waiting
	case taskWait(a.Report) != "":
		return taskWait(a.Report)
	case a.State == model.AllocRunning:
		return "Tasks are running"
	default:
		return "No task has started yet"
	}
}

// taskWait says what the first task that lacks something does lack. The report may be nil.
func taskWait(report *model.Report) string {
	if report != nil {
		for _, task := range report.Tasks {
			if len(task.Waits) > 0 {
				return "Task " + task.Name + " waits for " + task.Waits[0].String()
			}
		}
	}
	return ""
}

func (a Alloc) transition() (t nomad.DesiredTransition) {
	if a.Stop == nil {
		return t
	}
	if cause := a.Stop.Cause; cause == model.CauseDrained || cause == model.CauseDrainDeadline {
		t.Migrate = new(true)
	}
	if a.Stop.NoDelay {
		t.NoShutdownDelay = new(true)
	}
	return t
}

func (a Alloc) deploymentStatus() *nomad.AllocDeploymentStatus {
	verdict := a.Health()
	if verdict == model.Undecided && !a.Canary {
		return nil
	}
	status := &nomad.AllocDeploymentStatus{Canary: a.Canary, ModifyIndex: uint64(a.Modified())}
	if verdict != model.Undecided {
		status.Healthy = new(verdict == model.Healthy)
	}
	if a.Report != nil {
		status.Timestamp = a.Report.Health.Time
	}
	return status
}

func (a Alloc) reschedules() *nomad.RescheduleTracker {
	if len(a.Reschedules) == 0 {
		return nil
	}
	return &nomad.RescheduleTracker{Events: Each(a.Reschedules, func(r model.Attempt) *nomad.RescheduleEvent {
		return &nomad.RescheduleEvent{RescheduleTime: nanos(r.Time), PrevAllocID: string(r.Alloc), PrevNodeID: string(r.Node)}
	})}
}

func (a Alloc) modifyTime() int64 {
	if a.Report == nil {
		return nanos(a.Created)
	}
	return cmp.Or(nanos(a.Report.Updated), nanos(a.Created))
}

// nanos returns a time as Nomad counts it, with zero for none.
func nanos(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

// Each converts a list. The result is never nil, since Nomad's empty lists are [] rather than null.
func Each[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}
