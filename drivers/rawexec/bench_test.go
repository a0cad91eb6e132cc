package rawexec

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"caravan/drivers/drivertest"
	"caravan/model"
)

// cpuOf reads the CPU clock of a process.
func cpuOf(b *testing.B, pid int) time.Duration {
	var clock unix.Timespec
	must(b, unix.ClockGettime(int32(^pid<<3|2), &clock))
	return time.Duration(clock.Nano())
}

func residentKB(b *testing.B, pid int) float64 {
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	must(b, err)
	pages, err := strconv.Atoi(strings.Fields(string(statm))[1])
	must(b, err)
	return float64(pages * os.Getpagesize() >> 10)
}

func benchTasks(b *testing.B, n *node, count int, config string) []*drivertest.Task {
	tasks := make([]*drivertest.Task, count)
	for i := range tasks {
		tasks[i] = n.Task(b, "")
		tasks[i].Spec.Config = []byte(config)
	}
	return tasks
}

const sleeper = `{"command": "/bin/sleep", "args": ["600"]}`

// BenchmarkStart starts tasks that stay, so -benchtime=5000x shows a full node.
func BenchmarkStart(b *testing.B) {
	n := newNode(b, Settings{})
	tasks, plugin := benchTasks(b, n, b.N, sleeper), n.Plugins()[0]
	cpu, memory := cpuOf(b, plugin), residentKB(b, plugin)
	b.ResetTimer()
	for _, task := range tasks {
		task.Start()
	}
	b.StopTimer()
	b.ReportMetric(float64(cpuOf(b, plugin)-cpu)/float64(b.N), "plugin-cpu-ns/op")
	b.ReportMetric((residentKB(b, plugin)-memory)/float64(b.N), "plugin-KB/op")
}

func BenchmarkShortTask(b *testing.B) {
	n := newNode(b, Settings{})
	tasks, plugin := benchTasks(b, n, b.N, `{"command": "/bin/true"}`), n.Plugins()[0]
	cpu := cpuOf(b, plugin)
	b.ResetTimer()
	for _, task := range tasks {
		task.Start()
		task.Wait()
		must(b, n.Driver.Destroy(b.Context(), task.Spec.ID))
	}
	b.StopTimer()
	b.ReportMetric(float64(cpuOf(b, plugin)-cpu)/float64(b.N), "plugin-cpu-ns/op")
}

func BenchmarkReattachAndInspect100(b *testing.B) {
	n := newNode(b, Settings{})
	tasks := benchTasks(b, n, 100, sleeper)
	for _, task := range tasks {
		task.Start()
	}
	for b.Loop() {
		n.StopAgent()
		n.StartAgent()
		var allocs errgroup.Group // each alloc asks for itself
		for _, task := range tasks {
			allocs.Go(func() error {
				_, err := n.Driver.Inspect(b.Context(), task.Spec.ID)
				return err
			})
		}
		must(b, allocs.Wait())
	}
}

func BenchmarkLaunchToFirstTask(b *testing.B) {
	for b.Loop() {
		n := newNode(b, Settings{})
		benchTasks(b, n, 1, sleeper)[0].Start()
	}
}

func BenchmarkCapture100MB(b *testing.B) {
	n := newNode(b, Settings{})
	task := n.Task(b, fmt.Sprintf("yes %s | head -c %d00000000", strings.Repeat("x", 99), b.N))
	task.Spec.Logs = model.Logs{MaxFiles: 10, MaxFileSizeMB: 10}
	plugin := n.Plugins()[0]
	cpu := cpuOf(b, plugin)
	b.ResetTimer()
	task.Start()
	task.Wait()
	b.ReportMetric(float64(cpuOf(b, plugin)-cpu)/float64(b.N), "plugin-cpu-ns/op")
}

func BenchmarkBurst(b *testing.B) {
	n := newNode(b, Settings{})
	tasks, plugin := benchTasks(b, n, b.N, `{"command": "/bin/true"}`), n.Plugins()[0]
	cpu := cpuOf(b, plugin)
	var next atomic.Int64
	b.SetParallelism(8)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			task := tasks[next.Add(1)-1]
			task.Start()
			task.Wait()
		}
	})
	b.StopTimer()
	b.ReportMetric(float64(cpuOf(b, plugin)-cpu)/float64(b.N), "plugin-cpu-ns/op")
}
