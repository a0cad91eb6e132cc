package agent

import (
	"fmt"
	"path"

	"caravan/agent/config"
	"caravan/alloc/allocdir"
	"caravan/alloc/artifact"
	"caravan/alloc/confine"
	"caravan/alloc/taskenv"
	"caravan/drivers/builtin"
	"caravan/drivers/plugin"
	"caravan/jobspec"
	"caravan/model"
)

// DriverChecks returns what a job's tasks are checked against where the cluster is not known.
func DriverChecks() jobspec.Drivers { return driverChecks(secretSources{}) }

// DriverChecks returns what a job's tasks are checked against in this cluster, with its shares and its Vault.
func (a *Agent) DriverChecks() jobspec.Drivers { return driverChecks(a.secretSources()) }

func driverChecks(secrets secretSources) jobspec.Drivers {
	checks := jobspec.Drivers{}
	for _, driver := range builtin.Drivers() {
		checks[driver.Name] = jobspec.Driver{Traits: driver.Traits, CheckConfig: driver.CheckConfig, CheckTask: taskCheck(driver, secrets)}
	}
	return checks
}

// taskCheck asks each step of a task's start what it would refuse on any node.
func taskCheck(driver plugin.Descriptor, secrets secretSources) jobspec.TaskCheck {
	usualCap := config.Default().Client.MaxKillTimeout.Value()
	return func(job *model.Job, group *model.Group, task *model.Task) (warnings, errors jobspec.Problems) {
		refuse := func(setting string, err error) {
			if err != nil {
				errors = append(errors, jobspec.Problem{Path: setting, Message: err.Error()})
			}
		}
		if task.KillTimeout > usualCap {
			warnings = append(warnings, jobspec.Problem{Path: "kill_timeout", Message: fmt.Sprintf(
				"the task is killed after %v, unless its node's config raises client.max_kill_timeout", usualCap)})
		}
		refuse("", taskenv.Check(job, group, task))
		if task.PayloadFile != "" {
			refuse("dispatch_payload.file", confine.Check(task.Name, path.Join(allocdir.Local, task.PayloadFile), true))
		}
		for i, spec := range task.Artifacts {
			refuse(fmt.Sprintf("artifact[%d]", i), artifact.Check(spec, task.Name))
		}
		doubts, faults := secrets.check(model.Workload{Job: job.Key, Group: group.Name, Task: task.Name}, task)
		warnings, errors = append(warnings, doubts...), append(errors, faults...)
		if driver.CheckInGroup != nil {
			refuse("config", driver.CheckInGroup(task, group))
		}
		return warnings, errors
	}
}
