package scale

import (
	"flag"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"caravan/e2e/harness"
)

var cpuTime = flag.Bool("cpu-time", false, "have BenchmarkGrowth count CPU time, which a busy machine disturbs less")

// A feature is timed on inputs of one shape.
type feature struct {
	name  string
	usual int // the size of an input that a user might well have
	nodes int
	time  func(*trial)
}

// BenchmarkGrowth times each feature on an input of the usual size, and on one ten times that. For each way of using
// it, it reports the first in milliseconds and how many times longer the second takes, which should not be much
// more than ten. The dashboard has a benchmark of this name in its own package.
func BenchmarkGrowth(b *testing.B) {
	for _, f := range slices.Concat(
		fileFeatures(), taskFeatures(), stateFeatures(), dataFeatures(), problemFeatures(), accessFeatures(), workflowFeatures(),
	) {
		b.Run(f.name, func(b *testing.B) {
			usual, tenfold := f.try(b, sized(f.usual)), f.try(b, 10*sized(f.usual))
			for way, took := range usual {
				report(b, ms(took), way+"-ms")
				report(b, ms(tenfold[way])/ms(took), way+"-x")
			}
		})
	}
}

// trial is one size of one feature, in a cluster of its own.
type trial struct {
	b       *testing.B
	size    int
	cluster *harness.Cluster
	node    *harness.Node
	api     client
	took    map[string]time.Duration // by way of use
}

func (f feature) try(b *testing.B, size int) map[string]time.Duration {
	b.Helper()
	return f.tryOn(b, roomyCluster(b, f.nodes), size)
}

func (f feature) tryOn(b *testing.B, c *harness.Cluster, size int) map[string]time.Duration {
	b.Helper()
	t := &trial{b: b, size: size, cluster: c, node: c.Nodes[0], api: connect(b, c.Nodes[0]), took: map[string]time.Duration{}}
	f.time(t)
	for _, n := range c.Nodes {
		n.Crash() // or it would weigh on the next trial
	}
	return t.took
}

// timed returns how long some work takes or, with -cpu-time, how much CPU the agents, plugins and commands spend on it.
func (t *trial) timed(work func() error) time.Duration {
	t.b.Helper()
	if !*cpuTime {
		return timed(func() { harness.Must(t.b, work()) })
	}
	spent := func() time.Duration {
		var commands unix.Rusage
		harness.Must(t.b, unix.Getrusage(unix.RUSAGE_CHILDREN, &commands))
		return footprintOf(t.b, t.cluster).cpu() + time.Duration(commands.Utime.Nano()+commands.Stime.Nano())
	}
	before := spent()
	harness.Must(t.b, work())
	return spent() - before
}

// once times work that cannot be repeated.
func (t *trial) once(way string, work func() error) {
	t.b.Helper()
	t.took[way] = t.timed(work)
}

// repeat times work that can be, for a median.
func (t *trial) repeat(way string, work func() error) {
	t.b.Helper()
	t.took[way] = median([]time.Duration{t.timed(work), t.timed(work), t.timed(work)})
}

// each times work that is done for each number below the trial's size, by several clients at once.
func (t *trial) each(way string, work func(i int) error) {
	t.b.Helper()
	t.once(way, func() error {
		inParallel(t.b, t.size, work)
		return nil
	})
}

// command returns work that runs the command line.
func (t *trial) command(args ...string) func() error {
	return func() error { return t.node.Try(args...).Err() }
}

// read returns work that reads a path of the API.
func (t *trial) read(path string) func() error {
	return func() error { return t.api.fetch(path) }
}
