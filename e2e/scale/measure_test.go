package scale

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"caravan/e2e/harness"
	"caravan/internal/lab"
)

// footprint is Caravan's own processes: the agents and their plugins, but not the tasks.
type footprint []lab.Process

func footprintOf(b *testing.B, c *harness.Cluster) footprint {
	b.Helper()
	binary, err := filepath.EvalSymlinks(harness.Binary(b))
	harness.Must(b, err)
	return slices.DeleteFunc(c.Processes(), func(p lab.Process) bool { return p.Link("exe") != binary })
}

// memoryMB returns their proportional set size.
func (f footprint) memoryMB() (total float64) {
	for _, p := range f {
		_, rest, _ := strings.Cut(p.Read("smaps_rollup"), "\nPss:")
		kilobytes, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
		n, _ := strconv.Atoi(kilobytes) // one that has ended takes none
		total += float64(n) / 1024
	}
	return total
}

// cpu returns the time that they have run for, which /proc gives only to ten milliseconds.
func (f footprint) cpu() (total time.Duration) {
	for _, p := range f {
		var spent unix.Timespec
		if unix.ClockGettime(int32(^p.PID<<3|2), &spent) == nil { // as clock_getcpuclockid(3) makes it
			total += time.Duration(spent.Nano())
		}
	}
	return total
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

// medianOf times some work a number of times.
func medianOf(times int, work func()) time.Duration {
	took := make([]time.Duration, times)
	for i := range took {
		took[i] = timed(work)
	}
	return median(took)
}

func median(all []time.Duration) time.Duration { return slices.Sorted(slices.Values(all))[len(all)/2] }

func ms(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// report gives a figure in place of the time of the whole benchmark, most of which is setting up.
func report(b *testing.B, figure float64, unit string) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(figure, unit)
}
