package scheduler_test

import (
	"strings"
	"testing"

	"caravan/model"
	"caravan/scheduler"
)

func TestWhyQuotesTheFailureItself(t *testing.T) {
	failure := model.TaskEvent{Type: "Driver Failure", Message: "no such command"}
	for want, c := range map[string]struct {
		last  model.TaskEvent
		cause model.Cause
	}{
		"a task failed (t: no such command. No use)": {
			model.TaskEvent{Type: model.EventNotRestarting, Message: "No use", FailsTask: true}, model.CauseTaskFailed,
		},
		"it was found unhealthy (t: Too late)": {
			model.TaskEvent{Type: model.EventUnhealthy, Message: "Too late"}, model.CauseJobStopped,
		},
	} {
		w := newWorld(t)
		w.addNode("n1", parseOptions())
		w.submit(parseOptions("count=1"))
		w.settle()
		id := w.allocs()[0].ID
		w.end(id, c.cause)
		w.report(id, func(r *model.Report) {
			r.Health.Verdict = model.Unhealthy
			r.Tasks = []model.TaskState{{Name: "t", Events: []model.TaskEvent{failure, c.last}}}
		})
		if got := scheduler.Why(w.input()).Allocs[0].Sentence; !strings.Contains(got, want) {
			t.Errorf("no %q in %q", want, got)
		}
	}
}
