package api

import (
	"errors"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/jobspec"
	"caravan/model"
)

// A submit that preserves resources is tried again, a few times, if the job changes under it.
const (
	preserveTries = 10
	preservePause = 50 * time.Millisecond
)

func isConflict(err error) bool {
	fault, ok := errors.AsType[*model.Fault](err)
	return ok && fault.Kind == model.Conflict
}

// preserveResources gives each task of a valid job the resources that it has in the current version, if it is in that.
// The job must then be compiled, since the digests that decide whether allocs are replaced depend on them.
func preserveResources(job *nomad.Job, current *model.Job) error {
	running, err := jobspec.ReadBack(current)
	if err != nil {
		return err
	}
	for _, group := range job.TaskGroups {
		before := running.LookupTaskGroup(*group.Name)
		if before == nil {
			continue
		}
		resources := map[string]*nomad.Resources{}
		for _, task := range before.Tasks {
			resources[task.Name] = task.Resources
		}
		for _, task := range group.Tasks {
			if kept := resources[task.Name]; kept != nil {
				task.Resources = kept
			}
		}
	}
	return nil
}
