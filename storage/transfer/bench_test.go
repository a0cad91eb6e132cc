package transfer

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"caravan/storage/internal/treetest"
)

// Run these with -benchtime 1x. Both sides share one process and one disk, so each figure is the sum of the two.

func BenchmarkSmallFiles(b *testing.B) {
	tree := Tree{Root: stampedDir(b)}
	for i := range 200_000 {
		treetest.Write(b, fmt.Sprintf("%s/%03d/file-%06d", tree.Root, i/1000, i), strings.Repeat("x", 1000))
	}
	for b.Loop() {
		p := newPair(b, b.TempDir())
		p.measure("first", tree)
		writeAt(b, tree.Root+"/000/file-000000", 0, "changed")
		p.measure("last", tree)
		p.reportMemory()
	}
}

func BenchmarkLargeFileWithOnePercentRewritten(b *testing.B) {
	const size, page = 2 << 30, 8 << 10
	tree := Tree{Root: stampedDir(b)}
	writeRandom(b, tree.Root+"/db", size)
	for b.Loop() {
		p := newPair(b, b.TempDir())
		p.measure("first", tree)
		for range size / page / 100 {
			writeAt(b, tree.Root+"/db", rand.Int64N(size/page)*page, strings.Repeat("x", page))
		}
		p.measure("last", tree)
		p.reportMemory()
	}
}

func BenchmarkDownTime(b *testing.B) {
	tree := Tree{Root: stampedDir(b)}
	writeRandom(b, tree.Root+"/db", 400<<20)
	for b.Loop() {
		p := newPair(b, b.TempDir())
		p.measure("first", tree)
		writeRandom(b, tree.Root+"/log", 64<<10)
		p.measure("last", tree)
	}
}

func writeRandom(b *testing.B, path string, size int64) {
	file, err := os.Create(path)
	must(b, err)
	_, err = io.CopyN(file, rand.NewChaCha8([32]byte{}), size)
	must(b, errors.Join(err, file.Close()))
}

// measure runs the "first" or the "last" round.
func (p *pair) measure(round string, tree Tree) {
	b, send := p.tb.(*testing.B), p.sender.Send
	if round == "last" {
		send = p.sender.SendLast
	}
	awaitTick(b)
	start, cpuBefore, writtenBefore := time.Now(), cpuTime(b), p.near.written
	_, sendErr, receiveErr := p.try(b.Context(), tree, send)
	must(b, errors.Join(sendErr, receiveErr))
	b.ReportMetric(time.Since(start).Seconds(), round+"-s")
	b.ReportMetric((cpuTime(b) - cpuBefore).Seconds(), round+"-cpu-s")
	b.ReportMetric(float64(p.near.written-writtenBefore)/1e6, round+"-sent-MB")
}

// reportMemory gives the peak of the whole process, so run one benchmark at a time.
func (p *pair) reportMemory() {
	b := p.tb.(*testing.B)
	runtime.GC()
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	b.ReportMetric(float64(heap.HeapAlloc)/1e6, "kept-MB")
	b.ReportMetric(float64(usage(b).Maxrss)/1e3, "peak-MB")
	runtime.KeepAlive(p)
}

func cpuTime(b *testing.B) time.Duration {
	used := usage(b)
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

func usage(b *testing.B) (used unix.Rusage) {
	must(b, unix.Getrusage(unix.RUSAGE_SELF, &used))
	return used
}
