package scale

import (
	"slices"
	"testing"
	"time"

	"caravan/e2e/harness"
)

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
	for _, f := range slices.Concat(fileFeatures(), taskFeatures(), stateFeatures()) {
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
	c := roomyCluster(b, f.nodes)
	t := &trial{b: b, size: size, cluster: c, node: c.Nodes[0], api: connect(b, c.Nodes[0]), took: map[string]time.Duration{}}
	f.time(t)
	for _, n := range c.Nodes {
		n.Crash() // or it would weigh on the next trial
	}
	return t.took
}

// once times work that cannot be repeated.
func (t *trial) once(way string, work func() error) {
	t.b.Helper()
	t.took[way] = timed(func() { harness.Must(t.b, work()) })
}

// repeat times work that can be, for a median.
func (t *trial) repeat(way string, work func() error) {
	t.b.Helper()
	t.took[way] = medianOf(3, func() { harness.Must(t.b, work()) })
}

// command returns work that runs the command line.
func (t *trial) command(args ...string) func() error {
	return func() error { return t.node.Try(args...).Err() }
}

// read returns work that reads a path of the API.
func (t *trial) read(path string) func() error {
	return func() error { return t.api.fetch(path) }
}
