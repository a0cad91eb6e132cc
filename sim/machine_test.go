package sim_test

import (
	"testing"
	"time"

	"caravan/model"
	"caravan/sim"
)

// giveUp is a little more than it takes to give up a machine that does not answer.
const giveUp = 3500 * time.Millisecond

func expectSeenAs(w *sim.World, subject *sim.Node, liveness model.Liveness, agentDown bool) {
	for _, n := range w.Others(subject) {
		seen := stateOf(subject, n)
		w.Expect(seen.Liveness == liveness && seen.AgentDown == agentDown,
			"%v takes %v for %v, and AgentDown is %t", n, subject, seen.Liveness, seen.AgentDown)
	}
}

// withAndWithoutARelay plays a scenario in which all nodes reach the first directly, and again with one that cannot.
func withAndWithoutARelay(t *testing.T, play func(w *sim.World, first *sim.Node)) {
	for _, relayed := range []bool{false, true} {
		sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
			if relayed {
				defer w.Cut(w.Nodes()[:1], w.Nodes()[1:2])()
				time.Sleep(settled)
			}
			play(w, w.Nodes()[0])
		})
	}
}

func TestAMachineThatRefusesConnectionsGetsTheGraceOfARestart(t *testing.T) {
	withAndWithoutARelay(t, func(w *sim.World, home *sim.Node) {
		original := run(w, sim.Job{Name: "web", Count: 3})
		home.Crash()
		time.Sleep(giveUp)
		for range 55 {
			expectSeenAs(w, home, model.Away, true)
			time.Sleep(time.Second)
		}
		expectUntouched(w, "web", original)
		time.Sleep(giveUp)
		expectSeenAs(w, home, model.Unreachable, true)
		expectCount(w, "web", 4)

		home.CutPower()
		time.Sleep(settled)
		expectSeenAs(w, home, model.Unreachable, true)
		home.Start()
		time.Sleep(settled)
		expectSeenAs(w, home, model.Reachable, false)
	})
}

func TestAMachineThatStopsAnsweringIsGivenUpAtOnce(t *testing.T) {
	for _, crashedBefore := range []time.Duration{0, time.Second, 20 * time.Second} {
		withAndWithoutARelay(t, func(w *sim.World, home *sim.Node) {
			home.Crash()
			time.Sleep(crashedBefore)
			home.CutPower()
			time.Sleep(giveUp)
			expectSeenAs(w, home, model.Unreachable, crashedBefore > 0)
		})
	}
}

func TestAMachineThatIsBootingGetsNoGrace(t *testing.T) {
	withAndWithoutARelay(t, func(w *sim.World, home *sim.Node) {
		home.CutPower()
		time.Sleep(giveUp)
		home.PowerOn()
		time.Sleep(settled)
		expectSeenAs(w, home, model.Unreachable, true)
	})
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		home := w.Nodes()[0]
		home.ShutDown()
		home.PowerOn()
		time.Sleep(giveUp)
		expectSeenAs(w, home, model.Unreachable, true)
	})
}

func TestACrashedAgentsJobsGetANewStewardAtOnce(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		run(w, sim.Job{Name: "web", Count: 3})
		steward := w.Nodes()[0].Steward("web")
		steward.Crash()
		other, began := w.Others(steward)[0], time.Now()
		w.Must(other.Submit(sim.Job{Name: "web", Count: 4}))
		awaitCount(w, giveUp-time.Since(began), "web", 4)
	})
}
