package render

import (
	"encoding/json"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/model"
	"caravan/store"
)

// Policy is a group's scaling block.
type Policy struct {
	nomad.ScalingPolicyListStub

	Namespace string
	Min, Max  int
	Policy    json.RawMessage
}

// Policies lists the scaling blocks of the jobs that are not stopped.
func Policies(jobs []*model.Job) (policies []*Policy) {
	for _, job := range jobs {
		for _, group := range job.Groups {
			if group.Scaling != nil && !job.Stopped {
				policies = append(policies, policy(job, group))
			}
		}
	}
	return policies
}

func policy(job *model.Job, group *model.Group) *Policy {
	p := &Policy{Namespace: job.Key.Namespace, Min: group.Scaling.Min, Max: group.Scaling.Max}
	p.ScalingPolicyListStub = nomad.ScalingPolicyListStub{
		ID:      derivedID("scaling", job.Key.Namespace, job.Key.ID, group.Name),
		Enabled: group.Scaling.Enabled, Type: nomad.ScalingPolicyTypeHorizontal,
		Target:      map[string]string{"Namespace": job.Key.Namespace, "Job": job.Key.ID, "Group": group.Name},
		CreateIndex: uint64(job.Registered), ModifyIndex: uint64(job.CreateIndex),
	}
	if len(group.Scaling.Policy) > 0 {
		p.Policy = group.Scaling.Policy
	}
	return p
}

// ScaleStatus returns the counts of a job's groups, and how they came about.
func ScaleStatus(v *store.View, job *model.Job, now time.Time) *nomad.JobScaleStatusResponse {
	groups := make(map[string]nomad.TaskGroupScaleStatus, len(job.Groups))
	for _, group := range job.Groups {
		groups[group.Name] = nomad.TaskGroupScaleStatus{Desired: group.Count}
	}
	for _, a := range Allocs(v, v.Allocs(job.Key), now) {
		if status, ok := groups[a.Group]; ok && a.Live() && a.Stop == nil {
			status.Placed++
			status.Running += count(a.State == model.AllocRunning)
			status.Healthy += count(a.Health() == model.Healthy)
			status.Unhealthy += count(a.Health() == model.Unhealthy)
			groups[a.Group] = status
		}
	}
	for _, event := range v.Ledger(job.Key).Scalings {
		if status, ok := groups[event.Group]; ok {
			status.Events = append(status.Events, scalingEvent(event))
			groups[event.Group] = status
		}
	}
	return &nomad.JobScaleStatusResponse{
		JobID: job.Key.ID, Namespace: job.Key.Namespace, JobStopped: job.Stopped, TaskGroups: groups,
		JobCreateIndex: uint64(job.Registered), JobModifyIndex: uint64(job.CreateIndex),
	}
}

func count(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

func scalingEvent(e model.ScalingEvent) nomad.ScalingEvent {
	event := nomad.ScalingEvent{
		PreviousCount: int64(e.Previous), Error: e.Error, Message: e.Message,
		Time: uint64(nanos(e.Time)), CreateIndex: uint64(e.Time.UnixMicro()),
	}
	if e.Count != nil {
		event.Count = new(int64(*e.Count))
	}
	if e.Eval != "" {
		event.EvalID = new(string(e.Eval))
	}
	json.Unmarshal(e.Meta, &event.Meta) //nolint:errcheck // It is an object, or it is empty.
	return event
}
