package alloc

import (
	"slices"
	"testing"

	"caravan/model"
)

func TestPreStopRunsBeforeTheKillSignalWhetherOrNotItSucceeds(t *testing.T) {
	for _, code := range []int{0, 1} {
		simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
			main := w.group.Task("main")
			main.Meta = map[string]string{model.MetaPreStop: "leave"}
			main.Actions = []model.Action{{Name: "other", Command: "no"}, {Name: "leave", Command: "bye", Args: []string{"${NOMAD_TASK_NAME}"}}}
			w.driver.execExit = model.Exit{Code: code}
			w.script("main", act{stubborn: true})
			w.run()
			w.forget()
			w.order(model.CauseJobStopped)
			w.expect("0s exec bye main", "0s signal main")
			told := slices.ContainsFunc(w.report().Task("main").Events, func(e model.TaskEvent) bool { return e.Type == EventHookFailed })
			equal(t, "whether a failure is told of", told, code != 0)
		})
	}
}
