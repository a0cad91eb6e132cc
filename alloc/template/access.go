package template

import (
	"strings"

	"caravan/model"
)

const (
	// jobsPath is the variable that every task may read, and the parent of those that belong to one job.
	jobsPath = "nomad/jobs"
	// keysPath is the parent of the variables that stand in for Consul's keys.
	keysPath = "consul"
)

// Workload says who reads variables.
type Workload struct {
	Job   model.JobKey
	Group string
	Task  string
}

// MayRead reports whether the task may read a variable: in its own namespace, nomad/jobs and the paths
// under it that name its job, group and task. A periodic or dispatched child goes by its parent's ID.
// The variable consul and those under it, which stand in for Consul's keys, are open to the whole namespace.
func (w Workload) MayRead(key model.VariableKey) bool {
	if key.Namespace != w.Job.Namespace {
		return false
	}
	job := w.jobPath()
	switch key.Path {
	case jobsPath, job, job + "/" + w.Group, job + "/" + w.Group + "/" + w.Task:
		return true
	default:
		return strings.HasPrefix(key.Path+"/", keysPath+"/")
	}
}

func (w Workload) jobPath() string { return jobsPath + "/" + w.Job.Family().ID }
