package sim_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"caravan/agent/config"
	"caravan/agent/steward"
	"caravan/cluster"
	"caravan/health"
	"caravan/model"
	"caravan/sim"
	"caravan/store"
)

func TestAJobThatWasStoppedInAPartitionStartsAsItWasStopped(t *testing.T) {
	sim.Run(t, 2, sim.Options{}, func(w *sim.World) {
		job := sim.Job{Name: "web", Count: 2}
		run(w, job)
		editor, stopper := w.Nodes()[0], w.Nodes()[1]
		heal := w.Partition(editor)
		time.Sleep(5 * time.Second)
		job.Edition++
		w.Must(editor.Submit(job))
		time.Sleep(time.Second)
		w.Must(stopper.StopJob("web"))
		heal()
		w.Converge()
		// Both sides have made a version of this number.
		stopped := editor.Job("web")
		w.Must(editor.Do("start", "web", steward.Request{Revert: &steward.Revert{Version: stopped.Version}}))
		w.Await(5*time.Second, "both replicas", func() bool { return len(w.Running("web")) == 2 })
		if started := editor.Job("web"); started.Group("g").RunDigest != stopped.Group("g").RunDigest {
			t.Error("the job has started with the edit that lost")
		}
	})
}

func TestADeadNodesReplicasRunElsewhereWithinFourSecondsAndItsSingletonsWithinSixteen(t *testing.T) {
	for _, size := range []int{2, 3, 9} {
		for phase := range 5 {
			sim.Run(t, size, sim.Options{Latency: time.Millisecond, DiskLatency: 20 * time.Millisecond}, func(w *sim.World) {
				dead := run(w, sim.Job{Name: "db"})[0].Node
				run(w, sim.Job{Name: "web", Count: size})
				// The death may come at any point between two pings.
				time.Sleep(5*time.Second + time.Duration(phase)*100*time.Millisecond)
				dead.CutPower()
				time.Sleep(4 * time.Second)
				expectCount(w, "web", size)
				time.Sleep(10 * time.Second)
				expectCount(w, "db", 0)
				time.Sleep(2 * time.Second)
				expectCount(w, "db", 1)
			})
		}
	}
}

func TestEachSideRunsAReplicatedServiceAndHealingLeavesTheCount(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		run(w, sim.Job{Name: "web", Count: 3})
		heal := w.Partition(w.Nodes()[0])
		awaitCount(w, settled, "web", 6)
		heal()
		w.Converge()
		expectCount(w, "web", 3)
	})
}

func TestHealingStartsNothingThoughLinksComeBackOneByOne(t *testing.T) {
	for seed := range uint64(12) {
		sim.Run(t, 3, sim.Options{Seed: seed, Latency: time.Millisecond}, func(w *sim.World) {
			run(w, sim.Job{Name: "web", Count: 6, InGroup: `disconnect { reconcile = "keep_original" }`})
			nodes := w.Nodes()
			healFirst, healSecond := w.Cut(nodes[:1], nodes[1:2]), w.Cut(nodes[:1], nodes[2:])
			awaitCount(w, settled, "web", 12)
			time.Sleep(10*time.Second + time.Duration(seed)*417*time.Millisecond)
			before := len(w.Started("web"))
			healFirst()
			time.Sleep(6 * time.Second)
			healSecond()
			w.Converge()
			w.Expect(len(w.Started("web")) == before, "it has started %v", w.Started("web")[before:])
		})
	}
}

func TestAMinorityHoldsWorkUntilTheOthersAreForgotten(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		home := run(w, sim.Job{Name: "db"})[0].Node
		other, survivor := w.Others(home)[0], w.Others(home)[1]
		home.Retire()
		other.Retire()
		time.Sleep(settled)
		expectCount(w, "db", 0)
		reason := held(survivor, "db")
		w.Expect(strings.Contains(reason, "agent node forget "+home.Name), "the work is held because %q", reason)
		w.Expect(hasCondition(survivor, health.WorkHeld), "status does not show the held work")

		w.Must(survivor.Forget(home))
		awaitCount(w, time.Second, "db", 1)
		w.Await(5*time.Second, "the condition to clear", func() bool { return !hasCondition(survivor, health.WorkHeld) })
	})
}

