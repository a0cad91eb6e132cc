package cgroup

import (
	"crypto/rand"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"caravan/model"
)

// Making and removing a cgroup is a third of what a short task costs, so one that has hardly been used is
// kept for the next task with the same limits.
const (
	maxSpares = 64
	// maxSparePeak bounds what a task can inherit of memory that is still charged, and of the peak figure.
	maxSparePeak = 4 << 20
)

type spares struct {
	mu     sync.Mutex
	groups []*Group // oldest first
	closed bool
}

// Reserve returns a cgroup for a task: a spare one, or one that Create has yet to make.
func (t *Tree) Reserve(resources model.TaskResources) *Group {
	s := &t.spares
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, g := range slices.Backward(s.groups) {
		if g.resources == resources {
			s.groups = slices.Delete(s.groups, i, i+1)
			if unix.Access(g.dirs.memory, unix.F_OK) == nil { // anyone may remove a cgroup that is empty
				return g
			}
			g.dirs.removeIfEmpty()
			break
		}
	}
	g := t.Group(Ref{Name: "task-" + strings.ToLower(rand.Text()[:16])})
	g.resources = resources
	return g
}

// Spare returns the cgroup as the next task would have it, or nil if it is not empty and as good as new.
func (g *Group) Spare() *Group {
	var r reader
	var dir unix.Stat_t
	peak := g.peakMemory(&r)
	if peak == 0 || peak > maxSparePeak || peak > uint64(g.resources.MemoryMB)<<20/2 ||
		unix.Stat(g.dirs.memory, &dir) != nil || dir.Nlink > 2 || r.text(g.dirs.memory+"/cgroup.procs") != "" {
		return nil
	}
	spare := *g
	spare.made = true
	spare.UserCPU, spare.SystemCPU = g.cpuTimes(&r)
	if r.err != nil {
		return nil
	}
	return &spare
}

// Keep offers a spare cgroup to later tasks. No record of a run that is not over may name it.
func (t *Tree) Keep(spare *Group) {
	s := &t.spares
	s.mu.Lock()
	defer s.mu.Unlock()
	s.groups = append(s.groups, spare)
	if s.closed || len(s.groups) > maxSpares {
		s.groups[0].dirs.removeIfEmpty()
		s.groups = slices.Delete(s.groups, 0, 1)
	}
}

// DropSpares removes the spare cgroups, and keeps none from now on.
func (t *Tree) DropSpares() {
	s := &t.spares
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.groups {
		g.dirs.removeIfEmpty()
	}
	s.groups, s.closed = nil, true
}

// Sweep removes the empty cgroups that are not in use, such as the spares of a plugin that died.
func (t *Tree) Sweep(inUse map[string]bool) {
	for _, dir := range t.dirs.distinct() {
		entries, _ := os.ReadDir(dir) // what has vanished needs no sweeping
		for _, entry := range entries {
			if entry.IsDir() && !inUse[entry.Name()] {
				t.dirs.join(entry.Name()).removeIfEmpty()
			}
		}
	}
}
