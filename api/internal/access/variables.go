package access

import (
	"slices"

	"caravan/drivers/builtin"
	"caravan/model"
	"caravan/store"
)

// MayRead reports whether the caller may see a variable. A task sees only those that its templates can read.
func (c Caller) MayRead(key model.VariableKey) bool {
	return c.May(ReadVariables, key.Namespace) && (c.Task == nil || c.Task.MayRead(key))
}

// NeedToRead returns an error unless the caller may see a variable.
func (c Caller) NeedToRead(key model.VariableKey) error {
	if !c.MayRead(key) {
		return c.refusal(ReadVariables)
	}
	return nil
}

// NeedToChange guards the variables that reach a raw_exec task through a template. Such a variable may be the task's
// script, so whoever writes it chooses what runs as root, and needs the right to raw_exec.
func (c Caller) NeedToChange(v *store.View, key model.VariableKey) error {
	if c.RawExec {
		return nil
	}
	if job, read := rawExecJobReading(v, key); read {
		return noRawExec("job "+job.ID, "changing a variable that it can read")
	}
	return nil
}

// rawExecJobReading finds a job, perhaps a purged one, in which a variable can reach a raw_exec task.
func rawExecJobReading(v *store.View, key model.VariableKey) (model.JobKey, bool) {
	reads := func(job model.JobKey, readers *model.RawExecReaders) bool {
		return readers != nil && slices.ContainsFunc(readers.Tasks, func(task string) bool {
			return model.Workload{Job: job, Group: readers.Group, Task: task}.MayRead(key)
		})
	}
	for _, job := range versionsInPlay(v) {
		if slices.ContainsFunc(job.Groups, func(group *model.Group) bool { return reads(job.Key, group.RawExecReaders(builtin.Traits)) }) {
			return job.Key, true
		}
	}
	for _, report := range v.Remnants() {
		if reads(report.Job, report.Readers) {
			return report.Job, true
		}
	}
	return model.JobKey{}, false
}

// versionsInPlay lists the versions that run, or may come to without anyone submitting them: each job's current one,
// those that its allocs still run, and its latest stable one, to which a failed rollout goes back.
func versionsInPlay(v *store.View) (versions []*model.Job) {
	for _, job := range v.Jobs() {
		inPlay := map[model.RevisionID]bool{job.Revision: true}
		for _, a := range v.Allocs(job.Key) {
			inPlay[a.Revision] = inPlay[a.Revision] || a.Listed() && !a.Ended()
		}
		history := v.Versions(job.Key)
		stable := slices.IndexFunc(history, func(version *model.Job) bool { return version.Stable })
		for i, version := range history {
			if inPlay[version.Revision] || i == stable {
				versions = append(versions, version)
			}
		}
	}
	return versions
}
