package e2e_test

import (
	"fmt"
	"slices"
	"testing"

	"caravan/e2e/harness"
)

// These tests strike in the middle of a burst, when some alloc is at each step of its start or stop.

// strike calls hit each time that a file has grown by some more lines.
func strike(t *testing.T, c *harness.Cluster, file string, total int, hit func()) {
	t.Helper()
	for lines := 1; lines < total; lines = len(c.Lines(file)) + total/10 {
		harness.Until(t, "more lines in "+file, func() error { return harness.Equal(len(c.Lines(file)) >= lines, true) })
		hit()
	}
}

func TestEachSlotRunsOnceThoughAgentsAreKilledInABurst(t *testing.T) {
	t.Parallel()
	const count = 150
	c := harness.Loopback(t, 1)
	n := c.Nodes[0]
	n.Client = fmt.Sprint("memory_total_mb = ", 30*harness.TaskMemoryMB)
	c.Start()
	n.RunJob(harness.Job{ID: "crunch", Type: "batch", Script: "echo $NOMAD_ALLOC_INDEX >> $OUT/slots", Count: count, Group: noRestarts}.String(), "-detach")
	strike(t, c, "slots", count, func() {
		n.Kill()
		n.Start()
	})
	n.AwaitAllocs("crunch", "complete", count)
	slots := slices.Sorted(slices.Values(c.Lines("slots")))
	expect(t, "runs", len(slots), count)
	expect(t, "slots that ran", len(slices.Compact(slots)), count)
}

func TestNoTaskIsDoubledOrLeakedThoughThePluginIsKilledInABurst(t *testing.T) {
	t.Parallel()
	const count = 60
	for name, agentToo := range map[string]bool{"plugin": false, "both": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.Loopback(t, 1).Start()
			n := c.Nodes[0]
			hit := n.KillPlugins
			if agentToo {
				hit = func() {
					n.Kill()
					n.KillPlugins()
					n.Start()
				}
			}
			n.RunJob(harness.Job{ID: "web", Count: count, Script: logStart + harness.Idle}.String(), "-detach")
			strike(t, c, "starts", count, hit)
			n.AwaitAllocs("web", "running", count)
			owners := map[string]bool{}
			for _, task := range awaitIdle(t, c, "web", count) {
				owners[task.Getenv("NOMAD_ALLOC_ID")] = true
			}
			expect(t, "allocs with a process", len(owners), count)

			n.Run("job", "stop", "-detach", "web")
			hit()
			awaitIdle(t, c, "web", 0)
			n.AwaitAllocs("web", "running", 0)
			expect(t, "failed allocs", allocs(t, n, "web").With("failed").String(), "")
		})
	}
}
