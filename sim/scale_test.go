package sim_test

import (
	"flag"
	"runtime"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"caravan/sim"
	"caravan/sim/simnet"
	"caravan/store"
)

var (
	scaleNodes  = flag.Int("nodes", 10, "how many nodes TestScale has")
	scaleJobs   = flag.Int("jobs", 10, "how many jobs TestScale has")
	scaleCopies = flag.Int("copies", 20, "how many allocs each job of TestScale has")
)

// clients is how many jobs are being submitted at any moment while the cluster fills.
const clients = 50

// TestScale fills a cluster, changes it, loses a tenth of its nodes and adds one. With -v it reports what each
// step cost. Those are counts and simulated times, which do not depend on the machine. It is no Benchmark because a
// synctest bubble needs a test.
func TestScale(t *testing.T) {
	nodes, jobs, copies := *scaleNodes, *scaleJobs, *scaleCopies
	sim.Run(t, nodes, sim.Options{Latency: 250 * time.Microsecond, DiskLatency: 2 * time.Millisecond, Large: true}, func(w *sim.World) {
		measure := func(step string, do func()) {
			began, changes, before := time.Now(), w.Changes(), w.Network.Traffic()
			do()
			changes, after := w.Changes()-changes, w.Network.Traffic()
			report(t, step, time.Since(began), changes, simnet.Traffic{Messages: after.Messages - before.Messages, Bytes: after.Bytes - before.Bytes})
		}
		t.Logf("%d nodes, %d jobs, %d allocs", nodes, jobs, jobs*copies)
		time.Sleep(2 * time.Second)
		measure("fill", func() {
			var submits errgroup.Group
			submits.SetLimit(clients)
			for i := range jobs {
				submits.Go(func() error { return w.Nodes()[i%nodes].Submit(sim.Job{Name: "job" + strconv.Itoa(i), Count: copies}) })
			}
			w.Must(submits.Wait())
			time.Sleep(2 * time.Second)
			w.Converge()
		})
		time.Sleep(2 * time.Second)
		measure("idle", func() { time.Sleep(10 * time.Second) })
		measure("set one variable", func() {
			w.Must(w.Nodes()[0].SetVariable("x", "1"))
			time.Sleep(10 * time.Millisecond)
		})
		measure("lose a tenth of the nodes", func() {
			for _, n := range w.Nodes()[:nodes/10] {
				n.Retire()
			}
			w.Converge()
		})
		time.Sleep(5 * time.Second)

		last, newcomer := w.Nodes()[nodes-1], w.NewNode()
		stateBytes := 0
		for _, record := range last.Agent().Store().Since(nil, store.Digest{}).Records {
			stateBytes += len(last.Agent().Store().Codec().Encode(&record))
		}
		measure("add a node", func() {
			newcomer.Start()
			<-newcomer.Agent().Cluster().Settled()
			has, all := sim.Read(newcomer, (*store.View).AllAllocs), sim.Read(last, (*store.View).AllAllocs)
			w.Expect(len(has) == len(all), "its first sync brought %d of %d allocs", len(has), len(all))
			w.Converge()
		})
		t.Logf("the state is %d bytes, and the newcomer was sent %d", stateBytes, newcomer.Received().Bytes)
		w.Expect(newcomer.Received().Bytes < 2*stateBytes, "the newcomer was sent the state more than once")
	})
}

func report(t *testing.T, step string, took time.Duration, changes int, traffic simnet.Traffic) {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	per := max(changes, 1)
	t.Logf("%-26s %6.2f s %7d changes %9d messages %11d bytes; a change: %5d messages %7d bytes; this process: %d MB",
		step, took.Seconds(), changes, traffic.Messages, traffic.Bytes, traffic.Messages/per, traffic.Bytes/per, memory.Sys>>20)
}
