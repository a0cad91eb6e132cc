package sim_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"caravan/agent/config"
	"caravan/cluster"
	"caravan/model"
	"caravan/sim"
	"caravan/store"
)

func TestARestartMovesStewardshipAndNothingElseUntilTheGraceIsOver(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		original := run(w, sim.Job{Name: "web", Count: 3})
		steward := w.Nodes()[0].Steward("web")
		steward.Stop()
		time.Sleep(model.RestartGrace - time.Second)
		w.Expect(w.Others(steward)[0].Steward("web") != steward, "the stewardship has not moved")
		steward.Start()
		w.Converge()
		expectUntouched(w, "web", original)

		steward.Stop()
		awaitCount(w, model.RestartGrace+10*time.Second, "web", 4)
	})
}

func TestABlipOfTwoSecondsMovesNothing(t *testing.T) {
	sim.Run(t, 3, sim.Options{Gentle: true, Latency: 10 * time.Millisecond}, func(w *sim.World) {
		original := run(w, sim.Job{Name: "web", Count: 3})
		for i := range 15 {
			w.Nodes()[i%3].Stall(2 * time.Second)
			time.Sleep(3*time.Second + time.Duration(i)*37*time.Millisecond)
		}
		expectUntouched(w, "web", original)
	})
}

func TestAShutdownHandsServicesOverWithoutADip(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		leaving := run(w, sim.Job{Name: "web", Count: 3})[0].Node
		run(w, sim.Job{Name: "db", InGroup: on(leaving)})
		done := make(chan struct{})
		go func() {
			defer close(done)
			leaving.ShutDown()
		}()
		for range 1000 {
			w.Expect(len(w.Running("web")) >= 3, "web is down to %v", w.Running("web"))
			time.Sleep(time.Millisecond)
		}
		<-done
		expectCount(w, "web", 3)
		expectCount(w, "db", 1)
		leaving.Start()
		w.Converge()
		w.Expect(stateOf(leaving, leaving).Eligible(), "the machine was left ineligible")
	})
}

func TestADrainWaitsForTheTasksOfAPurgedJob(t *testing.T) {
	sim.Run(t, 1, sim.Options{}, func(w *sim.World) {
		n := run(w, sim.Job{Name: "web", Lingers: time.Second})[0].Node
		w.Must(n.Purge("web"))
		w.Must(n.Drain(n, new(model.Drain)))
		w.Await(5*time.Second, "the drain to end", func() bool { return stateOf(n, n).Control.Drain == nil })
		w.Expect(stateOf(n, n).Usage.Allocs == 0, "the drain has ended before the task")
	})
}

func TestARebootedNodeGoesOnAloneAfterTenSeconds(t *testing.T) {
	sim.Run(t, 2, sim.Options{}, func(w *sim.World) {
		home := run(w, sim.Job{Name: "db", InGroup: sim.NeverReplace})[0].Node
		w.Others(home)[0].CutPower()
		home.CutPower()
		home.Start()
		time.Sleep(9 * time.Second)
		expectCount(w, "db", 0)
		awaitCount(w, 2*time.Second, "db", 1)
	})
}

func TestARebootedNodeLeavesItsStandInsAlone(t *testing.T) {
	sim.Run(t, 3, sim.Options{Latency: 10 * time.Millisecond}, func(w *sim.World) {
		for _, n := range w.Nodes() {
			run(w, sim.Job{Name: n.Name, InGroup: on(n)})
			n.CutPower()
			time.Sleep(settled)
			standIns := w.Running(n.Name)
			n.Start()
			w.Converge()
			w.Expect(slices.Equal(w.Running(n.Name), standIns), "%v has given way to %v", standIns, w.Running(n.Name))
		}
	})
}

func TestAKillIsNoFailureThoughTheAgentDiesBeforeItCanCommit(t *testing.T) {
	sim.Run(t, 1, sim.Options{DiskLatency: 20 * time.Millisecond}, func(w *sim.World) {
		n := w.Nodes()[0]
		p := run(w, sim.Job{Name: "db"})[0]
		go n.StopJob("db") //nolint:errcheck // The agent does not live to answer.
		n.CrashAt(sim.AfterSignal, nil)
		n.Start()
		w.Converge()
		cause := sim.Read(n, func(v *store.View) model.Cause { return v.Alloc(p.Alloc).Cause() })
		w.Expect(cause == model.CauseJobStopped, "the alloc ended as %q", cause)
	})
}

