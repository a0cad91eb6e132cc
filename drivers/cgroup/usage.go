package cgroup

import (
	"errors"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"caravan/drivers"
	"caravan/drivers/process"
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
	user, system := g.cpuTimes(&r)
	stats := drivers.Stats{ // without Throttled: a weight never throttles
		Time: time.Now(), UserCPU: user, SystemCPU: system, PeakMemory: g.peakMemory(&r),
	}
	if memory := r.table(dir + "/memory.stat"); g.tree.unified {
		stats.Memory = r.number(dir + "/memory.current")
		stats.RSS, stats.Cache, stats.Swap = memory["anon"], memory["file"], r.number(dir+"/memory.swap.current")
	} else {
		stats.Memory = r.number(dir + "/memory.usage_in_bytes")
		stats.RSS, stats.Cache, stats.Swap = memory["total_rss"], memory["total_cache"], memory["total_swap"]
	}
	return stats, r.err
}

func (g *Group) cpuTimes(r *reader) (user, system time.Duration) {
	if g.tree.unified {
		cpu := r.table(g.dirs.cpu + "/cpu.stat")
		return time.Duration(cpu["user_usec"]) * time.Microsecond, time.Duration(cpu["system_usec"]) * time.Microsecond
	}
	cpu := r.table(g.dirs.cpuacct + "/cpuacct.stat")
	return time.Duration(cpu["user"]) * process.Tick, time.Duration(cpu["system"]) * process.Tick
}

func (g *Group) peakMemory(r *reader) uint64 {
	if g.tree.unified {
		return r.number(g.dirs.memory + "/memory.peak")
	}
	return r.number(g.dirs.memory + "/memory.max_usage_in_bytes")
}

// reader reads counters and keeps the errors. One that this kernel lacks reads as zero.
type reader struct{ err error }

func (r *reader) text(path string) string {
	data, err := process.ReadKernelFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		r.err = errors.Join(r.err, err)
	}
	return strings.TrimSpace(data)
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
