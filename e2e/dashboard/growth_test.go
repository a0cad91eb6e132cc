package dashboard_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"caravan/e2e/harness"
)

// BenchmarkGrowth times the features whose input the page does not bound, at the usual size and at ten times that. It
// reports the first in milliseconds, and how many times longer the second takes.
func BenchmarkGrowth(b *testing.B) {
	for _, feature := range []struct {
		name  string
		usual int
		// prepare returns the work to time.
		prepare func(*harness.Cluster, *tab, int) func()
	}{{"diff", 200, showDiff}, {"drain", 30, drainNode}, {"logs", 50_000, followLog}} {
		b.Run(feature.name, func(b *testing.B) {
			try := func(size int) float64 {
				c := newCluster(b)
				for _, n := range c.Nodes {
					n.Client = "cpu_total_compute = 1000000\nmemory_total_mb = 1000000"
				}
				work := feature.prepare(c, signedIn(b, c.Start().Nodes[0]), size)
				began := time.Now()
				work()
				return time.Since(began).Seconds() * 1000
			}
			usual := try(feature.usual)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(usual, "ms")
			b.ReportMetric(try(10*feature.usual)/usual, "x")
		})
	}
}

// showDiff opens the versions of a job in which a number of keys have changed.
func showDiff(c *harness.Cluster, p *tab, keys int) func() {
	for _, value := range []string{"old", "new"} {
		var meta strings.Builder
		for i := range keys {
			fmt.Fprintf(&meta, "k%d = %q\n", i, value)
		}
		job{id: "wide", script: idle, top: "meta {\n" + meta.String() + "}"}.submit(c.Nodes[0])
	}
	return func() {
		p.visit(jobPath("wide") + "/versions")
		p.counts(".diff .line", 2*keys)
		p.until("await new Promise(painted => requestAnimationFrame(() => setTimeout(painted, 0, true)))")
	}
}

// drainNode drains a node from its own page, which stays open.
func drainNode(c *harness.Cluster, p *tab, count int) func() {
	n, drained := c.Nodes[0], c.Nodes[1]
	others := func(eligibility string) {
		n.Run("node", "eligibility", eligibility, "n1")
		n.Run("node", "eligibility", eligibility, "n3")
	}
	others("-disable")
	job{id: "web", count: count, script: idle, group: "migrate {\nmax_parallel = 5\nmin_healthy_time = \"1ms\"\n}"}.submit(n)
	n.AwaitAllocs("web", "running", count)
	others("-enable")
	p.visit("/ui/nodes/" + drained.Name)
	return func() {
		p.confirms("Drain")
		p.press("main button", "Make eligible") // which a node that still drains does not offer
	}
}

// followLog watches a task write lines.
func followLog(c *harness.Cluster, p *tab, lines int) func() {
	const script = "echo first; until test -e ${var.out}/go; do sleep 0.01; done; seq %d; echo last; " + idle
	job{id: "chatty", count: 1, script: fmt.Sprintf(script, lines)}.submit(c.Nodes[0])
	p.visit("/ui/allocations/" + c.Nodes[0].AwaitAllocs("chatty", "running", 1)[0].ID)
	p.sees("task-log", "first")
	return func() {
		c.Write("out/go", "")
		p.until(`document.querySelector("task-log").textContent.endsWith("last\n")`)
	}
}
