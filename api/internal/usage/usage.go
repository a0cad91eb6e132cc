// Package usage turns the drivers' running totals into rates, when someone asks and only then.
package usage

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"caravan/api/internal/memo"
	"caravan/drivers"
	"caravan/model"
)

const (
	// firstSpan is how long CPU use is watched where there is no recent reading to compare with.
	firstSpan = 100 * time.Millisecond
	// minSpan is the least age of a reading that takes over as the one to compare with. CPU time is counted in steps,
	// so a second reader that compared with what the first had just read would see a busy task as idle.
	minSpan = time.Second
	// parallel is how many allocs are read at once.
	parallel = 8
)

// Source reads the totals of one alloc's running tasks, by name.
type Source func(context.Context) (map[string]drivers.Stats, error)

// Task is what one task uses.
type Task struct {
	drivers.Stats

	Name string
	// User and System are in percent of one core.
	User, System float64
	MHz          float64
}

// Meter measures tasks. The zero value is ready, and safe for concurrent use.
type Meter struct {
	last memo.Table[model.AllocID, baseline]
}

type reading map[string]drivers.Stats

// baseline is the reading that rates are measured from, and the one that takes over when it is [minSpan] old.
type baseline struct {
	from, next reading
	nextTaken  time.Time
}

// Measure returns what each alloc's tasks use, in order of name. CPU use is that since an earlier call if one was
// recent, and that of the next tenth of a second otherwise. An alloc that cannot be read has no tasks.
func (m *Meter) Measure(ctx context.Context, sources map[model.AllocID]Source, coreMHz float64) map[model.AllocID][]Task {
	baselines, unseen := map[model.AllocID]baseline{}, map[model.AllocID]Source{}
	for id, source := range sources {
		if known, ok := m.last.Get(id); ok {
			baselines[id] = known
		} else {
			unseen[id] = source
		}
	}
	if len(unseen) > 0 {
		for id, first := range read(ctx, unseen) {
			baselines[id] = baseline{first, first, time.Now()}
		}
		select {
		case <-time.After(firstSpan):
		case <-ctx.Done():
		}
	}
	measured := map[model.AllocID][]Task{}
	for id, now := range read(ctx, sources) {
		base := baselines[id]
		if time.Since(base.nextTaken) >= minSpan {
			base = baseline{base.next, now, time.Now()}
		}
		m.last.Put(id, base)
		for _, name := range slices.Sorted(maps.Keys(now)) {
			measured[id] = append(measured[id], compare(name, base.from[name], now[name], coreMHz))
		}
	}
	return measured
}

func read(ctx context.Context, sources map[model.AllocID]Source) map[model.AllocID]reading {
	var (
		mu       sync.Mutex
		readings = map[model.AllocID]reading{}
		group    errgroup.Group
	)
	group.SetLimit(parallel)
	for id, source := range sources {
		group.Go(func() error {
			stats, err := source(ctx)
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				readings[id] = stats
			}
			return err
		})
	}
	group.Wait() //nolint:errcheck // An alloc that ends meanwhile is left out.
	return readings
}

func compare(name string, before, now drivers.Stats, coreMHz float64) Task {
	task := Task{Stats: now, Name: name}
	if span := now.Time.Sub(before.Time); !before.Time.IsZero() && span > 0 {
		// The totals start again when a task restarts.
		task.User = 100 * float64(max(now.UserCPU-before.UserCPU, 0)) / float64(span)
		task.System = 100 * float64(max(now.SystemCPU-before.SystemCPU, 0)) / float64(span)
		task.MHz = (task.User + task.System) / 100 * coreMHz
	}
	return task
}

// Render returns the use of one alloc's tasks in the shape of Nomad's API.
func Render(tasks []Task, now time.Time) *nomad.AllocResourceUsage {
	whole := &nomad.AllocResourceUsage{
		ResourceUsage: sum(tasks...), Tasks: map[string]*nomad.TaskResourceUsage{}, Timestamp: now.UnixNano(),
	}
	for _, task := range tasks {
		whole.Tasks[task.Name] = &nomad.TaskResourceUsage{ResourceUsage: sum(task), Timestamp: task.Time.UnixNano()}
	}
	return whole
}

func sum(tasks ...Task) *nomad.ResourceUsage {
	memory := &nomad.MemoryStats{Measured: []string{"RSS", "Cache", "Swap", "Usage", "Max Usage"}}
	cpu := &nomad.CpuStats{Measured: []string{"System Mode", "User Mode", "Percent", "Throttled Time"}}
	for _, t := range tasks {
		memory.RSS += t.RSS
		memory.Cache += t.Cache
		memory.Swap += t.Swap
		memory.Usage += t.Memory
		memory.MaxUsage += t.PeakMemory
		cpu.UserMode += t.User
		cpu.SystemMode += t.System
		cpu.Percent += t.User + t.System
		cpu.TotalTicks += t.MHz
		cpu.ThrottledTime += uint64(t.Throttled)
	}
	return &nomad.ResourceUsage{MemoryStats: memory, CpuStats: cpu}
}