func TestOnlyAMajorityReplacesAnAllocThatFailedBeforeThePartition(t *testing.T) {
	for loner := range 2 {
		sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
			first := run(w, sim.Job{Name: "db"})[0]
			first.Fail()
			time.Sleep(time.Second)
			w.Partition(w.Others(first.Node)[loner])
			time.Sleep(settled)
			expectCount(w, "db", 1)
		})
	}
}

func TestReplaceFalseWaitsForLostAfter(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		home := w.Nodes()[1]
		run(w, sim.Job{Name: "never", InGroup: on(home) + sim.NeverReplace})
		run(w, sim.Job{Name: "later", InGroup: on(home) + "disconnect {\n replace = false\n lost_after = \"1m\"\n}"})
		home.CutPower()
		time.Sleep(59 * time.Second)
		expectCount(w, "later", 0)
		awaitCount(w, 3*time.Second, "later", 1)
		time.Sleep(time.Minute)
		expectCount(w, "never", 0)
	})
}

func TestStopOnClientAfterEndsTheOriginalBeforeItsStandInStarts(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		original := run(w, sim.Job{Name: "db", InGroup: `disconnect { stop_on_client_after = "10s" }`})[0]
		heal := w.Partition(original.Node)
		time.Sleep(9 * time.Second)
		expectUntouched(w, "db", []*sim.Process{original})
		w.Await(settled, "a stand-in", func() bool { return len(w.Started("db")) > 1 })
		w.Expect(!slices.Contains(w.Running("db"), original), "the original runs beside its stand-in")
		time.Sleep(settled)
		w.Expect(len(w.Started("db")) == 2, "the side without a majority has started it again: %v", w.Started("db"))
		heal()
		w.Converge()
	})
}

func TestTakeoverAlwaysNeedsNoMajority(t *testing.T) {
	always := func(c *config.Config) { c.Cluster.Takeover = config.Always }
	sim.Run(t, 3, sim.Options{Configure: always}, func(w *sim.World) {
		home := run(w, sim.Job{Name: "db"})[0].Node
		w.Must(home.Submit(sim.Job{Name: "cron", Type: model.Batch, RunsFor: time.Second, InJob: sim.Every(5)}))
		home.CutPower()
		w.Others(home)[0].CutPower()
		awaitCount(w, 16*time.Second, "db", 1)
		before := len(w.Started("cron"))
		time.Sleep(settled)
		w.Expect(len(w.Started("cron")) >= before+4, "the ticks are %v", w.Started("cron"))
	})
}

func TestOfTwoNodesOnlyTheOlderFiresTicksAlone(t *testing.T) {
	sim.Run(t, 2, sim.Options{}, func(w *sim.World) {
		older := oldest(w)
		younger := w.Others(older)[0]
		w.Must(older.Submit(sim.Job{Name: "cron", Type: model.Batch, RunsFor: time.Second, InJob: sim.Every(5)}))
		heal := w.Partition(older)
		time.Sleep(time.Minute)
		ticks := w.Started("cron")
		w.Expect(len(ticks) == 12, "the ticks are %v", ticks)
		w.Expect(!slices.ContainsFunc(ticks, func(p *sim.Process) bool { return p.Node == younger }), "the younger node has fired")
		w.Expect(strings.Contains(held(younger, "cron"), "agent node forget"), "the tick is held because %q", held(younger, "cron"))
		heal()
		w.Converge()
	})
}

