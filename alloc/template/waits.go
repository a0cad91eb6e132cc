package template

import (
	"cmp"
	"slices"

	"caravan/model"
)

// miss notes a value without which the rendering is worthless.
func (r *rendering) miss(what string) {
	r.missing = append(r.missing, model.Wait{Kind: model.WaitForValue, For: r.secrets.redact(what)})
}

// waitReporter tells a task's Waiting of each change in what its templates lack.
type waitReporter struct {
	task *Task
	told []model.Wait
}

func (w *waitReporter) report(waits []model.Wait) {
	waits = slices.Compact(slices.SortedFunc(slices.Values(waits), func(a, b model.Wait) int { return cmp.Compare(a.For, b.For) }))
	if !slices.Equal(waits, w.told) && w.task.Waiting != nil {
		w.told = waits
		w.task.Waiting(waits)
	}
}
