package docker

import (
	"os/exec"
	"runtime"
	"syscall"
	"testing"
	"time"

	"caravan/drivers/drivertest"
	"caravan/internal/rig"
)

// BenchmarkStart takes turns with `docker run -d`, so that both meet the same load.
func BenchmarkStart(b *testing.B) {
	cli := rig.NeedProgram(b, "docker")
	n := newNode(b, NodeConfig{})
	var ours, theirs time.Duration
	for b.Loop() {
		task := n.task("sleep 600", nil)
		began := time.Now()
		task.Start()
		ours += time.Since(began)
		n.destroy(task)

		began = time.Now()
		must(b, exec.Command(cli, "--host", n.engine.Endpoint, "run", "--detach", "--name", "yardstick", testImage, "sleep", "600").Run())
		theirs += time.Since(began)
		must(b, n.driver.connection().remove(b.Context(), "yardstick"))
	}
	b.ReportMetric(float64(ours.Nanoseconds())/float64(b.N), "ns/op")
	b.ReportMetric(float64(ours)/float64(theirs), "x-docker-run")
}

// BenchmarkIdleContainers measures what running containers that say nothing cost the driver.
func BenchmarkIdleContainers(b *testing.B) {
	const containers = 20
	n := newNode(b, NodeConfig{})
	printed(b, n.task("echo warm", nil))
	before := memoryInUse()
	for range containers {
		task := n.task(drivertest.Idle, nil)
		task.Start()
		task.AwaitOutput("ready")
	}
	grown, cpu := memoryInUse()-before, cpuUsed(b)
	for b.Loop() {
		time.Sleep(time.Second)
	}
	b.ReportMetric(float64(cpuUsed(b)-cpu)/1e3/float64(b.N), "cpu-µs/s")
	b.ReportMetric(float64(grown)/1024/containers, "KB/container")
}

func memoryInUse() int64 {
	runtime.GC()
	runtime.GC() // the first only moves pooled buffers aside
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapInuse + stats.StackInuse)
}

func cpuUsed(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
