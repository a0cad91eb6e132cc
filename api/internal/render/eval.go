package render

import (
	"cmp"
	"strings"
	"time"

	"github.com/google/uuid"
	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/model"
	"caravan/store"
)

// triggerQueued marks the evaluation that [Blocked] makes up.
const triggerQueued model.Trigger = "queued-allocs"

// Blocked returns an evaluation that stands for a job's waiting work, or nil if there is none. Caravan stores no
// such thing, but it is where Nomad's tools look for the reason that work waits.
func Blocked(v *store.View, job *model.Job) *model.Evaluation {
	ledger := v.Ledger(job.Key)
	if len(ledger.Waiting) == 0 {
		return nil
	}
	return &model.Evaluation{
		Stamp: model.Stamp{CreateIndex: ledger.ModifyIndex, ModifyIndex: ledger.ModifyIndex},
		ID:    blockedID(job.Key), Job: job.Key, JobType: job.Type, Priority: job.Priority, JobIndex: job.CreateIndex,
		Trigger: triggerQueued, Waiting: ledger.Waiting, Created: time.UnixMicro(int64(ledger.ModifyIndex)),
	}
}

// AllBlocked returns what [Blocked] does for every job.
func AllBlocked(v *store.View) (blocked []*model.Evaluation) {
	for _, job := range v.Jobs() {
		if eval := Blocked(v, job); eval != nil {
			blocked = append(blocked, eval)
		}
	}
	return blocked
}

func blockedID(job model.JobKey) model.EvalID {
	return model.EvalID(derivedID("blocked", job.Namespace, job.ID))
}

// derivedID returns a UUID-shaped ID, the same on every node, for something that has none of its own.
func derivedID(parts ...string) string {
	return uuid.NewSHA1(uuid.Nil, []byte(strings.Join(parts, "\x00"))).String()
}

// Evaluation converts an evaluation.
func Evaluation(e *model.Evaluation) *nomad.Evaluation {
	eval := &nomad.Evaluation{
		ID: string(e.ID), Priority: e.Priority, Type: string(e.JobType), TriggeredBy: string(e.Trigger),
		Namespace: e.Job.Namespace, JobID: e.Job.ID, JobModifyIndex: uint64(e.JobIndex),
		DeploymentID: string(e.Deployment), Status: nomad.EvalStatusPending, FailedTGAllocs: Failures(e.Waiting),
		CreateIndex: uint64(e.CreateIndex), ModifyIndex: uint64(e.ModifyIndex),
		CreateTime: nanos(e.Created), ModifyTime: nanos(e.Created),
	}
	switch {
	case e.Trigger == triggerQueued:
		eval.Status, eval.StatusDescription = nomad.EvalStatusBlocked, wire.WaitsForRoom
	case e.Done:
		eval.Status = nomad.EvalStatusComplete
	}
	if len(e.Waiting) > 0 {
		eval.QueuedAllocations = map[string]int{}
		if e.Done {
			eval.BlockedEval = string(blockedID(e.Job))
		}
	}
	for _, short := range e.Waiting {
		eval.QueuedAllocations[short.Group] += short.Count
		eval.StatusDescription = cmp.Or(short.Held, eval.StatusDescription)
	}
	return eval
}

// Failures says, by group, why work is not placed. It is nil if all of it is.
func Failures(waiting []model.Shortfall) map[string]*nomad.AllocationMetric {
	if len(waiting) == 0 {
		return nil
	}
	failures := make(map[string]*nomad.AllocationMetric, len(waiting))
	for _, short := range waiting {
		failures[short.Group] = &nomad.AllocationMetric{
			NodesEvaluated: short.Evaluated, NodesAvailable: short.Available, NodesInPool: total(short.Available),
			NodesFiltered: total(short.Filtered), ConstraintFiltered: short.Filtered,
			NodesExhausted: total(short.Exhausted), DimensionExhausted: short.Exhausted,
			CoalescedFailures: max(short.Count-1, 0),
		}
	}
	return failures
}

func total(counts map[string]int) (sum int) {
	for _, n := range counts {
		sum += n
	}
	return sum
}
