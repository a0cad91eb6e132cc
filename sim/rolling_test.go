package sim_test

import (
	"testing"
	"time"

	"caravan/sim"
)

func TestRestartsRollThoughEveryAgentCrashesOnTheWay(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		run(w, sim.Job{Name: "web", Count: 3, Lingers: 300 * time.Millisecond, InTask: sim.ReadsSecret})
		time.Sleep(settled)
		w.Must(w.Nodes()[0].SetVariable(sim.SecretPath, "new"))
		for step := range 300 {
			if step%20 == 5 && step < 60 {
				n := w.Nodes()[step/20]
				n.Crash()
				n.Start()
			}
			w.Expect(len(w.Running("web")) >= 2, "only %v run", w.Running("web"))
			time.Sleep(50 * time.Millisecond)
		}
		expectCount(w, "web", 3)
		w.Expect(len(w.Started("web")) == 6, "these have started: %v", w.Started("web"))
	})
}
