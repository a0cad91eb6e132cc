package cgroup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"caravan/drivers/process"
	"caravan/internal/retry"
	"caravan/model"
)

// removePatience is how long the kernel is given to let go of processes that have already ended.
const removePatience = 5 * time.Second

// Ref is what must be stored to find a task's cgroup again.
type Ref struct{ Name string }

// Group is the cgroup of one run of a task. It is never used again, since its peak memory cannot be reset everywhere.
type Group struct {
	Ref
	tree *Tree
	dirs dirs
}

// Create makes the cgroup and sets its limits.
func (g *Group) Create(resources model.TaskResources) error {
	err := makeAll(g.dirs)
	if errors.Is(err, fs.ErrNotExist) { // the plugin that this one replaced removed the empty tree as it left
		err = errors.Join(g.tree.prepare(), makeAll(g.dirs))
	}
	if err != nil {
		return err
	}
	for _, s := range g.settings(resources) {
		err := process.WriteKernelFile(s.path, s.value)
		if err != nil && (!s.optional || !errors.Is(err, fs.ErrNotExist)) {
			return err
		}
	}
	if g.protected() > 0 {
		return g.tree.sumProtection()
	}
	return nil
}

// Entry says how to start a process in the cgroup.
func (g *Group) Entry() (place process.Cgroup) {
	if g.tree.unified {
		return process.Cgroup{Dir: g.dirs.memory}
	}
	for _, dir := range g.dirs.distinct() {
		place.Enter = append(place.Enter, dir+"/tasks")
		place.Leave = append(place.Leave, filepath.Join(dir, "../../tasks"))
	}
	return place
}

// Destroy kills every process in the cgroup, waits for them, and removes it.
func (g *Group) Destroy(ctx context.Context) error {
	protected := g.protected()
	for _, dir := range g.dirs.distinct() {
		// Most tasks leave nothing behind, and only an empty cgroup can be removed.
		err := unix.Rmdir(dir)
		if err != nil && !errors.Is(err, unix.ENOENT) {
			if err := evict(ctx, dir); err != nil {
				return err
			}
		}
	}
	if protected > 0 {
		return g.tree.sumProtection()
	}
	return nil
}

func evict(ctx context.Context, dir string) error {
	// Where the kernel has this file, no fork can outrun the kill.
	_ = process.WriteKernelFile(dir+"/cgroup.kill", "1")
	pauses, deadline := retry.Backoff(100*time.Microsecond, time.Second), time.Now().Add(removePatience)
	for {
		if err := process.KillAll(ctx, func() ([]int, error) { return members(dir) }); err != nil {
			return err
		}
		var err error
		for _, nested := range slices.Backward(subtree(dir)) {
			err = unix.Rmdir(nested)
		}
		if err == nil || errors.Is(err, unix.ENOENT) {
			return nil
		} else if time.Now().After(deadline) {
			return fmt.Errorf("removing %s: %w", dir, err)
		}
		time.Sleep(pauses.NextBackOff())
	}
}

// subtree lists a cgroup and those that its task made inside it, parents first.
func subtree(dir string) []string {
	all := []string{dir}
	for _, name := range children(dir) {
		all = append(all, subtree(filepath.Join(dir, name))...)
	}
	return all
}

// Members lists the processes in the cgroup.
func (g *Group) Members() ([]int, error) { return members(g.dirs.distinct()[0]) }

func members(dir string) ([]int, error) {
	var pids []int
	for _, nested := range subtree(dir) {
		list, err := os.ReadFile(nested + "/cgroup.procs")
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for field := range strings.FieldsSeq(string(list)) {
			if pid, _ := strconv.Atoi(field); pid > 0 { // zero is a process outside our PID namespace
				pids = append(pids, pid)
			}
		}
	}
	return pids, nil
}
