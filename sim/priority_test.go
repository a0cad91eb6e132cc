package sim_test

import (
	"strconv"
	"testing"
	"time"

	"caravan/agent/config"
	"caravan/sim"
)

// roomForOne gives a cluster the memory for one task of 100 MB, on its first node.
func roomForOne(c *config.Config) {
	c.Client.MemoryTotalMB = 1
	if c.Name == "n1" {
		c.Client.MemoryTotalMB = 100
	}
}

func TestFreedRoomWaitsForTheMostImportantWorkThoughItsStewardIsSlow(t *testing.T) {
	sim.Run(t, 3, sim.Options{Configure: roomForOne}, func(w *sim.World) {
		home := w.Nodes()[0]
		// submitNear submits jobs of ever new names until one has, or has not, the node with the room for its steward.
		submitNear := func(near bool, job sim.Job) string {
			for base, i := job.Name, 0; ; i++ {
				job.Name = base + strconv.Itoa(i)
				w.Must(home.Submit(job))
				if (home.Steward(job.Name) == home) == near {
					return job.Name
				}
				w.Must(home.Purge(job.Name))
			}
		}
		holder := submitNear(true, sim.Job{Name: "holder"})
		awaitCount(w, time.Second, holder, 1)
		routine := submitNear(true, sim.Job{Name: "routine", InJob: "priority = 20"})
		urgent := submitNear(false, sim.Job{Name: "urgent", InJob: "priority = 90"})

		heal := w.Partition(home.Steward(urgent))
		w.Must(home.StopJob(holder))
		time.Sleep(1500 * time.Millisecond)
		heal()
		awaitCount(w, 2*time.Second, urgent, 1)
		w.Expect(len(w.Started(routine)) == 0, "the routine job has had %v", w.Started(routine))
	})
}

func TestImportantWorkThatCannotFitHoldsNothingUp(t *testing.T) {
	sim.Run(t, 3, sim.Options{Configure: roomForOne}, func(w *sim.World) {
		home := w.Nodes()[0]
		run(w, sim.Job{Name: "holder"})
		for i := range 4 {
			w.Must(home.Submit(sim.Job{Name: "huge" + strconv.Itoa(i), MemoryMB: 1000, InJob: "priority = 9" + strconv.Itoa(i)}))
		}
		w.Must(home.Submit(sim.Job{Name: "routine"}))
		w.Must(home.StopJob("holder"))
		awaitCount(w, 100*time.Millisecond, "routine", 1)
	})
}