func TestACutBetweenTwoNodesIsRelayedAndMovesNothing(t *testing.T) {
	sim.Run(t, 3, sim.Options{Gentle: true}, func(w *sim.World) {
		original := run(w, sim.Job{Name: "web", Count: 3})
		a := w.Nodes()[0].Steward("web")
		b, relay := w.Others(a)[0], w.Others(a)[1]
		heal := w.Cut([]*sim.Node{a}, []*sim.Node{b})
		w.Must(a.SetVariable("x", "1"))
		time.Sleep(settled)
		peer := a.Agent().Cluster().Standing().Node(b.ID)
		w.Expect(peer.Liveness == model.Reachable && peer.Relay == relay.ID, "the peer is %v through %q", peer.Liveness, peer.Relay)
		w.Expect(b.Variable("x") == "1", "the write has not come through")

		heal()
		w.Await(settled, "a direct link", func() bool { return a.Agent().Cluster().Standing().Node(b.ID).Relay == "" })
		w.Converge()
		expectUntouched(w, "web", original)
	})
}

func TestAMajorityDropsANodeAfterTenMinutes(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		gone, majority := w.Nodes()[0], w.Nodes()[1]
		heal := w.Partition(gone)
		time.Sleep(cluster.DropAfter - time.Second)
		w.Expect(len(roster(majority)) == 3, "it was dropped early")
		time.Sleep(5 * time.Second)
		w.Expect(!slices.Contains(roster(majority), gone.ID), "it was not dropped")
		w.Expect(len(roster(gone)) == 3, "the minority has changed its roster")
		heal()
		w.Converge()
	})
}

func TestTwoNodesThatHaveGivenEachOtherUpMergeUnaided(t *testing.T) {
	sim.Run(t, 2, sim.Options{}, func(w *sim.World) {
		older := oldest(w)
		younger := w.Others(older)[0]
		run(w, sim.Job{Name: "web", Count: 2})
		heal := w.Partition(older)
		time.Sleep(cluster.DropAfter + settled)
		w.Must(younger.Forget(older))
		w.Expect(len(roster(older)) == 1 && len(roster(younger)) == 1, "the rosters are %v and %v", roster(older), roster(younger))
		heal()
		w.Converge()
		w.StayIdle()
	})
}

func TestForgettingADeadNodeEndsItsDrain(t *testing.T) {
	sim.Run(t, 2, sim.Options{}, func(w *sim.World) {
		survivor, dead := w.Nodes()[0], w.Nodes()[1]
		dead.CutPower()
		time.Sleep(settled)
		w.Must(survivor.Drain(dead, new(model.Drain)))
		w.Must(survivor.Forget(dead))
		control := stateOf(dead, survivor).Control
		w.Expect(control.Drain == nil && control.LastDrain != nil && !control.LastDrain.Canceled, "the node is left with %+v", control)
	})
}

func TestOfConflictingEditsAPurgeWinsAndOtherwiseTheLater(t *testing.T) {
	sim.Run(t, 2, sim.Options{}, func(w *sim.World) {
		a, b := w.Nodes()[0], w.Nodes()[1]
		run(w, sim.Job{Name: "purged", Count: 2})
		run(w, sim.Job{Name: "scaled", Count: 2})
		heal := w.Partition(a)
		w.Must(a.Purge("purged"))
		w.Must(b.Scale("purged", 3))
		w.Must(a.Scale("scaled", 5))
		w.Must(b.Scale("scaled", 3))
		heal()
		w.Converge()
		expectCount(w, "purged", 0)
		expectCount(w, "scaled", 3)
	})
}

func TestALosingEditDoesNotMakeFinishedWorkRunAgain(t *testing.T) {
	sim.Run(t, 2, sim.Options{}, func(w *sim.World) {
		a, b := w.Nodes()[0], w.Nodes()[1]
		w.Must(a.Submit(sim.Job{Name: "batch", Type: model.Batch, RunsFor: time.Second}))
		time.Sleep(2 * time.Second)
		heal := w.Partition(a)
		w.Must(a.Scale("batch", 0))
		w.Must(a.StopJob("batch"))
		w.Must(b.Scale("batch", 2))
		heal()
		w.Converge()
		w.Must(a.Scale("batch", 3))
		w.Converge()
		w.Expect(len(w.Started("batch")) == 3, "the tasks were %v", w.Started("batch"))
	})
}

