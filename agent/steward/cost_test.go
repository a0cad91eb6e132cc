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
		restsFor := func(want time.Duration) {
			t.Helper()
			if passes(jobDue{key: key, throttled: true}) || !passes(jobDue{key: key}) {
				t.Error("while it rests, only a person's request should get it a pass")
			}
			if sleep := n.machine.agenda.sleep(time.Since(n.started)); sleep != want {
				t.Errorf("it is to be woken in %v, not %v", sleep, want)
			}
			time.Sleep(want)
			if woken := n.machine.agenda.takeDue(time.Since(n.started)); len(woken) != 1 || !passes(jobDue{key: key, throttled: true}) {
				t.Error("it gets no pass after its rest")
			}
		}
		afterAChange := func() {
			n.handle(passStored{key: key, began: time.Since(n.started) - took})
			restsFor(took)
		}

		afterAChange()
		for idle := range time.Duration(restFactor) {
			stored := n.step(jobDue{key: key}).then
			time.Sleep(took)
			n.handle(stored)
			restsFor(min(idle+2, restFactor) * took)
		}
		afterAChange()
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
