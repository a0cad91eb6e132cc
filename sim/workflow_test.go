package sim_test

import (
	"strconv"
	"testing"
	"time"

	"caravan/model"
	"caravan/sim"
)

func TestALimitHoldsThroughAChangeOfSteward(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		n := w.Nodes()[0]
		w.Must(n.Submit(sim.Job{Name: "queue", Type: model.Batch, RunsFor: 20 * time.Second, InJob: sim.Parameterized + "\n" + sim.AtMost(2)}))
		for i := range 5 {
			w.Must(n.Dispatch("queue", strconv.Itoa(i)))
		}
		awaitCount(w, time.Second, "queue", 2)
		steward := n.Steward("queue")
		steward.Crash()
		time.Sleep(10 * time.Second)
		w.Expect(len(w.Started("queue")) == 2, "under a new steward, %v have started", w.Started("queue"))
		steward.Start()
		w.Await(time.Minute, "all five", func() bool {
			w.Expect(len(w.Running("queue")) <= 2, "%v run at once", w.Running("queue"))
			return len(w.Started("queue")) == 5
		})
	})
}

// Time is simulated, so this counts the waits and the trips between nodes, and not the work.
func TestWorkStartsPromptlyAfterWhatItWaitedFor(t *testing.T) {
	const runsFor, promptly = time.Second, 20 * time.Millisecond
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		n := w.Nodes()[0]
		w.Must(n.Submit(sim.Job{Name: "web", InJob: sim.After("migrate")}))
		w.Must(n.Submit(sim.Job{Name: "migrate", Type: model.Batch, RunsFor: runsFor}))
		w.Must(n.Submit(sim.Job{Name: "queue", Type: model.Batch, RunsFor: runsFor, InJob: sim.Parameterized + "\n" + sim.AtMost(1)}))
		w.Must(n.Dispatch("queue", "1"))
		w.Must(n.Dispatch("queue", "2"))
		w.Await(5*time.Second, "both", func() bool { return len(w.Started("web")) == 1 && len(w.Started("queue")) == 2 })
		for _, pair := range [][]*sim.Process{{w.Started("migrate")[0], w.Started("web")[0]}, w.Started("queue")} {
			gap := pair[1].Started.Sub(pair[0].Started) - runsFor
			t.Logf("%v starts %v after %v has ended", pair[1], gap, pair[0])
			w.Expect(0 <= gap && gap < promptly, "%v starts %v after %v has ended", pair[1], gap, pair[0])
		}
	})
}
