package sim_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"caravan/model"
	"caravan/scheduler"
	"caravan/sim"
	"caravan/store"
)

// copiesOn lists the states of the copies that a node has, by its own account.
func copiesOn(n *sim.Node) (states []model.CopyState) {
	for _, c := range stateOf(n, n).Copies {
		states = append(states, c.State)
	}
	return states
}

// expectRowsOf expects that the one task of the job "db" has found the rows that an earlier one began.
func expectRowsOf(w *sim.World, first *sim.Process) *sim.Process {
	awaitCount(w, settled, "db", 1)
	p := w.Running("db")[0]
	w.Expect(p != first && strings.HasPrefix(p.Rows(), first.String()), "%v has the rows %q", p, p.Rows())
	return p
}

func TestWorkWaitsForItsDataThroughAnyOutage(t *testing.T) {
	for _, storage := range []sim.Storage{sim.StickyDisk, sim.MadeVolume, sim.LocalVolume} {
		sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
			w.Must(w.Nodes()[1].CreateVolume("db"))
			first := run(w, sim.Job{Name: "db", Storage: storage})[0]
			other := w.Others(first.Node)[0]
			first.Node.CutPower()
			time.Sleep(2 * time.Minute)
			w.Must(other.Forget(first.Node))
			time.Sleep(settled)
			expectCount(w, "db", 0)
			w.Expect(strings.Contains(held(other, "db"), "-without-data"), "it says %q", held(other, "db"))
			first.Node.Start()
			expectRowsOf(w, first)
			w.Converge()
		})
	}
}

func TestAStoppedJobKeepsItsDataThroughCollectionAndTheLossOfTheState(t *testing.T) {
	sim.Run(t, 1, sim.Options{}, func(w *sim.World) {
		n, job := w.Nodes()[0], sim.Job{Name: "db", Storage: sim.StickyDisk}
		first := run(w, job)[0]
		w.Must(n.StopJob("db"))
		time.Sleep(100 * time.Hour)
		w.Expect(n.Job("db") != nil, "the job has been collected")
		n.CutPower()
		n.DamageState(1, rand.New(rand.NewPCG(1, 1)))
		n.Start()
		time.Sleep(settled)
		w.Must(n.CollectFiles())
		w.Must(n.Submit(job))
		expectRowsOf(w, first)
	})
}

func TestAPurgeDeletesItsStickyDiskButNotThatOfALaterJob(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		job := sim.Job{Name: "db", Storage: sim.StickyDisk}
		first := run(w, job)[0]
		other := w.Others(first.Node)[0]
		first.Node.CutPower()
		time.Sleep(settled)
		w.Must(other.Purge("db"))
		w.Must(other.Submit(job))
		awaitCount(w, settled, "db", 1)
		second := w.Running("db")[0]
		first.Node.Start()
		w.Converge()
		time.Sleep(settled)
		w.Expect(copiesOn(first.Node) == nil, "the purged disk is still %v", copiesOn(first.Node))
		w.Expect(w.Running("db")[0] == second && strings.HasPrefix(second.Rows(), second.String()), "the later job has lost its rows")
	})
}

func TestADrainIsNotDoneBeforeTheSuccessorHasTheData(t *testing.T) {
	for _, deadline := range []time.Duration{-1, time.Hour} {
		sim.Run(t, 3, sim.Options{Latency: 20 * time.Millisecond}, func(w *sim.World) {
			first := run(w, sim.Job{Name: "db", Storage: sim.StickyDisk, Lingers: time.Second})[0]
			w.Must(first.Node.Drain(first.Node, &model.Drain{Deadline: deadline}))
			w.Must(first.Node.Agent().Store().Until(context.Background(), func(v *store.View) bool {
				return v.Node(first.Node.ID).Control.Drain == nil
			}, store.KindControl.Topic()))
			first.Node.CutPower()
			expectRowsOf(w, first)
		})
	}
}

// Each world crashes one end a little later in the move, from before it has begun to after it is over.
func TestACrashAtAnyStepOfAMoveLeavesOneWholeCopyInCharge(t *testing.T) {
	for step := range 60 {
		sim.Run(t, 3, sim.Options{Seed: uint64(step), Latency: 5 * time.Millisecond}, func(w *sim.World) {
			first := run(w, sim.Job{Name: "db", Storage: sim.StickyDisk})[0]
			target := w.Others(first.Node)[0]
			w.Must(first.Node.Move("db", scheduler.MoveRequest{To: target.ID}))
			time.Sleep(time.Duration(step/2) * 10 * time.Millisecond)
			victim := []*sim.Node{first.Node, target}[step%2]
			victim.CutPower()
			time.Sleep(5 * time.Second)
			victim.Start()
			w.Await(time.Minute, "the move to end", func() bool { return copiesOn(first.Node) == nil })
			w.Expect(expectRowsOf(w, first).Node == target, "it has not moved")
		})
	}
}

