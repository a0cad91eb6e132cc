package sim_test

import (
	"strconv"
	"testing"
	"time"

	"caravan/health"
	"caravan/model"
	"caravan/sim"
)

const year = 365 * 24 * time.Hour

// wrongClocks are those of a board that has booted in 1970, given that a bubble starts in 2000, and one a year ahead.
func wrongClocks() []time.Duration { return []time.Duration{-30 * year, year} }

func TestANodeWithAWrongClockJoinsAndCannotMakeItsWritesUnbeatable(t *testing.T) {
	for _, skew := range wrongClocks() {
		sim.Run(t, 2, sim.Options{}, func(w *sim.World) {
			wrong := w.NewNode()
			wrong.SetClock(skew)
			wrong.Start()
			w.Converge()
			w.Await(settled, "status to name the skew", func() bool { return hasCondition(wrong, health.ClockSkew) })

			run(w, sim.Job{Name: "web", Count: 2})
			for turn, n := range []*sim.Node{wrong, w.Nodes()[0], wrong} {
				heal := w.Partition(n)
				w.Must(n.SetVariable("x", strconv.Itoa(turn)))
				w.Must(n.Scale("web", 3+turn))
				heal()
				w.Converge()
				w.Expect(w.Nodes()[1].Variable("x") == strconv.Itoa(turn), "the write of %v has lost", n)
				expectCount(w, "web", 3+turn)
			}
		})
	}
}

func TestAStewardWithAWrongClockFiresEachTickOnTime(t *testing.T) {
	for _, skew := range wrongClocks() {
		sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
			n := w.Nodes()[0]
			w.Must(n.Submit(sim.Job{Name: "cron", Type: model.Batch, RunsFor: time.Second, InJob: sim.Every(5)}))
			steward := n.Steward("cron")
			steward.SetClock(skew)
			time.Sleep(30 * time.Second)
			steward.SetClock(0)
			time.Sleep(30 * time.Second)
			ticks := w.Started("cron")
			w.Expect(len(ticks) == 12, "the ticks are %v", ticks)
			for _, p := range ticks {
				due := strconv.FormatInt(p.Started.Unix(), 10)
				w.Expect(p.Job.ID == "cron"+model.PeriodicMarker+due, "%v ran at %s", p, due)
			}
		})
	}
}

func TestAScheduleThatIsSubmittedCutOffAndByAClockThatIsAheadStartsOnTime(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		alone := w.Nodes()[0]
		heal := w.Partition(alone)
		alone.Crash()
		alone.SetClock(time.Hour)
		alone.Start()
		w.Must(alone.Submit(sim.Job{Name: "cron", Type: model.Batch, RunsFor: time.Second, InJob: sim.Every(5)}))
		alone.SetClock(0)
		heal()
		w.Await(settled, "a tick", func() bool { return len(w.Started("cron")) > 0 })
	})
}

func TestAScheduleIsLeftAloneWhileEveryClockIsBehind(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		w.Must(w.Nodes()[0].Submit(sim.Job{Name: "cron", Type: model.Batch, InJob: `periodic { crons = ["@yearly"] }`}))
		for _, skew := range []time.Duration{-30 * 365 * 24 * time.Hour, 0} {
			for _, n := range w.Nodes() {
				n.SetClock(skew)
			}
			time.Sleep(2 * time.Minute)
		}
		w.Expect(len(w.Started("cron")) == 0, "it has fired %v", w.Started("cron"))
	})
}
