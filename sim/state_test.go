package sim_test

import (
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"caravan/agent/config"
	"caravan/agent/steward"
	"caravan/health"
	"caravan/model"
	"caravan/sim"
	"caravan/store"
)

func TestDamagedStateIsRebuiltAndItsTasksAdopted(t *testing.T) {
	for _, share := range []float64{0.1, 0.5, 0.9, 1} {
		sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
			original := run(w, sim.Job{Name: "web", Count: 6})
			n := w.Nodes()[0]
			w.Must(n.SetVariable("x", "1"))
			n.Stop()
			n.DamageState(share, rand.New(rand.NewPCG(1, 1)))
			n.Start()
			w.Converge()
			expectUntouched(w, "web", original)
			w.Expect(n.Variable("x") == "1", "the variable is gone")
			w.StayIdle()
			w.Expect(share == 1 || hasCondition(n, health.StateSetAside), "the damage is not reported")
		})
	}
}

func TestABadRecordIsSetAsideAndStopsNoNode(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		dot := store.Dot{Writer: 1, Index: 1}
		bad := store.Record{Key: store.Key{Kind: store.KindVersion, Name: "bad"}, Birth: dot, Dot: dot, Data: []byte("\xc1nonsense")}
		w.Must(w.Nodes()[0].Agent().Store().ApplyPush(&store.Push{Through: dot, Records: []store.Record{bad}}))
		run(w, sim.Job{Name: "web", Count: 3})
		w.Converge()
		w.Await(5*time.Second, "a report of it", func() bool { return hasCondition(w.Nodes()[0], health.StateSetAside) })
	})
}

func TestWhatWasPurgedLongAgoDoesNotReturn(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		n, away := w.Nodes()[0], w.Nodes()[1]
		run(w, sim.Job{Name: "web", Count: 3})
		w.Must(n.SetVariable("x", "1"))
		time.Sleep(time.Second)
		away.Crash()
		w.Must(n.Purge("web"))
		w.Must(n.SetVariable("x", ""))
		// These are more deletions than a node remembers.
		w.Must(n.Agent().Write(context.Background(), func(tx *store.Tx) error {
			for i := range 5000 {
				namespace := &model.Namespace{Name: strconv.Itoa(i)}
				tx.Put(namespace)
				tx.Delete(namespace)
			}
			return nil
		}))
		expectCount(w, "web", 1)

		away.Start()
		awaitCount(w, time.Second, "web", 0)
		w.Converge()
		w.Expect(n.Job("web") == nil && away.Job("web") == nil && away.Variable("x") == "", "something has returned")
		run(w, sim.Job{Name: "web", Count: 3})
		w.Expect(away.Job("web").Version == 0, "the job did not start afresh")
	})
}

func TestAStopWorksWhenNoDiskCanBeWritten(t *testing.T) {
	sim.Run(t, 2, sim.Options{}, func(w *sim.World) {
		run(w, sim.Job{Name: "web", Count: 2})
		for _, n := range w.Nodes() {
			n.BreakDisk(syscall.ENOSPC)
		}
		w.Expect(w.Nodes()[0].SetVariable("x", "1") != nil, "a write that no disk holds was acknowledged")
		w.Must(w.Nodes()[0].StopJob("web"))
		awaitCount(w, time.Second, "web", 0)
	})
}

func TestASlowDiskIsBusyAndNeverDead(t *testing.T) {
	sim.Run(t, 3, sim.Options{Gentle: true}, func(w *sim.World) {
		original := run(w, sim.Job{Name: "web", Count: 3})
		slow, other := w.Nodes()[0], w.Nodes()[1]
		slow.SetDiskLatency(2 * time.Second)
		for i := range 10 {
			w.Must(slow.SetVariable("x", strconv.Itoa(i)))
			time.Sleep(2 * time.Second)
			w.Expect(stateOf(slow, other).Liveness == model.Reachable, "it is %v", stateOf(slow, other).Liveness)
		}
		w.Expect(stateOf(slow, other).Health.Pressure == model.Busy, "it is %v", stateOf(slow, other).Health.Pressure)
		expectUntouched(w, "web", original)
	})
}

