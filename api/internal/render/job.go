package render

import (
	"fmt"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/jobspec"
	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

// JobVersion is one version of a job, with the fields that are derived from its allocs.
type JobVersion struct {
	*model.Job

	Status scheduler.JobStatus
	// Modified is the ModifyIndex that readers see. It moves when the status does, though no record of the job changes.
	Modified model.Index
}

// Current gathers the status of a job's current version.
func Current(v *store.View, job *model.Job, now time.Time) JobVersion {
	allocs, ledger := v.Allocs(job.Key), v.Ledger(job.Key)
	current := JobVersion{job, scheduler.Status(job, allocs, ledger, v.Node, now), job.ModifyIndex}
	if current.Status != scheduler.JobRunning {
		current.Modified = lastChange(job, ledger, allocs)
		return current
	}
	// A job comes to run when an alloc is placed. What its allocs report after that does not change it.
	for _, a := range allocs {
		current.Modified = max(current.Modified, a.CreateIndex)
	}
	return current
}

// Earlier returns a version that need not be current. Only the current one has a real status, so this says only
// whether the version was a stop.
func Earlier(job *model.Job) JobVersion {
	if job.Stopped {
		return JobVersion{job, scheduler.JobDead, job.ModifyIndex}
	}
	return JobVersion{job, scheduler.JobRunning, job.ModifyIndex}
}

// Full returns the whole job.
func (version JobVersion) Full(passwords bool) (*nomad.Job, error) {
	full, err := jobspec.ReadBack(version.Job)
	if err != nil {
		return nil, fmt.Errorf("read version %d of job %s: %w", version.Version, version.Key, err)
	}
	if !passwords {
		jobspec.Redact(full)
	}
	full.Status, full.StatusDescription, full.ModifyIndex = new(string(version.Status)), new(""), new(uint64(version.Modified))
	return full, nil
}

func lastChange(job *model.Job, ledger *model.Ledger, allocs []*model.Alloc) model.Index {
	last := max(job.ModifyIndex, ledger.ModifyIndex)
	for _, a := range allocs {
		last = max(last, a.Modified())
	}
	return last
}

// Job is the current version of a job, and how its allocs and children are doing.
type Job struct {
	JobVersion

	Counts   map[string]scheduler.GroupSummary
	Children nomad.JobChildrenSummary
	// Changed is the index of the latest change to the job, its allocs or the status of a child.
	Changed model.Index
}

// GatherJob counts a job's allocs and children.
func GatherJob(v *store.View, job *model.Job, now time.Time) *Job {
	allocs, ledger := v.Allocs(job.Key), v.Ledger(job.Key)
	gathered := &Job{
		JobVersion: Current(v, job, now),
		Counts:     scheduler.Summarize(job, allocs, ledger, v.Node, now),
		Changed:    lastChange(job, ledger, allocs),
	}
	for _, child := range v.Children(job.Key) {
		current := Current(v, child, now)
		gathered.Changed = max(gathered.Changed, current.Modified)
		switch current.Status {
		case scheduler.JobPending:
			gathered.Children.Pending++
		case scheduler.JobRunning:
			gathered.Children.Running++
		case scheduler.JobDead:
			gathered.Children.Dead++
		}
	}
	return gathered
}

// Total returns the counts of all groups together.
func (j *Job) Total() (sum scheduler.GroupSummary) {
	for _, n := range j.Counts {
		sum.Queued += n.Queued
		sum.Starting += n.Starting
		sum.Running += n.Running
		sum.Complete += n.Complete
		sum.Failed += n.Failed
		sum.Lost += n.Lost
		sum.Unknown += n.Unknown
	}
	return sum
}

// Summary returns the counts of the job's allocs and children.
func (j *Job) Summary() *nomad.JobSummary {
	groups := make(map[string]nomad.TaskGroupSummary, len(j.Counts))
	for name, n := range j.Counts {
		groups[name] = nomad.TaskGroupSummary{
			Queued: n.Queued, Starting: n.Starting, Running: n.Running,
			Complete: n.Complete, Failed: n.Failed, Lost: n.Lost, Unknown: n.Unknown,
		}
	}
	return &nomad.JobSummary{
		JobID: j.Key.ID, Namespace: j.Key.Namespace, Summary: groups, Children: &j.Children,
		CreateIndex: uint64(j.Registered), ModifyIndex: uint64(j.Changed),
	}
}

// JobStub is a job as lists show it.
type JobStub struct {
	nomad.JobListStub

	NodePool string
}

// Stub returns the job as lists show it.
func (j *Job) Stub(withMeta bool) *JobStub {
	stub := &JobStub{NodePool: j.NodePool, JobListStub: nomad.JobListStub{
		ID: j.Key.ID, Namespace: j.Key.Namespace, ParentID: j.Parent, Name: j.Name, Datacenters: j.Datacenters,
		Type: string(j.Type), Priority: j.Priority, Periodic: j.Periodic != nil, ParameterizedJob: j.TakesDispatch(),
		Stop: j.Stopped, Status: string(j.Status), JobSummary: j.Summary(), SubmitTime: nanos(j.SubmitTime),
		CreateIndex: uint64(j.Registered), ModifyIndex: uint64(j.Modified), JobModifyIndex: uint64(j.CreateIndex),
	}}
	if withMeta {
		stub.Meta = j.Meta
	}
	return stub
}

// Action is a command that a job offers, and where it runs.
type Action struct {
	model.Action

	TaskGroupName, TaskName string
}

// Actions lists a job's actions.
func Actions(job *model.Job) []Action {
	actions := []Action{}
	for _, group := range job.Groups {
		for _, task := range group.Tasks {
			for _, action := range task.Actions {
				actions = append(actions, Action{action, group.Name, task.Name})
			}
		}
	}
	return actions
}
