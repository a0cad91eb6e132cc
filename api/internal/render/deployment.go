package render

import (
	nomad "github.com/hashicorp/nomad/api"

	"caravan/model"
	"caravan/store"
)

// Deployment converts a deployment.
func Deployment(v *store.View, d *model.Deployment) *nomad.Deployment {
	deployment := &nomad.Deployment{
		ID: string(d.ID), Namespace: d.Job.Namespace, JobID: d.Job.ID, JobVersion: d.Version,
		TaskGroups: make(map[string]*nomad.DeploymentState, len(d.Groups)),
		Status:     string(d.Status), StatusDescription: d.Description,
		CreateIndex: uint64(d.CreateIndex), ModifyIndex: uint64(d.ModifyIndex),
		CreateTime: nanos(d.Created), ModifyTime: nanos(d.Updated),
	}
	for _, version := range v.Versions(d.Job) {
		deployment.JobCreateIndex = uint64(version.Registered)
		if version.Revision == d.Revision {
			deployment.JobModifyIndex, deployment.JobSpecModifyIndex = uint64(version.CreateIndex), uint64(version.CreateIndex)
			break
		}
	}
	for _, g := range d.Groups {
		deployment.TaskGroups[g.Group] = &nomad.DeploymentState{
			PlacedCanaries: Each(g.Canaries, func(id model.AllocID) string { return string(id) }),
			AutoRevert:     g.AutoRevert, Promoted: g.Promoted,
			ProgressDeadline: g.ProgressDeadline, RequireProgressBy: g.ProgressBy,
			DesiredCanaries: g.DesiredCanaries, DesiredTotal: g.DesiredTotal,
			PlacedAllocs: g.Placed, HealthyAllocs: g.Healthy, UnhealthyAllocs: g.Unhealthy,
		}
	}
	return deployment
}