func TestABurstOfTwoHundredTasksTakesAtMostTwentyCommits(t *testing.T) {
	burst := func(start func(*sim.World, *sim.Node)) {
		sim.Run(t, 1, sim.Options{DiskLatency: 20 * time.Millisecond}, func(w *sim.World) {
			n := w.Nodes()[0]
			time.Sleep(time.Second)
			before := n.Commits()
			start(w, n)
			w.Converge()
			w.StayIdle()
			w.Expect(len(w.Started("burst")) == 200, "%d tasks ran", len(w.Started("burst")))
			w.Expect(n.Commits()-before <= 20, "they took %d commits", n.Commits()-before)
		})
	}
	job := sim.Job{Name: "burst", Type: model.Batch, Count: 200, RunsFor: 5 * time.Millisecond}
	burst(func(w *sim.World, n *sim.Node) { w.Must(n.Submit(job)) })
	burst(func(w *sim.World, n *sim.Node) {
		job.Count, job.InJob = 1, sim.Parameterized
		w.Must(n.Submit(job))
		var clients sync.WaitGroup
		for i := range 200 {
			clients.Go(func() {
				time.Sleep(time.Duration(i) * time.Millisecond)
				if err := n.Dispatch("burst", strconv.Itoa(i)); err != nil {
					t.Error(err)
				}
			})
		}
		clients.Wait()
	})
}

func TestRetriesWriteNothing(t *testing.T) {
	sim.Run(t, 5, sim.Options{}, func(w *sim.World) {
		dead, failing, n := w.Nodes()[0], w.Nodes()[1], w.Nodes()[2]
		run(w, sim.Job{Name: "held", InGroup: on(dead) + sim.NeverReplace})
		w.Must(n.Submit(sim.Job{Name: "huge", MemoryMB: 2_000_000}))
		failing.BreakDisk(syscall.EIO)
		dead.CutPower()
		w.Must(n.SetVariable("x", "1"))
		time.Sleep(time.Minute)
		commits, digest := n.Commits(), n.Agent().Store().Digest()
		time.Sleep(5 * time.Minute)
		w.Expect(n.Commits() == commits && n.Agent().Store().Digest() == digest, "there were %d commits", n.Commits()-commits)
	})
}

func TestABlockingQueryWakesWhenAPeerDeletesItsSubject(t *testing.T) {
	sim.Run(t, 2, sim.Options{}, func(w *sim.World) {
		run(w, sim.Job{Name: "web"})
		reader, topic := w.Nodes()[0], store.JobTopic(key("web"))
		index := sim.Read(reader, func(v *store.View) model.Index { return v.Index(topic) })
		woken := make(chan error, 1)
		go func() { woken <- reader.Agent().Store().Await(context.Background(), index, topic) }()
		time.Sleep(settled)
		w.Expect(len(woken) == 0, "it woke for nothing")
		w.Must(w.Nodes()[1].Purge("web"))
		w.Must(<-woken)
	})
}

func TestNoStartWaitsForGCOrAShutdownDelay(t *testing.T) {
	few := func(c *config.Config) { c.Client.GCMaxAllocs = 2 }
	sim.Run(t, 1, sim.Options{Configure: few}, func(w *sim.World) {
		n := w.Nodes()[0]
		w.Must(n.Submit(sim.Job{
			Name: "cron", Type: model.Batch, RunsFor: 100 * time.Millisecond, InJob: sim.Every(1), InGroup: `shutdown_delay = "5m"`,
		}))
		time.Sleep(30*time.Second + 500*time.Millisecond)
		ticks := w.Started("cron")
		w.Expect(len(ticks) == 30, "%d ticks ran", len(ticks))
		for _, p := range ticks {
			late := p.Started.Sub(p.Started.Truncate(time.Second))
			w.Expect(late < 10*time.Millisecond, "%v started %v late", p, late)
			w.Expect(sim.Read(n, func(v *store.View) bool { return v.Alloc(p.Alloc).Ended() }), "%v has not ended", p)
		}
		folders, err := os.ReadDir(filepath.Dir(ticks[0].Spec().AllocDir))
		w.Expect(err == nil && len(folders) <= 2, "%d folders are left: %v", len(folders), err)
	})
}

