package access

import (
	"slices"

	"caravan/alloc/template"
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
func (c Caller) NeedToChange(s *store.Store, key model.VariableKey) error {
	if c.RawExec {
		return nil
	}
	sharedWith := func(job model.JobKey) []string {
		return store.Get(s, func(v *store.View) []string { return v.SharedWith(job) })
	}
	// Templates are parsed only once the store has been let go, since writers wait for it.
	for _, job := range store.Get(s, versionsInPlay) {
		if slices.ContainsFunc(job.Groups, func(group *model.Group) bool { return reachesRoot(job.Key, sharedWith(job.Key), group, key) }) {
			return noRawExec("job "+job.Key.ID, "changing a variable that its templates read")
		}
	}
	// The templates of a purged job are gone with it. Until its tasks have ended, all that they may read is guarded.
	for _, report := range store.Get(s, (*store.View).Remnants) {
		if readers := report.Readers; readers != nil && slices.ContainsFunc(readers.Tasks, func(task string) bool {
			return model.Workload{Job: report.Job, Group: readers.Group, Task: task, Shared: sharedWith(report.Job)}.MayRead(key)
		}) {
			return noRawExec("the purged job "+report.Job.ID, "changing a variable that it can read until its tasks end")
		}
	}
	return nil
}

// NeedToShare guards the shares of a job that has a raw_exec task. Otherwise a caller could write a variable while no
// such task may read it, which NeedToChange allows, and then share it. Taking a share away changes what a task sees too.
func (c Caller) NeedToShare(s *store.Store, job model.JobKey) error {
	if c.RawExec {
		return nil
	}
	for _, version := range store.Get(s, versionsInPlay) {
		isRoot := func(group *model.Group) bool { return group.RawExecReaders(builtin.Traits) != nil }
		if version.Key.Family() == job && slices.ContainsFunc(version.Groups, isRoot) {
			return noRawExec("job "+job.ID, "changing its shares")
		}
	}
	for _, report := range store.Get(s, (*store.View).Remnants) {
		if report.Job.Family() == job && report.Readers != nil {
			return noRawExec("the purged job "+job.ID, "changing its shares before its tasks end")
		}
	}
	return nil
}

// reachesRoot reports whether a variable can affect a template or secret block in a group that has a task which is root on its node.
func reachesRoot(job model.JobKey, shared []string, group *model.Group, key model.VariableKey) bool {
	if group.RawExecReaders(builtin.Traits) == nil {
		return false
	}
	return slices.ContainsFunc(group.Tasks, func(task *model.Task) bool {
		reader := model.Workload{Job: job, Group: group.Name, Task: task.Name, Shared: shared}
		return template.BlocksDependOn(task.Secrets, reader, key) ||
			slices.ContainsFunc(task.Templates, func(t model.Template) bool { return template.DependsOn(t, reader, key) })
	})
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
