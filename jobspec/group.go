package jobspec

import (
	"encoding/json"

	"github.com/hashicorp/nomad/api"

	"caravan/model"
)

const minDiskMB = 10

// maxAmount bounds each amount of CPU, memory or disk, so that sums of them cannot overflow.
const maxAmount = 1 << 30

func compileGroup(in *api.TaskGroup, job parent, at place) *model.Group {
	checkName(at, "", *in.Name)
	checkConsul(in.Consul, at)
	group := &model.Group{
		Name:           *in.Name,
		Count:          within(at, "count", *in.Count, 0, model.MaxCount),
		Update:         compileUpdate(in.Update, job.jobType, at.in("update")),
		Migrate:        compileMigrate(in.Migrate, job.jobType, at.in("migrate")),
		Reschedule:     compileReschedule(in.ReschedulePolicy, job.jobType, at.in("reschedule")),
		Disconnect:     compileDisconnect(in, job.jobType, at),
		Disk:           compileDisk(in.EphemeralDisk, at.in("ephemeral_disk")),
		Network:        compileNetwork(in, job.drivers, at),
		Meta:           in.Meta,
		ShutdownDelay:  atLeast(at, "shutdown_delay", valueOf(in.ShutdownDelay), 0),
		MaxRunDuration: atLeast(at, "max_run_duration", valueOf(in.MaxRunDuration), 0),
	}
	group.Scaling = compileScaling(in.Scaling, group.Count, at)
	checkAgainstJobType(group, job.jobType, at)
	group.Volumes = compileVolumes(in.Volumes, group.Update, at)

	rules := job.rules.fork()
	rules.add(in.Constraints, in.Affinities, in.Spreads, groupLevel, job.jobType, at)
	if len(in.Tasks) == 0 || len(in.Tasks) > maxTasks {
		at.errorf("task", "a group needs from 1 to %d tasks, not %d", maxTasks, len(in.Tasks))
		return group
	}
	restart, names, leader := compileRestart(in.RestartPolicy, at.in("restart")), nameSet{}, ""
	for _, source := range in.Tasks {
		here := at.named("task", source.Name)
		names.add(here, "", source.Name)
		rules.add(source.Constraints, source.Affinities, nil, taskLevel, job.jobType, here)
		task := compileTask(source, group, job.drivers, here)
		task.Restart = restart
		if source.RestartPolicy != in.RestartPolicy {
			task.Restart = compileRestart(source.RestartPolicy, here.in("restart"))
		}
		if task.Leader && leader != "" {
			here.errorf("leader", "task %q is the leader already", leader)
		} else if task.Leader {
			leader = task.Name
		}
		group.Tasks = append(group.Tasks, task)
	}
	group.Constraints, group.Affinities, group.Spreads = rules.constraints, rules.affinities, rules.spreads
	group.Services = compileServices(in, group, at)
	return group
}

func checkAgainstJobType(group *model.Group, jobType model.JobType, at place) {
	if jobType == model.System && group.Count > 1 {
		at.errorf("count", "a system job runs once on each node, so its count is 0 or 1, not %d", group.Count)
	}
	if jobType == model.System && group.Scaling != nil {
		at.errorf("scaling", "a system job runs once on each node; remove the block")
	}
	at.moot(jobType == model.SysBatch && group.Count > 1, "count", "a sysbatch job runs once on each node")
	if group.MaxRunDuration > 0 {
		requireBatch(jobType, at.in("max_run_duration"))
	}
}

func compileScaling(in *api.ScalingPolicy, count int, group place) *model.Scaling {
	if in == nil {
		return nil
	}
	at := group.in("scaling")
	oneOf(at, "type", in.Type, api.ScalingPolicyTypeHorizontal)
	if in.Max == nil {
		at.errorf("max", "is required")
		return nil
	}
	scaling := &model.Scaling{
		Min:     int(within(at, "min", *in.Min, 0, model.MaxCount)),
		Max:     int(min(atLeast(at, "max", *in.Max, *in.Min), model.MaxCount)),
		Enabled: *in.Enabled,
	}
	if scaling.Min <= scaling.Max && (count < scaling.Min || count > scaling.Max) {
		group.errorf("count", "%d is outside the scaling block's min of %d and max of %d", count, scaling.Min, scaling.Max)
	}
	if len(in.Policy) > 0 {
		scaling.Policy = compileFreeForm(in.Policy, at, "policy")
	}
	return scaling
}

func compileFreeForm(settings map[string]any, at place, setting string) json.RawMessage {
	if settings == nil {
		return json.RawMessage("{}")
	}
	text, err := json.Marshal(settings)
	if err != nil {
		at.errorf(setting, "cannot be written as JSON: %v", err)
	}
	return text
}

func compileDisk(in *api.EphemeralDisk, at place) model.EphemeralDisk {
	return model.EphemeralDisk{
		SizeMB:  within(at, "size", *in.SizeMB, minDiskMB, maxAmount),
		Sticky:  *in.Sticky || *in.Migrate,
		Migrate: *in.Migrate,
	}
}

const noConsul = "services and keys are Caravan's own, and no Consul is contacted"

func checkConsul(in *api.Consul, at place) {
	at.moot(in != nil && *in != api.Consul{Cluster: "default"}, "consul", noConsul)
}
