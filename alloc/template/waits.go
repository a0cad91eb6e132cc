package template

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	"caravan/model"
)

// miss notes a value without which the rendering is worthless.
func (r *rendering) miss(what string) {
	r.missing = append(r.missing, model.Wait{Kind: model.WaitForValue, For: r.secrets.redact(what)})
}

// AwaitValues returns once no template lacks a value, or ctx has ended. It writes nothing, and is for a task that has
// no folder yet. So it follows a template only as far as its first error, or the first file that it reads.
func AwaitValues(ctx context.Context, task Task, specs []model.Template, source Source) {
	task.Watch = func(*os.File) (<-chan struct{}, func(), error) { return nil, nil, errors.ErrUnsupported }
	s := New(task, specs, source)
	defer s.Close()
	for {
		var missing []model.Wait
		for _, f := range s.files {
			_, _ = f.render(ctx, beforeStart)
			missing = append(missing, f.missing...)
		}
		s.waits.report(missing)
		if len(missing) == 0 {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		}
	}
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
