package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"caravan/drivers"
)

// OOMKilled reports whether the kernel has killed a process of the cgroup for want of memory.
func (g *Group) OOMKilled() bool {
	file := "/memory.oom_control"
	if g.tree.unified {
		file = "/memory.events"
	}
	return new(reader).table(g.dirs.memory + file)["oom_kill"] > 0
}

// Usage reads what the cgroup's processes use.
func (g *Group) Usage() (drivers.Stats, error) {
	var r reader
	dir := g.dirs.memory
	cpu, memory := r.table(g.dirs.cpu+"/cpu.stat"), r.table(dir+"/memory.stat")
	if g.tree.unified {
		stats := drivers.Stats{
			Time:       time.Now(),
			UserCPU:    time.Duration(cpu["user_usec"]) * time.Microsecond,
			SystemCPU:  time.Duration(cpu["system_usec"]) * time.Microsecond,
			Throttled:  time.Duration(cpu["throttled_usec"]) * time.Microsecond,
			Memory:     r.number(dir + "/memory.current"),
			RSS:        memory["anon"],
			Cache:      memory["file"],
			Swap:       r.number(dir + "/memory.swap.current"),
			PeakMemory: r.number(dir + "/memory.peak"),
		}
		return stats, r.err
	}
	const tick = 10 * time.Millisecond
	ticks := r.table(g.dirs.cpuacct + "/cpuacct.stat")
	stats := drivers.Stats{
		Time:       time.Now(),
		UserCPU:    time.Duration(ticks["user"]) * tick,
		SystemCPU:  time.Duration(ticks["system"]) * tick,
		Throttled:  time.Duration(cpu["throttled_time"]),
		Memory:     r.number(dir + "/memory.usage_in_bytes"),
		RSS:        memory["total_rss"],
		Cache:      memory["total_cache"],
		Swap:       memory["total_swap"],
		PeakMemory: r.number(dir + "/memory.max_usage_in_bytes"),
	}
	return stats, r.err
}

// reader reads counters and keeps the errors. One that this kernel lacks reads as zero.
type reader struct{ err error }

func (r *reader) text(path string) string {
	data, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		r.err = errors.Join(r.err, err)
	}
	return strings.TrimSpace(string(data))
}

func (r *reader) number(path string) uint64 {
	n, _ := strconv.ParseUint(r.text(path), 10, 64)
	return n
}

func (r *reader) table(path string) map[string]uint64 {
	table := map[string]uint64{}
	for line := range strings.SplitSeq(r.text(path), "\n") {
		key, value, _ := strings.Cut(line, " ")
		table[key], _ = strconv.ParseUint(value, 10, 64)
	}
	return table
}
