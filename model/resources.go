package model

import (
	"cmp"
	"net/netip"
	"slices"
)

// Resources is an amount of what nodes have and allocs reserve.
type Resources struct {
	CPU      int // MHz, not counting whole cores
	Cores    int
	MemoryMB int
	DiskMB   int
}

// Add returns the sum.
func (r Resources) Add(o Resources) Resources {
	return Resources{r.CPU + o.CPU, r.Cores + o.Cores, r.MemoryMB + o.MemoryMB, r.DiskMB + o.DiskMB}
}

// Sub returns the difference.
func (r Resources) Sub(o Resources) Resources {
	return Resources{r.CPU - o.CPU, r.Cores - o.Cores, r.MemoryMB - o.MemoryMB, r.DiskMB - o.DiskMB}
}

// PortBinding is a port that an alloc holds on its node.
type PortBinding struct {
	Label       string
	Task        string // set if the port was declared in a task's resources
	HostNetwork string
	IP          netip.Addr // not known until the node has accepted the alloc
	Port        int
	To          int // the port inside the alloc's namespace, or zero
}

// Inside returns the port that the alloc's tasks listen on.
func (b PortBinding) Inside() int { return cmp.Or(max(b.To, 0), b.Port) }

// Grant is all that one alloc holds on its node.
type Grant struct {
	Resources
	Ports   []PortBinding
	CoreIDs []int
}

// Usage is the sum of the grants on one node.
type Usage struct {
	Resources
	Allocs  int
	Ports   []PortBinding // by port number
	CoreIDs []int
}

// With returns the usage with a grant added.
func (u Usage) With(g Grant) Usage {
	u.Resources = u.Add(g.Resources)
	u.Allocs++
	for _, p := range g.Ports {
		at, _ := slices.BinarySearchFunc(u.Ports, p.Port, comparePort)
		u.Ports = slices.Insert(slices.Clip(u.Ports), at, p)
	}
	u.CoreIDs = append(slices.Clip(u.CoreIDs), g.CoreIDs...)
	return u
}

// Without returns the usage with a grant taken away.
func (u Usage) Without(g Grant) Usage {
	u.Resources = u.Sub(g.Resources)
	u.Allocs--
	u.Ports = withoutOneEach(u.Ports, g.Ports)
	u.CoreIDs = withoutOneEach(u.CoreIDs, g.CoreIDs)
	return u
}

// Holders returns the bindings of one port number, on any address.
func (u Usage) Holders(port int) []PortBinding {
	from, _ := slices.BinarySearchFunc(u.Ports, port, comparePort)
	to, _ := slices.BinarySearchFunc(u.Ports, port+1, comparePort)
	return u.Ports[from:to]
}

func comparePort(p PortBinding, port int) int { return cmp.Compare(p.Port, port) }

func withoutOneEach[T comparable](all, gone []T) []T {
	for _, item := range gone {
		if at := slices.Index(all, item); at >= 0 {
			all = slices.Concat(all[:at], all[at+1:])
		}
	}
	return all
}

// PortRange is the ports from Min to Max, both included.
type PortRange struct{ Min, Max int }

// Contains reports whether the port is in the range.
func (r PortRange) Contains(port int) bool { return r.Min <= port && port <= r.Max }
