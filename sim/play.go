package sim

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"caravan/agent/config"
)

// story is a scenario that is made up as it goes. Only the goroutine of Play draws from its random numbers, and
// never by what has happened, so a seed always brings the same requests and faults at the same times.
type story struct {
	*World
	dice
	// over is closed when all faults are to end.
	over   chan struct{}
	faults sync.WaitGroup
	// busy has until when each node is taken by a fault that stops its agent.
	busy   map[*Node]time.Time
	once   map[string]bool
	cast   []*Node
	jobs   []Job
	serial int
	// clocksMisled is set once a clock has been ahead with too few others to outvote it.
	clocksMisled bool
}

// dice draws a story's choices.
type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) between(least, most time.Duration) time.Duration {
	return (least + time.Duration(d.Int64N(int64(most-least)))).Round(time.Microsecond)
}

func pick[T any](d dice, items ...T) T { return items[d.IntN(len(items))] }

// Play makes up a cluster, a workload and faults from a seed, and checks the promises during and after them.
func Play(t *testing.T, seed uint64) {
	d := dice{rand.New(rand.NewPCG(seed, 2))}
	memory := pick(d, 400, 800, 100_000, 100_000)
	everyoneJoins := d.oneIn(2)
	size := pick(d, 1, 2, 2, 3, 3, 3, 3, 4, 4, 5, 5, 5, 6, 7, 8, 9)
	options := Options{
		Seed: seed, Gentle: d.oneIn(5),
		Latency:     pick(d, 100*time.Microsecond, time.Millisecond, 10*time.Millisecond),
		DiskLatency: pick(d, 200*time.Microsecond, 2*time.Millisecond, 20*time.Millisecond),
		Configure: func(c *config.Config) {
			c.Client.MemoryTotalMB, c.Client.MaxDynamicPort = memory, c.Client.MinDynamicPort+63
			if everyoneJoins && size > 1 {
				c.Cluster.Join = []string{"any"}
			}
		},
	}
	Run(t, size, options, func(w *World) {
		w.history.add("", "seed %d: %d nodes of %d MB, messages take %v and commits %v, gentle: %v",
			seed, size, memory, options.Latency, options.DiskLatency, options.Gentle)
		s := &story{World: w, dice: d, over: make(chan struct{}), busy: map[*Node]time.Time{}, once: map[string]bool{}, cast: w.Nodes()}
		s.tell()
	})
}

func (s *story) tell() {
	s.inventJobs()
	// Faults come close after requests, when most is under way.
	for end := time.Now().Add(s.between(10*time.Second, 30*time.Second)); time.Now().Before(end); {
		if s.oneIn(3) {
			s.strike()
		} else {
			s.request()
		}
		time.Sleep(s.between(0, pick(s.dice, 5*time.Millisecond, 100*time.Millisecond, 2*time.Second, 3*time.Second)))
	}
	// An outage in the midst of the requests mostly finds the work on shared storage stopped, or is overtaken by a
	// request that stops it. One that comes last puts the takeover to the test.
	if !s.options.Gentle && slices.ContainsFunc(s.jobs, func(job Job) bool { return job.Storage == SharedVolume }) {
		s.outage(nil, s.between(0, 20*time.Second))
	}
	time.Sleep(s.between(0, 5*time.Second))
	close(s.over)
	s.faults.Wait()
	s.clients.Wait()
	// The first order to forget a node that is gone for good may have been refused, or lost with a disk.
	for _, n := range filter(s.cast, func(n *Node) bool { return n.retired }) {
		s.forgetAnywhere(n)
	}

	s.Converge()
	s.endSchedules()
	s.StayIdle()
}

// hold lets a fault last for a while, or until the story is over.
func (s *story) hold(length time.Duration) {
	select {
	case <-time.After(length):
	case <-s.over:
	}
}

// first reports whether something that may happen once in a story has yet to.
func (s *story) first(what string) bool {
	done := s.once[what]
	s.once[what] = true
	return !done
}
