package gc

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"caravan/model"
)

// orphans is a node on which every folder is garbage.
type orphans struct{}

func (orphans) Alloc(model.AllocID) Alloc                  { return Alloc{Standing: Orphan} }
func (orphans) Garbage(context.Context) ([]Garbage, error) { return nil, nil }
func (orphans) Collect(context.Context, Garbage) error     { return nil }

// BenchmarkStartWhileDeleting compares what a start asks of the kernel, on a calm disk and while half a million
// files are deleted. Point TMPDIR at the filesystem to measure.
func BenchmarkStartWhileDeleting(b *testing.B) {
	for b.Loop() {
		dir := b.TempDir()
		c := New(DefaultConfig(), Options{DataDir: dir, Node: orphans{}, Disk: roomy, Behind: func(time.Time, int) {}})
		for i := range 500_000 {
			write(b, c.folder(model.AllocID(strconv.Itoa(i%8)))+"/"+strconv.Itoa(i%1000)+"/"+strconv.Itoa(i), 0)
		}
		unix.Sync()
		calm := medianStart(b, c, func(starts int) bool { return starts < 50 })
		go func() { _ = c.Run(b.Context()) }()
		began := time.Now()
		busy := medianStart(b, c, func(int) bool { return c.Status().Collected < 8 })
		b.ReportMetric(calm.Seconds()*1000, "calm-ms")
		b.ReportMetric(busy.Seconds()*1000, "deleting-ms")
		b.ReportMetric(500_000/time.Since(began).Seconds(), "files/s")
	}
}

// medianStart times the commits, folders and process of a start, again and again.
func medianStart(b *testing.B, c *Collector, more func(starts int) bool) time.Duration {
	dir := b.TempDir()
	db, err := os.Create(dir + "/state")
	must(b, err)
	defer db.Close()
	var times []time.Duration
	for more(len(times)) {
		time.Sleep(25 * time.Millisecond)
		began := time.Now()
		for commit := range 3 {
			_, err := db.WriteAt(make([]byte, 4096), 0)
			must(b, err)
			must(b, unix.Fdatasync(int(db.Fd())))
			if commit == 1 {
				c.Starting()
				for _, folder := range []string{"alloc/logs", "alloc/data", "t/local", "t/secrets"} {
					must(b, os.MkdirAll(dir+"/"+strconv.Itoa(len(times))+"/"+folder, 0o755))
				}
				must(b, exec.Command("true").Run())
			}
		}
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	return times[len(times)/2]
}