func TestAMinorityDoesNotTakeBackTheMarkOfATick(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		w.Must(w.Nodes()[0].Submit(sim.Job{Name: "cron", Type: model.Batch, RunsFor: time.Second, InJob: sim.Every(30)}))
		steward := w.Nodes()[0].Steward("cron")
		heal := w.Partition(w.Others(steward)[0])
		time.Sleep(35 * time.Second)
		w.Must(steward.Agent().Jobs().Collect(context.Background()))
		heal()
		w.Converge()
		time.Sleep(5 * time.Second)
		w.Expect(len(w.Started("cron")) == 1, "the ticks are %v", w.Started("cron"))
	})
}

func TestANewcomerDoesNotMakeASecondMajority(t *testing.T) {
	// The cut comes as the admission is announced, or as it takes effect. Half of six is then with the oldest.
	for _, step := range []model.MemberChange{model.Joining, ""} {
		sim.Run(t, 5, sim.Options{}, func(w *sim.World) {
			w.Must(w.Nodes()[0].Submit(sim.Job{Name: "clock", Type: model.Batch, RunsFor: time.Millisecond, InJob: sim.Every(1)}))
			keeper, newcomer := oldest(w), w.NewNode()
			cut := sync.OnceFunc(func() { w.Partition(keeper, w.Others(keeper, newcomer)[0], newcomer) })
			defer keeper.Agent().Store().Watch(func(_ *store.View, change store.Change) {
				if member, _ := change.New.(*model.Member); member != nil && member.Node == newcomer.ID && member.Change == step {
					cut()
				}
			}, store.KindMember.Topic())()
			newcomer.Start()
			time.Sleep(settled)
			hasMajority := func(n *sim.Node) bool { return n.Agent().Cluster().Standing().Majority(cluster.Fenced(0)) }
			w.Expect(len(roster(keeper)) == 6, "the keeper's roster is %v", roster(keeper))
			w.Expect(hasMajority(keeper) != hasMajority(w.Others(keeper, newcomer)[3]), "both sides have a majority, or neither")
		})
	}
}

func TestAMinorityDoesNotReplaceAnAllocWhoseEndItHasForgotten(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		home := run(w, sim.Job{Name: "db"})[0].Node
		mend := home.BreakDisk(syscall.ENOSPC)
		time.Sleep(time.Second)
		w.Must(w.Others(home)[0].Submit(sim.Job{Name: "db", Edition: 1}))
		awaitCollection(w, home)
		home.Crash()
		mend()
		w.Partition(home)
		home.Start()
		time.Sleep(settled)
		expectCount(w, "db", 1)
	})
}

func TestATickThatWasClaimedForAPurgedJobDoesNotFireForItsNamesake(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		const period = 10 * time.Second
		clock := sim.Job{Name: "clock", Type: model.Batch, RunsFor: time.Millisecond, InJob: sim.Every(10)}
		w.Must(w.Nodes()[0].Submit(clock))
		// This puts it in its second term, which it will come to again when it takes the namesake over.
		claimant := w.Nodes()[0].Steward("clock")
		claimant.Crash()
		claimant.Start()
		awaitTick(w, period+time.Second)
		time.Sleep(period - 500*time.Millisecond)
		heal, other := w.Partition(claimant), w.Others(claimant)[0]
		awaitTick(w, period+time.Second)
		time.Sleep(time.Second)
		fired := w.Started("clock")
		for _, child := range fired {
			w.Must(other.Purge(child.Job.ID))
		}
		w.Must(other.Purge("clock"))
		w.Must(other.Submit(clock))
		other.Steward("clock").Crash()
		heal()
		time.Sleep(3 * time.Second)
		w.Expect(claimant.Steward("clock") == claimant, "the claimant has not taken the job over")
		w.Expect(slices.Equal(w.Started("clock"), fired), "after %v, the ticks are %v", fired, w.Started("clock"))
	})
}