func TestAClusterReformsAtNewAddresses(t *testing.T) {
	for _, reboots := range []bool{false, true} {
		sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
			original := run(w, sim.Job{Name: "web", Count: 3, InGroup: sim.StaticPort})
			for _, n := range w.Nodes() {
				n.Crash()
				if reboots {
					n.CutPower()
				}
				n.Readdress()
			}
			for _, n := range w.Nodes() {
				n.Start()
			}
			w.Must(w.Nodes()[0].Submit(sim.Job{Name: "rival", InGroup: sim.StaticPort}))
			w.Converge()
			for _, p := range w.Running("web") {
				w.Expect(slices.ContainsFunc(original, func(o *sim.Process) bool { return o.Alloc == p.Alloc }), "%v is new", p)
				addr := stateOf(p.Node, p.Node).PeerAddr.Addr()
				w.Expect(!reboots || p.Spec().Ports[0].IP == addr, "%v listens on %v, not %v", p, p.Spec().Ports[0].IP, addr)
			}
			if !reboots {
				expectUntouched(w, "web", original)
			}
		})
	}
}

func TestACloneIsRefused(t *testing.T) {
	for _, size := range []int{1, 3} {
		sim.Run(t, size, sim.Options{}, func(w *sim.World) {
			original := run(w, sim.Job{Name: "web", Count: 3})
			clone := w.Nodes()[0].Clone()
			clone.Start()
			err := clone.Ended()
			w.Expect(errors.Is(err, cluster.ErrClone), "the clone ended with %v", err)
			w.Converge()
			expectUntouched(w, "web", original)
		})
	}
}

func TestACheckWithNoSayInHealthDoesNotHoldUpADrain(t *testing.T) {
	const service = `
service {
  name = "web"
  port = "p"
  check {
    type      = "tcp"
    interval  = "1s"
    timeout   = "1s"
    on_update = %q
  }
}
migrate {
  health_check     = %q
  min_healthy_time = "1s"
}
update { max_parallel = 0 }`
	for _, lines := range []string{fmt.Sprintf(service, "ignore", "checks"), fmt.Sprintf(service, "require_healthy", "task_states")} {
		sim.Run(t, 2, sim.Options{}, func(w *sim.World) {
			leaving := run(w, sim.Job{Name: "web", Count: 2, InGroup: sim.DynamicPort + lines})[0].Node
			w.Must(leaving.Drain(leaving, &model.Drain{}))
			w.Await(settled, "the drain to end", func() bool { return stateOf(leaving, leaving).Control.Drain == nil })
			expectCount(w, "web", 2)
		})
	}
}

func TestWordOfARestartsEndMayComeBeforeTheNodeItself(t *testing.T) {
	sim.Run(t, 3, sim.Options{Gentle: true}, func(w *sim.World) {
		original := run(w, sim.Job{Name: "web", Count: 3})
		far := w.Nodes()[0].Steward("web")
		back := w.Others(far)[0]
		back.Stop()
		time.Sleep(20 * time.Second)
		defer w.Cut([]*sim.Node{back}, []*sim.Node{far})()
		back.Start()
		<-back.Agent().Cluster().Settled()
		time.Sleep(100 * time.Millisecond)
		far.Agent().Cluster().CatchUp(context.Background())
		time.Sleep(settled)
		expectUntouched(w, "web", original)
	})
}

func TestAnAllocThatWasCollectedWhileTheDiskTookNoWritesStaysEnded(t *testing.T) {
	for _, c := range []struct {
		size   int
		cutOff bool
		end    func(*sim.Node, string) error
	}{
		{1, false, (*sim.Node).StopJob}, {1, false, (*sim.Node).Purge}, {2, false, (*sim.Node).StopJob}, {2, true, (*sim.Node).StopJob},
	} {
		sim.Run(t, c.size, sim.Options{}, func(w *sim.World) {
			w.Must(w.Nodes()[0].Submit(sim.Job{Name: "db"}))
			// The acceptance is on disk by now, and the start is not.
			time.Sleep(5 * time.Millisecond)
			task := w.Running("db")[0]
			home := task.Node
			mend := home.BreakDisk(syscall.ENOSPC)
			w.Must(c.end(home, "db"))
			awaitCollection(w, home)
			home.Crash()
			mend()
			if c.cutOff {
				defer w.Partition(home)()
			}
			home.Start()
			time.Sleep(settled)
			w.Expect(!slices.ContainsFunc(w.Started("db")[1:], func(p *sim.Process) bool { return p.Alloc == task.Alloc }),
				"the alloc has started again: %v", w.Started("db"))
		})
	}
}

func TestWorkThatFinishesWhileTheDiskTakesNoWritesIsDoneOnce(t *testing.T) {
	sim.Run(t, 1, sim.Options{}, func(w *sim.World) {
		home := w.Nodes()[0]
		w.Must(home.Submit(sim.Job{Name: "report", Type: model.Batch, RunsFor: time.Second}))
		time.Sleep(5 * time.Millisecond)
		mend := home.BreakDisk(syscall.ENOSPC)
		awaitCollection(w, home)
		home.Crash()
		mend()
		home.Start()
		time.Sleep(settled)
		w.Expect(len(w.Started("report")) == 1, "the work has had the tasks %v", w.Started("report"))
	})
}

