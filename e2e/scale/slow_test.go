package scale

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/e2e/harness"
	"caravan/internal/lab"
)

// BenchmarkSlowHardware times the common changes on 3 hosts: as they are, with disks on which a sync takes 20 ms, and
// with links that take 50 ms each way. A sync for each file, or a round trip for each block, would show here.
func BenchmarkSlowHardware(b *testing.B) {
	for _, hardware := range []struct {
		name        string
		sync, delay time.Duration
	}{{name: "fast"}, {name: "slow-disk", sync: 20 * time.Millisecond}, {name: "slow-link", delay: 50 * time.Millisecond}} {
		for _, f := range []feature{
			{"writes", 5, 3, submitAndDeploy},
			{"small-files", 5000, 3, func(t *trial) { t.carry(t.size, 1000) }},
			{"few-files", 200, 3, func(t *trial) { t.carry(t.size, 1000) }}, // which are synced one by one
			{"large-file", 200_000_000, 3, func(t *trial) { t.carry(1, t.size) }},
		} {
			b.Run(hardware.name+"/"+f.name, func(b *testing.B) {
				c := harness.Hosts(b, f.nodes)
				for _, n := range c.Nodes {
					if hardware.sync > 0 {
						n.Host.Disk = &lab.SlowDisk{Delay: hardware.sync}
					}
				}
				if hardware.delay > 0 {
					stop, err := c.LAN.Delay(hardware.delay)
					harness.Must(b, err)
					b.Cleanup(stop)
				}
				for way, took := range f.tryOn(b, c.Start(), sized(f.usual)) {
					report(b, ms(took), way+"-ms")
				}
			})
		}
	}
}

// submitAndDeploy writes through the first node, for work that runs there or on the last.
func submitAndDeploy(t *trial) {
	t.repeat("var-put", func() error { return t.putVariable("word", nomad.VariableItems{"at": time.Now().String()}) })
	t.repeat("var-patch", t.command("var", "patch", "word", "more=1"))
	for way, on := range map[string]*harness.Node{"submit-here": t.node, "submit-there": t.cluster.Nodes[2]} {
		var took []time.Duration
		for i := range 7 {
			job := newJob(fmt.Sprint(way, i), nomad.JobTypeBatch, harness.Idle, 1)
			job.Constrain(nomad.NewConstraint("${node.unique.name}", "=", on.Name))
			took = append(took, timed(func() { harness.Must(t.b, cmp.Or(t.api.register(job), t.api.awaitRunning(*job.ID))) }))
			time.Sleep(300 * time.Millisecond) // for the disks and links to fall idle
		}
		t.took[way] = median(took)
	}
	t.once("run-wait", func() error {
		return t.node.TryJob("run", harness.Job{ID: "once", Type: "batch", Script: "echo done", On: t.cluster.Nodes[2]}.String(), "-wait").Err()
	})
	// One alloc at a time, each of which is healthy after 100 ms.
	web := func(script string) string { return harness.Job{ID: "web", Count: t.size, Script: script}.String() }
	t.node.RunJob(web(harness.Idle))
	t.once("deploy", func() error { return t.node.TryJob("run", web("true; "+harness.Idle)).Err() })
	t.once("restart", t.command("job", "restart", "-yes", "web"))
}

// awaitRunning returns as soon as a blocking query shows an alloc of a job running.
func (c client) awaitRunning(job string) error {
	for wait := new(nomad.QueryOptions); ; {
		allocs, meta, err := c.Jobs().Allocations(job, false, wait)
		if err != nil || len(harness.Allocs(allocs).With("running")) > 0 {
			return err
		}
		wait.WaitIndex = meta.LastIndex
	}
}

// BenchmarkMoveOnGigabit moves a volume of 1 GB over a link of 1 Gbit/s, and says how full the whole command keeps that.
func BenchmarkMoveOnGigabit(b *testing.B) {
	c := harness.Hosts(b, 2)
	for _, n := range c.Nodes {
		harness.Must(b, n.Host.Shell("tc qdisc add dev eth0 root tbf rate 1gbit burst 1m latency 20ms"))
	}
	bytes := sized(1e9)
	took := feature{time: func(t *trial) {
		t.fillVolume(1, t.size)
		t.node.RunJob(usesVolume("db", "rows"))
		t.once("move", t.command("job", "move", "-node", "n1", "db"))
	}}.tryOn(b, c.Start(), bytes)["move"]
	report(b, float64(bytes)*8/1e6/took.Seconds(), "Mbit/s")
}
