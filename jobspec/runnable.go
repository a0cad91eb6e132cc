package jobspec

import (
	"reflect"
	"slices"
	"strings"

	"caravan/model"
)

// TaskCheck finds what would keep a task from starting on any node, by the code that would fail there. That code
// lies above this package, so the caller supplies it. The paths of the problems start at the task.
type TaskCheck func(job *model.Job, group *model.Group, task *model.Task) (warnings, errors Problems)

// checkRunnable reports what each block allows by itself, but could not run.
func checkRunnable(job *model.Job, drivers Drivers, at place) {
	if !inheritedMetaFits(job) {
		at.errorf("meta", "comes to more than %d MiB, counted once for each task that inherits it", maxInheritedMeta>>20)
		return
	}
	checkWorkflow(job, at)
	for _, group := range job.Groups {
		groupAt := at.named("group", group.Name)
		if !groupAt.in("network").hasErrors() {
			checkServiceAddresses(group, drivers, groupAt)
		}
		for _, task := range group.Tasks {
			here, check := groupAt.named("task", task.Name), drivers[task.Driver].CheckTask
			if check == nil || here.hasErrors() || at.findings.full() { // one mistake is not reported twice
				continue
			}
			here.moot(task.PayloadFile != "" && job.Parameterized == nil, "dispatch_payload", "the job is not parameterized")
			warnings, errors := check(job, group, task)
			for _, warning := range warnings {
				here.warnf(warning.Path, "%s", warning.Message)
			}
			for _, problem := range errors {
				here.errorf(problem.Path, "%s", problem.Message)
			}
		}
	}
}

// hasErrors reports whether anything in a block has been found wrong.
func (p place) hasErrors() bool {
	return slices.ContainsFunc(p.findings.errors, func(found Problem) bool { return strings.HasPrefix(found.Path, p.path) })
}

// maxInheritedMeta bounds the work of resolving each task's environment.
const maxInheritedMeta = 4 * MaxFileSize

func inheritedMetaFits(job *model.Job) bool {
	const keySize = 32 // beside its text
	m := meter{left: maxInheritedMeta}
	for _, group := range job.Groups {
		for i := 0; i < len(group.Tasks) && m.left >= 0; i++ {
			m.add(reflect.ValueOf([]map[string]string{job.Meta, group.Meta}))
			m.left -= keySize * (len(job.Meta) + len(group.Meta))
		}
	}
	return m.left >= 0
}

// checkServiceAddresses refuses a service or check that asks for an address which its alloc or task will not have.
func checkServiceAddresses(group *model.Group, drivers Drivers, groupAt place) {
	bridged := group.Network.Mode == model.BridgeNetworking
	seen := map[string]int{} // how many services of each task have come before
	for _, service := range group.Services {
		at, ownAddress := groupAt, bridged
		if task := group.Task(service.Task); task != nil {
			at, ownAddress = groupAt.named("task", task.Name), bridged || drivers[task.Driver].Traits.OwnNetwork
		}
		at = at.nth("service", seen[service.Task])
		seen[service.Task]++
		require := func(mode model.AddressMode, at place) {
			if !ownAddress && (mode == model.AddressAlloc || mode == model.AddressDriver) {
				at.errorf("address_mode", `%q needs a network of mode "bridge"; on the host's network use "host"`, mode)
			}
		}
		require(service.AddressMode, at)
		for i, check := range service.Checks {
			if check.Type != model.ScriptCheck {
				require(check.AddressMode, at.nth("check", i))
			}
		}
	}
}
