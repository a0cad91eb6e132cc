package cgroup

import (
	"errors"
	"io/fs"
	"strconv"

	"caravan/drivers/process"
	"caravan/model"
)

// The range of v1's cpu.shares that also has a v2 weight, at one share for each MHz.
const (
	minShares       = 10
	maxShares       = 100_000
	sharesPerWeight = 10
)

type setting struct {
	path, value string
	optional    bool // the kernel may be built without it
}

func (g *Group) settings(r model.TaskResources) []setting {
	shares := min(max(r.CPU, minShares), maxShares)
	if r.Cores > 0 {
		shares = maxShares // other tasks get only what it leaves of its cores
	}
	memory := g.dirs.memory
	weight := setting{path: g.dirs.cpu + "/cpu.shares", value: strconv.Itoa(shares)}
	hard, soft, swap := "/memory.limit_in_bytes", "/memory.soft_limit_in_bytes", "/memory.swappiness"
	if g.tree.unified {
		weight = setting{path: g.dirs.cpu + "/cpu.weight", value: strconv.Itoa(shares / sharesPerWeight)}
		hard, soft, swap = "/memory.max", "/memory.low", "/memory.swap.max"
	}

	settings := []setting{weight, {path: memory + swap, value: "0", optional: true}}
	limit := max(r.MemoryMB, r.MemoryMaxMB)
	unlimited := r.MemoryMaxMB < 0 || limit == 0
	if !unlimited {
		settings = append(settings, setting{path: memory + hard, value: strconv.Itoa(limit) + "M"})
	}
	if unlimited || limit > r.MemoryMB {
		settings = append(settings, setting{path: memory + soft, value: strconv.Itoa(r.MemoryMB) + "M"})
	}
	return settings
}

// protected returns how many bytes of the cgroup's memory are to be spared from reclaim, on cgroup v2.
func (g *Group) protected() uint64 {
	if !g.tree.unified {
		return 0
	}
	return new(reader).number(g.dirs.memory + "/memory.low")
}

// sumProtection gives the tree as much protection from reclaim as its tasks have together.
//
// The kernel protects no cgroup beyond what its parent has, so with the default of 0 here a task's memory.low would
// do nothing. Nor will "max" do: systemd mounts with memory_recursiveprot, under which the tasks share whatever their
// parent has to spare, so the host's own services would be reclaimed before a task that is far past its reservation.
func (t *Tree) sumProtection() error {
	if !t.unified {
		return nil
	}
	t.summing.Lock()
	defer t.summing.Unlock()
	var sum uint64
	for _, name := range children(t.dirs.memory) {
		sum += t.Group(Ref{Name: name}).protected()
	}
	err := process.WriteKernelFile(t.dirs.memory+"/memory.low", strconv.FormatUint(sum, 10))
	if errors.Is(err, fs.ErrNotExist) { // another plugin has removed the tree, which was therefore empty
		return nil
	}
	return err
}
