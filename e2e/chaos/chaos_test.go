package chaos_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"caravan/e2e/chaos"
	"caravan/e2e/harness"
)

var (
	length = flag.Duration("chaos", 0, "how long to go on; by default about 30 s")
	seed   = flag.Uint64("seed", 0, "what picks the faults and the work; by default a random one")
)

// leastRounds is the length of a run without -chaos.
const leastRounds = 3

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// run is one cluster under chaos.
type run struct {
	*harness.Cluster

	t       *testing.T
	journal *chaos.Journal
	// stillborn holds the allocs whose start does not count.
	stillborn map[string]bool

	mu    sync.Mutex
	tally map[string]int
}

// TestChaos goes in rounds: a storm of faults while work keeps coming, then a calm in which the cluster must
// converge, then an audit of all that has happened. A seed fixes the faults and the work, but not their timing.
func TestChaos(t *testing.T) {
	// The go command enforces its timeout from outside, so a test cannot extend it.
	if deadline, limited := t.Deadline(); limited && *length > 0 && time.Until(deadline) < *length+2*convergence {
		t.Fatalf("go test would end this run early: add -timeout 0")
	}
	c := harness.Hosts(t, 5)
	shareJournal(t, c)
	journal, err := chaos.OpenJournal(c.Out)
	harness.Must(t, err)
	r := &run{Cluster: c, t: t, journal: journal, stillborn: map[string]bool{}, tally: map[string]int{}}
	chosen := cmp.Or(*seed, rand.Uint64N(1e9)+1)
	t.Logf("-seed %d", chosen)
	r.note(chaos.Remark, "-", "seed %d", chosen)
	defer r.summarize()

	for _, n := range c.Nodes {
		n.Client += fmt.Sprintf("\nmemory_total_mb = %d", chaos.Room*harness.TaskMemoryMB)
	}
	c.Start()
	work := newWorkload(r)
	r.calm(work)

	storms := []struct {
		name string
		blow func(*storm)
	}{
		{"hiccups", (*storm).hiccups}, {"partition", (*storm).partition}, {"mayhem", (*storm).mayhem},
		{"maintenance", (*storm).maintenance}, {"relocation", (*storm).relocation},
	}
	for round, end := 0, time.Now().Add(*length); round < leastRounds || time.Now().Before(end); round++ {
		kind := storms[round%len(storms)]
		r.note(chaos.Remark, "-", "round %d: %s", round+1, kind.name)
		r.count("rounds")
		rest := work.begin(rand.New(rand.NewPCG(chosen, uint64(2*round))))
		func() {
			defer rest()
			kind.blow(&storm{run: r, random: rand.New(rand.NewPCG(chosen, uint64(2*round+1)))})
		}()
		t.Logf("round %d: %s, converged in %.1f s", round+1, kind.name, r.calm(work).Seconds())
	}
}

func (r *run) note(kind chaos.Kind, node, format string, args ...any) {
	if err := r.journal.Note(kind, node, fmt.Sprintf(format, args...)); err != nil {
		r.t.Error(err)
	}
}

func (r *run) count(what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tally[what]++
}

func (r *run) history() []chaos.Event {
	r.t.Helper()
	history, err := r.journal.Read()
	harness.Must(r.t, err)
	return slices.DeleteFunc(history, func(e chaos.Event) bool { return e.Kind == chaos.Start && r.stillborn[e.Alloc] })
}

// calm waits for the cluster to converge, audits the history, and returns how long the wait was.
func (r *run) calm(work *workload) time.Duration {
	began := time.Now()
	work.settleDoubts()
	if err := harness.Poll(convergence, func() error { return work.converged(began) }); err != nil {
		r.t.Errorf("the cluster has not converged in %s: %v", convergence, err)
		r.t.Log(r.Nodes[0].Try("status"))
		r.t.Log(r.Nodes[0].Try("volume", "status"))
		for _, id := range statefulJobs() {
			r.t.Log(r.Nodes[0].Try("job", "why", id))
		}
	}
	took := time.Since(began)
	for _, violation := range chaos.Audit(r.history()) {
		r.t.Error(violation)
		if job := violation.Event.Job; job != "" {
			r.t.Log(r.Nodes[0].Try("job", "why", job))
		}
	}
	if r.t.Failed() {
		r.t.FailNow()
	}
	r.note(chaos.Calm, "-", "converged in %.1f s", took.Seconds())
	return took
}

// summarize prints what was done and, after a failure, the history of the last round.
func (r *run) summarize() {
	history, lastCalm, homes := r.history(), 0, map[string]string{}
	for i, e := range history {
		switch {
		case e.Kind == chaos.Calm:
			lastCalm = i
		case e.Kind == chaos.Start:
			r.count("tasks started")
		case e.Kind == chaos.Wrote:
			r.count("records acknowledged")
			if was := homes[e.Slot]; was != "" && was != e.Node {
				r.count("moves of data")
			}
			homes[e.Slot] = e.Node
		case e.Kind == chaos.Done && strings.HasPrefix(e.Job, clockJob):
			r.count("periodic ticks run")
		}
	}
	if r.t.Failed() {
		var story strings.Builder
		for _, e := range append(chaos.Running(history[:lastCalm]), history[lastCalm:]...) {
			if e.Kind != chaos.Wrote { // starts and stops have the counts
				fmt.Fprint(&story, "\n", e)
			}
		}
		r.t.Log("what ran at the last calm, and the history since:", story.String())
	}
	var summary strings.Builder
	for _, what := range slices.Sorted(maps.Keys(r.tally)) {
		fmt.Fprintf(&summary, "\n%6d %s", r.tally[what], what)
	}
	r.t.Log("in all:", summary.String())
}
