package alloc

import (
	"context"
	"log/slog"
	"runtime"
	"sync"
	"testing"
	"time"

	"caravan/drivers"
	"caravan/model"
)

// instant is a driver whose tasks cost nothing, so that what is measured is the runner's own.
type instant struct {
	drivers.Driver
	lasting bool
	waiting sync.WaitGroup
}

func (d *instant) Start(_ context.Context, spec drivers.TaskSpec, _ func(string)) (drivers.Run, error) {
	return drivers.Run{Number: spec.Run}, nil
}

func (d *instant) Wait(ctx context.Context, _ drivers.TaskID) (drivers.Run, error) {
	if d.lasting {
		d.waiting.Done()
		<-ctx.Done()
	}
	return drivers.Run{Number: 1, Exit: &model.Exit{}}, ctx.Err()
}

func (d *instant) Destroy(context.Context, drivers.TaskID) error { return nil }

func benchRunners(b *testing.B, driver *instant) func() *Runner {
	node := NewNode(Config{
		Dir: b.TempDir(), Drivers: map[model.DriverName]drivers.Driver{model.RawExec: driver},
		Host: &host{latest: &model.Report{}}, Log: slog.New(slog.DiscardHandler),
	})
	first := newAlloc(model.Batch, shell("main", "true"))
	return func() *Runner {
		a, placement := *first, *first.Placement
		placement.ID, a.Placement = model.NewID[model.AllocID](), &placement
		a.Report = FirstReport(&a, grant, node.config.BootID, time.Now())
		return node.NewRunner(&a)
	}
}

// BenchmarkShortAlloc measures an alloc from its acceptance to its end, folders included.
func BenchmarkShortAlloc(b *testing.B) {
	next := benchRunners(b, &instant{})
	b.ReportAllocs()
	for b.Loop() {
		if err := next().Run(b.Context()); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkIdleAlloc measures the heap and stack that a running alloc holds.
func BenchmarkIdleAlloc(b *testing.B) {
	inUse := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc + stats.StackInuse)
	}
	driver := &instant{lasting: true}
	next := benchRunners(b, driver)
	ctx, cancel := context.WithCancel(b.Context())
	var runners sync.WaitGroup
	before := inUse()
	for b.Loop() {
		runner := next()
		driver.waiting.Add(1)
		runners.Go(func() { _ = runner.Run(ctx) })
		driver.waiting.Wait()
	}
	b.ReportMetric((inUse()-before)/float64(b.N)/1024, "KB/alloc")
	cancel()
	runners.Wait()
}
