package model

import "slices"

const (
	// JobsPath is the variable that every task may read, and the parent of those that belong to one job.
	JobsPath = "nomad/jobs"
	// KeysPath is the parent of the variables that stand in for Consul's keys.
	KeysPath = "consul"
	// VaultPath is the parent of the variables that stand in for Vault's secrets.
	VaultPath = "vault"
)

// Workload is a task as a reader of variables, through its templates or with its token.
type Workload struct {
	Job   JobKey
	Group string
	Task  string
	// Shared lists the prefixes that are shared with its job.
	Shared []string
}

// MayRead reports whether the task may read a variable: in its own namespace, nomad/jobs and the paths
// under it that name its job, group and task. The variable consul and those under it, which stand in for
// Consul's keys, are open to the whole namespace. Any other needs a [Share].
func (w Workload) MayRead(key VariableKey) bool {
	if key.Namespace != w.Job.Namespace {
		return false
	}
	job := w.JobPath()
	switch key.Path {
	case JobsPath, job, job + "/" + w.Group, job + "/" + w.Group + "/" + w.Task:
		return true
	default:
		return IsUnder(key.Path, KeysPath) || slices.ContainsFunc(w.Shared, func(prefix string) bool { return IsUnder(key.Path, prefix) })
	}
}

// JobPath returns the path of the job's own variable. A periodic or dispatched child goes by its parent's ID.
func (w Workload) JobPath() string { return JobsPath + "/" + w.Job.Family().ID }
