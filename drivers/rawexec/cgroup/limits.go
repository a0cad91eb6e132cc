package cgroup

import (
	"strconv"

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