func TestAMoveToAFullDiskLeavesTheWorkAtHome(t *testing.T) {
	sim.Run(t, 2, sim.Options{}, func(w *sim.World) {
		original := run(w, sim.Job{Name: "db", Storage: sim.StickyDisk})
		home := original[0].Node
		w.Others(home)[0].FillDisk(96)
		w.Must(home.Drain(home, &model.Drain{Deadline: time.Minute}))
		time.Sleep(50 * time.Second)
		expectUntouched(w, "db", original)
		time.Sleep(settled)
		expectCount(w, "db", 0)
		w.Expect(stateOf(home, home).Control.Drain == nil, "the drain has outlasted its deadline")
		w.Must(home.Drain(home, nil))
		expectRowsOf(w, original[0])
	})
}

func TestDataThatWasLeftBehindIsKeptAndStartsOnlyIfChosen(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		first := run(w, sim.Job{Name: "db", Storage: sim.StickyDisk})[0]
		other := w.Others(first.Node)[0]
		first.Node.CutPower()
		time.Sleep(settled)
		w.Must(other.Move("db", scheduler.MoveRequest{WithoutData: true}))
		awaitCount(w, settled, "db", 1)
		afresh := w.Running("db")
		first.Node.Start()
		w.Converge()
		w.Must(first.Node.CollectFiles())
		w.Expect(slices.Equal(w.Running("db"), afresh), "the old copy has taken over")
		w.Expect(slices.Equal(copiesOn(first.Node), []model.CopyState{model.CopyLeftBehind}), "the old copy is %v", copiesOn(first.Node))
		w.Must(other.Move("db", scheduler.MoveRequest{WithoutData: true, To: first.Node.ID}))
		time.Sleep(settled)
		expectRowsOf(w, first)
	})
}

func TestWorkWaitsWhileItsDiskIsNotMounted(t *testing.T) {
	sim.Run(t, 2, sim.Options{}, func(w *sim.World) {
		first := run(w, sim.Job{Name: "db", Storage: sim.LocalVolume})[0]
		first.Node.CutPower()
		first.Node.SetMounted(false)
		first.Node.Start()
		time.Sleep(time.Minute)
		expectCount(w, "db", 0)
		first.Node.SetMounted(true)
		expectRowsOf(w, first)
	})
}

func TestSharedDataIsTakenOverOnlyOnceItsNodeHasStoppedTheWork(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		first := run(w, sim.Job{Name: "db", Storage: sim.SharedVolume, Lingers: time.Minute})[0]
		defer w.Partition(first.Node)()
		// An agent that restarts meanwhile does not begin to count afresh.
		time.Sleep(20 * time.Second)
		first.Node.Crash()
		first.Node.Start()
		time.Sleep(9 * time.Second)
		expectCount(w, "db", 1)
		w.Await(5*time.Second, "the first to be stopped", func() bool { return len(w.Running("db")) == 0 })
		expectRowsOf(w, first)
	})
}

func TestTwoNodesThatArePartedDoNotBothReplaceAFailedWriter(t *testing.T) {
	sim.Run(t, 2, sim.Options{}, func(w *sim.World) {
		first := run(w, sim.Job{Name: "db", Storage: sim.SharedVolume})[0]
		first.Fail()
		time.Sleep(time.Second)
		heal := w.Partition(first.Node)
		time.Sleep(time.Minute)
		expectCount(w, "db", 0)
		heal()
		w.Converge()
		expectRowsOf(w, first)
	})
}

func TestOneOfTwoNodesKeepsItsSharedDataThroughADeployAndAReboot(t *testing.T) {
	sim.Run(t, 2, sim.Options{}, func(w *sim.World) {
		job := sim.Job{Name: "db", Storage: sim.SharedVolume}
		first := run(w, job)[0]
		other := w.Others(first.Node)[0]
		other.CutPower()
		time.Sleep(5 * time.Second)
		job.Edition++
		w.Must(first.Node.Submit(job))
		time.Sleep(time.Minute)
		expectCount(w, "db", 1)
		first.Node.CutPower()
		first.Node.Start()
		time.Sleep(time.Minute)
		expectCount(w, "db", 1)
		other.Start()
		w.Converge()
		expectRowsOf(w, first)
	})
}

func TestAPurgeDoesNotGiveSharedDataASecondWriter(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		job := sim.Job{Name: "db", Storage: sim.SharedVolume}
		first := run(w, job)[0]
		other := w.Others(first.Node)[0]
		defer w.Partition(first.Node)()
		time.Sleep(5 * time.Second)
		w.Must(other.Purge("db"))
		w.Must(other.Submit(job))
		w.Await(time.Minute, "a second task", func() bool { return len(w.Started("db")) == 2 })
		expectRowsOf(w, first)
	})
}
