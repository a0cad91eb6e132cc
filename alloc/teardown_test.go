package alloc

import (
	"context"
	"os"
	"testing"
	"time"

	"caravan/model"
)

// removeTasks has a new agent, which gives the alloc no runner, remove its tasks.
func (w *world) removeTasks() <-chan error {
	w.shutDown()
	w.forget()
	w.runner = nil
	done := make(chan error, 1)
	go func() { done <- NewNode(w.config).RemoveTasks(context.Background(), w.alloc.ID) }()
	return done
}

func TestTasksWithoutARunnerAreGoneOnlyWhenTheDriverSaysSo(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		w.script("main", act{stubborn: true})
		w.run()
		w.driver.locked(func() { w.driver.down = true })
		done := w.removeTasks()
		w.pass(time.Hour)
		equal(w.t, "answers while the driver is down", len(done), 0)

		w.driver.locked(func() { w.driver.down = false })
		w.must(<-done)
		equal(w.t, "processes left", len(w.driver.processes), 0)
		equal(w.t, "the noted cause", w.noted().Cause, model.CauseInterrupted)
	})
}

func TestAnAllocThatNoDriverKnowsIsTornDownToo(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		w.group.Network.Mode = model.BridgeNetworking
		w.script("main", act{pulls: time.Hour})
		w.run()
		w.must(os.WriteFile(w.path("main/secrets/key"), nil, 0o600))
		w.must(<-w.removeTasks())
		equal(w.t, "its network is left", w.driver.sandboxed, false)
		w.must(os.Remove(w.path("main/secrets")))
	})
}
