package taskenv

import (
	"slices"
	"strconv"
	"strings"

	"caravan/model"
)

// Cores returns a task's share of the cores that its alloc holds. Tasks that can run at the same time get
// different ones; as in model.Group.Needs, those that cannot may share.
func Cores(a *model.Alloc, task *model.Task) []int {
	if task.Resources.Cores == 0 {
		return nil
	}
	// Prestart sidecars run through two phases, so they come first in both.
	spans := func(t *model.Task) bool { return t.Hook == model.Prestart && t.Sidecar }
	phase := func(t *model.Task) model.Hook {
		if t.Hook == model.Poststart {
			return model.Main
		}
		return t.Hook
	}
	from, earlier := 0, true
	for _, other := range a.GroupSpec().Tasks {
		earlier = earlier && other.Name != task.Name
		alike := spans(other) == spans(task) && phase(other) == phase(task)
		if alike && earlier || spans(other) && !spans(task) && task.Hook != model.Poststop {
			from += other.Resources.Cores
		}
	}
	held := a.Report.Grant.CoreIDs
	return held[min(from, len(held)):min(from+task.Resources.Cores, len(held))]
}

// cpuList writes cores as the kernel's cpusets do, such as "0-2,7".
func cpuList(cores []int) string {
	cores = slices.Sorted(slices.Values(cores))
	var ranges []string
	for len(cores) > 0 {
		n := 1
		for n < len(cores) && cores[n] == cores[0]+n {
			n++
		}
		text := strconv.Itoa(cores[0])
		if n > 1 {
			text += "-" + strconv.Itoa(cores[n-1])
		}
		ranges, cores = append(ranges, text), cores[n:]
	}
	return strings.Join(ranges, ",")
}