func TestASuccessorGetsItsDataThoughTheDisksArePastTheirThreshold(t *testing.T) {
	sim.Run(t, 2, sim.Options{}, func(w *sim.World) {
		file := func() string { return filepath.Join(w.Running("db")[0].Spec().AllocDir, "alloc", "data", "rows") }
		expectData := func(starts int) {
			w.Await(settled, "a successor", func() bool { return len(w.Started("db")) == starts })
			data, err := os.ReadFile(file())
			w.Expect(string(data) == "precious", "the successor found %q: %v", data, err)
		}
		job := sim.Job{Name: "db", Lingers: time.Second, InGroup: "ephemeral_disk {\n sticky = true\n migrate = true\n}"}
		home := run(w, job)[0].Node
		w.Must(os.WriteFile(file(), []byte("precious"), 0o600))
		for _, n := range w.Nodes() {
			n.FillDisk(90)
			// This leaves the collector time to look between an alloc's end and its successor's start.
			n.SetDiskLatency(500 * time.Millisecond)
		}
		job.Edition++
		w.Must(home.Submit(job))
		expectData(2)
		w.Must(home.Drain(home, &model.Drain{}))
		expectData(3)
		w.Expect(w.Running("db")[0].Node != home, "it has not moved")
	})
}

func TestANodeThatLostItsStateGivesNoRoomAwayThatAStrayTaskHolds(t *testing.T) {
	small := func(c *config.Config) { c.Client.MemoryTotalMB = 100 }
	sim.Run(t, 1, sim.Options{Configure: small}, func(w *sim.World) {
		n := w.Nodes()[0]
		run(w, sim.Job{Name: "forgotten", Lingers: time.Minute})
		n.Crash()
		n.DamageState(1, rand.New(rand.NewPCG(1, 1)))
		n.Start()
		w.Must(n.Submit(sim.Job{Name: "next"}))
		awaitCount(w, settled, "next", 1)
		expectCount(w, "forgotten", 0)
	})
}

func TestAJobThatWasPurgedOnTheFarSideHoldsNoRoom(t *testing.T) {
	small := func(c *config.Config) { c.Client.MemoryTotalMB = 200 }
	sim.Run(t, 2, sim.Options{Configure: small}, func(w *sim.World) {
		run(w, sim.Job{Name: "purged", Count: 2})
		heal := w.Partition(w.Nodes()[0])
		w.Must(w.Nodes()[0].Purge("purged"))
		w.Must(w.Nodes()[0].Submit(sim.Job{Name: "next", Count: 4}))
		time.Sleep(settled)
		heal()
		w.Converge()
		expectCount(w, "next", 4)
	})
}

func TestDamageToAnEditThatNoPeerHasLeavesTheJobAsThePeersKnowIt(t *testing.T) {
	for seed := range uint64(8) {
		sim.Run(t, 2, sim.Options{}, func(w *sim.World) {
			run(w, sim.Job{Name: "web", Count: 2})
			n := w.Nodes()[0]
			heal := w.Partition(n)
			w.Must(n.Scale("web", 3))
			n.Crash()
			n.DamageState(0.5, rand.New(rand.NewPCG(seed, 1)))
			n.Start()
			heal()
			w.Converge()
			w.Expect(len(w.Running("web")) >= 2, "web is down to %v", w.Running("web"))
		})
	}
}

func TestADispatchThatIsRepeatedAfterItsChildWasCollectedRunsOnce(t *testing.T) {
	sim.Run(t, 2, sim.Options{}, func(w *sim.World) {
		n := w.Nodes()[0]
		w.Must(n.Submit(sim.Job{Name: "queue", Type: model.Batch, RunsFor: time.Millisecond, InJob: sim.Parameterized}))
		request := steward.Request{
			Job: key("queue"), Eval: model.NewID[model.EvalID](), Dispatch: &steward.Dispatch{Meta: map[string]string{"order": "1"}},
		}
		for range 2 {
			_, err := n.Agent().Jobs().Do(context.Background(), request)
			w.Must(err)
			time.Sleep(2 * time.Second)
			w.Must(n.Agent().Jobs().Collect(context.Background()))
		}
		w.Expect(len(w.Started("queue")) == 1, "it has started %v", w.Started("queue"))
	})
}

func TestRestartsAndCrashesAddNothingToTheVectors(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		original := run(w, sim.Job{Name: "web", Count: 3})
		for i := range 30 {
			n := w.Nodes()[i%3]
			w.Must(n.SetVariable("x", strconv.Itoa(i)))
			time.Sleep(time.Second)
			[]func(){n.Stop, n.Crash}[i%2]()
			n.Start()
			w.Converge()
		}
		vector, _ := w.Nodes()[0].Agent().Store().Have()
		w.Expect(len(vector) == 3, "three nodes have written under %d names", len(vector))
		expectUntouched(w, "web", original)
	})
}
