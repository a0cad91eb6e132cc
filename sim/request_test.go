package sim_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"caravan/agent/steward"
	"caravan/model"
	"caravan/sim"
	"caravan/store"
)

func TestACheckIndexHasOneWinnerThroughRestartsAndResets(t *testing.T) {
	for seed := range uint64(4) {
		sim.Run(t, 3, sim.Options{Seed: seed, Latency: 10 * time.Millisecond}, func(w *sim.World) {
			for path := range 3 {
				w.Must(w.Nodes()[0].SetVariable(strconv.Itoa(path), "first"))
			}
			defer w.Nodes()[0].Disrupt(0.01 * float64(seed%2))()
			ctx, stop := context.WithCancel(context.Background())
			var clients sync.WaitGroup
			var winners sync.Map
			for client := range 6 {
				clients.Go(func() {
					for try := 0; ctx.Err() == nil; try++ {
						time.Sleep(5 * time.Millisecond)
						path, value := strconv.Itoa(try%3), fmt.Sprint(client, ".", try)
						index, won, _ := w.Nodes()[client%3].CheckAndSet(path, value)
						if !won {
							continue
						}
						earlier, twice := winners.Swap(fmt.Sprint(path, index), value)
						if twice {
							t.Errorf("%s and %s have both won index %d of %s", earlier, value, index, path)
						}
					}
				})
			}
			for turn := range 6 {
				n := w.Nodes()[turn%3]
				n.Stop()
				time.Sleep(500 * time.Millisecond)
				n.Start()
				time.Sleep(1500 * time.Millisecond)
			}
			stop()
			clients.Wait()
			wins := 0
			for range winners.Range {
				wins++
			}
			w.Expect(wins > 100, "only %d writes have succeeded", wins)
		})
	}
}

// Each of these writes fails, or shows, if it is carried out twice.
func TestEveryKindOfWriteIsCarriedOutOnceThoughConnectionsAreReset(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		for _, n := range w.Nodes() {
			defer n.Disrupt(0.02)()
		}
		for round := range 30 {
			n, name := w.Nodes()[round%3], "name"+strconv.Itoa(round)
			do := func(what string, request steward.Request) { w.Must(n.Do(what, name, request)) }
			_, won, err := n.CheckAndSet(name, "created")
			w.Expect(won, "creating the variable %s has failed: %v", name, err)

			w.Must(n.Submit(sim.Job{Name: name}))
			w.Await(settled, "the job to show", func() bool { return n.Job(name) != nil })
			do("scale", steward.Request{Scale: &steward.Scale{Group: "g", Count: new(0), CheckIndex: &n.Job(name).CreateIndex}})
			do("revert", steward.Request{Revert: &steward.Revert{Version: 0, IfVersion: new(uint64(1))}})
			do("tag", steward.Request{Tag: &steward.Tag{Name: "good"}})
			do("untag", steward.Request{Tag: &steward.Tag{Name: "good", Remove: true}})
			w.Must(n.Purge(name))

			// These are made on the node that is asked, and so never sent at all.
			changes := 0
			stop := n.Agent().Store().Watch(func(_ *store.View, change store.Change) {
				if change.Own {
					changes++
				}
			}, store.KindToken.Topic(), store.KindNamespace.Topic())
			w.Must(n.Agent().Write(context.Background(), func(tx *store.Tx) error {
				tx.PutAsked(&model.Token{ID: model.TokenID(name), Hash: [32]byte{byte(round)}})
				tx.PutAsked(&model.Namespace{Name: name})
				return nil
			}))
			stop()
			w.Expect(changes == 2, "a token and a namespace took %d writes", changes)
			w.Must(n.Agent().SetMeta(context.Background(), w.Nodes()[0].ID, map[string]*string{"round": &name}))
		}
	})
}

func TestReceiptsDoNotPileUp(t *testing.T) {
	sim.Run(t, 3, sim.Options{}, func(w *sim.World) {
		n := w.Nodes()[0]
		receipts := func() int { return len(sim.Read(n, (*store.View).Receipts)) }
		for second := range 120 {
			w.Must(n.SetVariable("x", strconv.Itoa(second)))
			time.Sleep(time.Second)
		}
		w.Expect(25 <= receipts() && receipts() <= 55, "at one request a second there are %d receipts", receipts())
		time.Sleep(10 * time.Minute)
		w.Expect(receipts() == 0, "%d receipts are left", receipts())
	})
}

func TestScalingALargeJobOverAndOverStoresItOnce(t *testing.T) {
	sim.Run(t, 2, sim.Options{}, func(w *sim.World) {
		const size, calls = 100_000, 150
		n := w.Nodes()[0]
		run(w, sim.Job{Name: "web", Count: 2, InJob: fmt.Sprintf("meta { text = \"%0*d\" }", size, 0)})
		before, index := w.Network.Traffic().Bytes, n.Job("web").CreateIndex
		for call := range calls {
			w.Must(n.Scale("web", 3-call%2))
			job := n.Job("web")
			w.Expect(job.Version == uint64(call+1) && job.CreateIndex > index && len(job.Meta["text"]) == size,
				"call %d has left version %d, of index %d", call, job.Version, job.CreateIndex)
			index = job.CreateIndex
		}
		sent := w.Network.Traffic().Bytes - before
		w.Expect(sent/calls < size/5, "each call has sent %d bytes", sent/calls)

		// The version that holds the rest outlasts collection, and a restart.
		w.Converge()
		w.Must(n.Agent().Jobs().Collect(context.Background()))
		n.Stop()
		n.Start()
		w.Must(n.Do("revert", "web", steward.Request{Revert: &steward.Revert{Version: calls - 1}}))
		w.Converge()
		expectCount(w, "web", 3)
	})
}
