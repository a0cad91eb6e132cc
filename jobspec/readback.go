package jobspec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/hashicorp/nomad/api"

	"caravan/model"
)

// ReadBack returns a job as the API serves it, for the caller to keep. Status is left for the caller, as is a
// ModifyIndex that covers more than the job's own record.
func ReadBack(job *model.Job) (*api.Job, error) {
	out := &api.Job{}
	if err := json.Unmarshal(job.Source, out); err != nil {
		return nil, fmt.Errorf("reading the stored source of job %s: %w", job.Key, err)
	}
	out.Namespace, out.ID, out.Name = new(job.Key.Namespace), new(job.Key.ID), new(job.Name)
	out.Meta, out.ParentID, out.Priority = maps.Clone(job.Meta), new(job.Parent), new(job.Priority)
	out.Version, out.Stop, out.Stable = new(job.Version), new(job.Stopped), new(job.Stable)
	out.CreateIndex = new(uint64(cmp.Or(job.Registered, job.CreateIndex)))
	out.ModifyIndex, out.JobModifyIndex = new(uint64(job.ModifyIndex)), new(uint64(job.CreateIndex))
	if !job.SubmitTime.IsZero() {
		out.SubmitTime = new(job.SubmitTime.UnixNano())
	}
	if job.Periodic == nil {
		out.Periodic = nil // a launch has the source of its parent, but not its schedule
	}
	if d := job.Dispatch; d != nil {
		out.Dispatched, out.Payload, out.DispatchIdempotencyToken = true, d.Payload, new(d.IdempotencyToken)
	}
	if tag := job.Tag; tag != nil {
		out.VersionTag = &api.JobVersionTag{Name: tag.Name, Description: tag.Description, TaggedTime: tag.Time.UnixNano()}
	}
	counts := make(map[string]int, len(job.Groups))
	for _, group := range job.Groups {
		counts[group.Name] = group.Count
	}
	for _, group := range out.TaskGroups {
		group.Count = new(counts[*group.Name])
		if s := group.Scaling; s != nil {
			s.Namespace = job.Key.Namespace
			s.Target = map[string]string{"Namespace": job.Key.Namespace, "Job": job.Key.ID, "Group": *group.Name}
		}
	}
	return out, nil
}
