package steward

import (
	"runtime"
	"strings"
	"testing"
	"time"

	"caravan/internal/bubble"
)

func TestALargeJobRestsInProportionToItsLastPass(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := newTestCluster(t, new(strings.Builder))
		c.start([]string{"a"})
		n, key := c.node("a"), keyOf("web")
		n.run("submit", []string{"web", "count=40", "memory=1"})
		const took = 10 * time.Millisecond
		passes := func(due jobDue) bool { return n.step(due).then != nil }
		// restAfterPass returns how long the job rests after a pass that lasts as long as took.
		restAfterPass := func() time.Duration {
			stored := n.step(jobDue{key: key}).then
			time.Sleep(took)
			n.handle(stored)
			if passes(jobDue{key: key, throttled: true}) || !passes(jobDue{key: key}) {
				t.Error("while it rests, only a person's request should get it a pass")
			}
			rest := n.machine.throttle.restLeft(key, time.Since(n.started))
			time.Sleep(rest)
			if !passes(jobDue{key: key, throttled: true}) {
				t.Error("it gets no pass after its rest")
			}
			return rest
		}

		rest := restAfterPass()
		for range restFactor {
			want := min(rest+took, restFactor*took)
			if rest = restAfterPass(); rest != want {
				t.Errorf("after one more pass with nothing to do it rests for %v, not %v", rest, want)
			}
		}
		n.handle(passStored{key: key, began: time.Since(n.started) - took})
		passes(jobDue{key: key, throttled: true})
		if sleep := n.machine.agenda.sleep(time.Since(n.started)); sleep != took {
			t.Errorf("after a pass that changed something it is to be woken in %v", sleep)
		}
	})
}

// The cost is counted in bytes allocated, which a busy machine does not change, and which reading a list would.
func TestADispatchCostsNoMoreInALongQueue(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		bytesBehind := func(queued int) uint64 {
			c := newTestCluster(t, new(strings.Builder))
			c.start([]string{"a"})
			n := c.node("a")
			n.run("submit", []string{"queue", "parameterized", "max=4"})
			dispatch := func() {
				clear(c.labels)
				c.out.Reset()
				n.run("dispatch", []string{"queue"})
			}
			for range queued {
				dispatch()
			}
			const rounds = 25
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			for range rounds {
				c.run("finish", []string{"queue"})
				for range 4 {
					dispatch()
				}
			}
			runtime.ReadMemStats(&after)
			if waiting := len(n.machine.queues[keyOf("queue")].waiting); waiting != queued-4 {
				t.Errorf("%d wait, of %d", waiting, queued)
			}
			return (after.TotalAlloc - before.TotalAlloc) / (4 * rounds)
		}
		short, long := bytesBehind(100), bytesBehind(10_000)
		t.Logf("bytes for each: %d behind 100, %d behind 10,000", short, long)
		if long > short*5/4 {
			t.Error("a long queue makes each dispatch dearer")
		}
	})
}

func TestADispatchCostsNoMoreBehindThousandsThatWait(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := newTestCluster(t, new(strings.Builder))
		c.start([]string{"a"})
		n := c.node("a")
		n.run("submit", []string{"queue", "parameterized", "memory=1000"})
		dispatch := func(count int) (bytesEach uint64) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			for range count {
				clear(c.labels)
				c.out.Reset()
				n.run("dispatch", []string{"queue"})
				// Each one that ends makes room for the first in line.
				n.inbox.flag(func(n *news) { n.room = true })
			}
			runtime.ReadMemStats(&after)
			return (after.TotalAlloc - before.TotalAlloc) / uint64(count)
		}
		// Maps grow in steps, so each stretch spans several doublings.
		first, last := dispatch(500), dispatch(3500)
		if last > first*5/4 {
			t.Errorf("each of the first takes %d bytes, and each of the last %d", first, last)
		}
	})
}
