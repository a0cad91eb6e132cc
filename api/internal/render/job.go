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

// Job is the current version of a job, and how it is doing.
type Job struct {
	*model.Job

	Status   scheduler.JobStatus
	Counts   map[string]scheduler.GroupSummary
	Children nomad.JobChildrenSummary
	// Changed is the index of the latest change to the job or its allocs.
	Changed model.Index
}

// GatherJob counts a job's allocs and children.
func GatherJob(v *store.View, job *model.Job, now time.Time) *Job {
	allocs, ledger := v.Allocs(job.Key), v.Ledger(job.Key)
	gathered := &Job{
		Job:     job,
		Status:  scheduler.Status(job, allocs, ledger, v.Node, now),
		Counts:  scheduler.Summarize(job, allocs, ledger, v.Node, now),
		Changed: max(job.ModifyIndex, ledger.ModifyIndex),
	}
	for _, a := range allocs {
		gathered.Changed = max(gathered.Changed, a.Modified())
	}
	for _, child := range v.Children(job.Key) {
		switch scheduler.Status(child, v.Allocs(child.Key), v.Ledger(child.Key), v.Node, now) {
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
		CreateIndex: uint64(j.Registered), ModifyIndex: uint64(j.ModifyIndex), JobModifyIndex: uint64(j.CreateIndex),
	}}
	if withMeta {
		stub.Meta = j.Meta
	}
	return stub
}

// Full returns the whole job.
func (j *Job) Full(passwords bool) (*nomad.Job, error) {
	full, err := Version(j.Job, passwords)
	if err == nil {
		full.Status = new(string(j.Status))
	}
	return full, err
}

// Version returns one version of a job. Only the current one has a real status, so this says only whether the
// version was a stop.
func Version(job *model.Job, passwords bool) (*nomad.Job, error) {
	full, err := jobspec.ReadBack(job)
	if err != nil {
		return nil, fmt.Errorf("read version %d of job %s: %w", job.Version, job.Key, err)
	}
	if !passwords {
		jobspec.Redact(full)
	}
	status := scheduler.JobRunning
	if job.Stopped {
		status = scheduler.JobDead
	}
	full.Status, full.StatusDescription = new(string(status)), new("")
	return full, nil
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
