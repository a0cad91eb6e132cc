package sim_test

import (
	"testing"
	"time"

	"caravan/agent/config"
	"caravan/model"
	"caravan/sim"
)

func memoryOf100(c *config.Config) { c.Client.MemoryTotalMB = 100 }

func TestPreemptedWorkWaitsForItsDataAndReturns(t *testing.T) {
	sim.Run(t, 3, sim.Options{Configure: memoryOf100}, func(w *sim.World) {
		home := run(w, sim.Job{Name: "db", Storage: sim.StickyDisk, Lingers: time.Second, InJob: "priority = 20"})[0].Node
		onlyHome := "constraint {\n attribute = \"${node.unique.name}\"\n value = \"" + home.Name + "\"\n}"
		w.Must(home.Submit(sim.Job{Name: "agent", Type: model.System, InGroup: onlyHome}))
		time.Sleep(500 * time.Millisecond)
		home.Crash()
		home.Start()
		awaitCount(w, 10*time.Second, "agent", 1)
		time.Sleep(settled)
		expectCount(w, "db", 0)

		w.Must(home.StopJob("agent"))
		awaitCount(w, time.Second, "db", 1)
		w.Expect(w.Running("db")[0].Node == home, "it has returned as %v", w.Running("db"))
	})
}

func TestAServicePreemptsOnlyOnceThatIsSwitchedOn(t *testing.T) {
	sim.Run(t, 3, sim.Options{Configure: memoryOf100}, func(w *sim.World) {
		n := w.Nodes()[0]
		w.Must(n.Submit(sim.Job{Name: "filler", Type: model.Batch, Count: 3, InJob: "priority = 20"}))
		awaitCount(w, time.Second, "filler", 3)
		w.Must(n.Submit(sim.Job{Name: "web", Count: 2}))
		time.Sleep(settled)
		expectCount(w, "web", 0)

		w.Must(n.LetPreempt(model.Service))
		awaitCount(w, time.Second, "web", 2)
		time.Sleep(settled)
		expectCount(w, "filler", 1)
		w.Expect(len(w.Started("filler")) == 3, "the filler has had %v", w.Started("filler"))
	})
}

func TestANewVersionThatNeedsMoreRoomPreempts(t *testing.T) {
	sim.Run(t, 1, sim.Options{Configure: memoryOf100}, func(w *sim.World) {
		run(w, sim.Job{Name: "filler", MemoryMB: 50, InJob: "priority = 20"})
		agent := sim.Job{Name: "agent", Type: model.System, MemoryMB: 50}
		run(w, agent)
		agent.MemoryMB = 100
		w.Must(w.Nodes()[0].Submit(agent))
		time.Sleep(settled)
		expectCount(w, "filler", 0)
		w.Expect(w.Running("agent")[0].Spec().Resources.MemoryMB == 100, "it runs %v", w.Running("agent"))
	})
}