func TestTicksGoOnWhileEachAgentInTurnIsStopped(t *testing.T) {
	for seed := range uint64(5) {
		sim.Run(t, 3, sim.Options{Seed: seed, Latency: time.Duration(seed) * time.Millisecond}, func(w *sim.World) {
			w.Must(w.Nodes()[0].Submit(sim.Job{Name: "clock", Type: model.Batch, RunsFor: time.Millisecond, InJob: sim.Every(1)}))
			for _, n := range w.Nodes() {
				awaitTick(w, 3*time.Second)
				n.Stop()
				awaitTick(w, 3*time.Second)
				n.Start()
				<-n.Agent().Cluster().Settled()
			}
		})
	}
}

func TestAStandInOutlivesAnOriginalThatDiedWhileItsAgentWasDown(t *testing.T) {
	for seed := range uint64(6) {
		sim.Run(t, 3, sim.Options{Seed: seed}, func(w *sim.World) {
			original := run(w, sim.Job{Name: "db", InGroup: `disconnect { reconcile = "keep_original" }`})[0]
			original.Node.Crash()
			original.Fail()
			awaitCount(w, model.RestartGrace+settled, "db", 1)
			time.Sleep(2 * time.Second)
			standIn := w.Running("db")
			// It has met its peers by the time that its driver answers.
			original.Node.SetDriverLatency(time.Second)
			original.Node.Start()
			time.Sleep(settled)
			w.Expect(slices.Equal(w.Running("db"), standIn), "%v has given way to %v", standIn, w.Running("db"))
		})
	}
}

func TestAForgottenAllocDoesNotStartInRoomThatHasBeenGivenAway(t *testing.T) {
	onePort := func(c *config.Config) { c.Client.MaxDynamicPort = c.Client.MinDynamicPort }
	for _, asks := range []sim.Job{{InGroup: sim.StaticPort}, {InGroup: sim.DynamicPort}, {MemoryMB: 600_000}} {
		for seed := range uint64(8) {
			sim.Run(t, 2, sim.Options{Seed: seed, Configure: onePort}, func(w *sim.World) {
				home := w.Nodes()[0]
				forgotten, rival := asks, asks
				forgotten.Name, forgotten.InGroup = "forgotten", on(home)+asks.InGroup+"\n"+sim.NeverReplace
				rival.Name = "rival"
				if seed%2 == 0 {
					// Its peer hears of the acceptance, which never reaches its own disk.
					home.SetDiskLatency(time.Second)
					go home.Submit(forgotten) //nolint:errcheck // The agent does not live to answer.
					time.Sleep(100 * time.Millisecond)
					home.Crash()
					home.SetDiskLatency(0)
				} else {
					run(w, forgotten)
					home.CutPower()
					home.DamageState(1, rand.New(rand.NewPCG(seed, 0)))
				}
				heal := w.Partition(home)
				home.Start()
				time.Sleep(settled)
				holder := run(w, rival)
				heal()
				time.Sleep(settled)
				expectUntouched(w, "rival", holder)
				expectCount(w, "forgotten", 1)
			})
		}
	}
}

func TestARebootedNodeFreesTheRoomOfAllocsThatPeersHaveCollected(t *testing.T) {
	for seed := range uint64(10) {
		sim.Run(t, 2, sim.Options{Seed: seed, Latency: time.Millisecond}, func(w *sim.World) {
			home := w.Nodes()[0]
			run(w, sim.Job{Name: "db", InGroup: on(home) + sim.StaticPort})
			mend := home.BreakDisk(syscall.EIO)
			w.Must(w.Others(home)[0].Purge("db"))
			awaitCollection(w, home)
			home.CutPower()
			mend()
			home.Start()
			time.Sleep(settled)
			run(w, sim.Job{Name: "web", Count: 2, InGroup: sim.StaticPort})
		})
	}
}

func TestAPurgedTaskHoldsItsRoomWhileTheDriverCannotListIt(t *testing.T) {
	sim.Run(t, 1, sim.Options{}, func(w *sim.World) {
		n := w.Nodes()[0]
		old := run(w, sim.Job{Name: "old", InGroup: sim.StaticPort + "\nshutdown_delay = \"1m\""})[0]
		w.Must(n.Purge("old"))
		n.Crash()
		mend := n.BreakListing()
		n.Start()
		w.Must(n.Submit(sim.Job{Name: "new", InGroup: sim.StaticPort}))
		time.Sleep(settled)
		report := sim.Read(n, func(v *store.View) *model.Report { return v.Report(old.Alloc) })
		w.Expect(report != nil && report.Live(), "the alloc reads ended while its task runs")
		expectCount(w, "old", 1)
		expectCount(w, "new", 0)

		mend()
		w.Converge()
		expectCount(w, "old", 0)
		expectCount(w, "new", 1)
	})
}
