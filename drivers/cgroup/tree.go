// Package cgroup gives each task a control group, on cgroup v1 or v2, in one tree for each driver of a node.
package cgroup

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"caravan/drivers/process"
)

const mount = "/sys/fs/cgroup"

// Tree holds the cgroups of one driver's tasks. It is at the top of the hierarchy and not under the agent's
// own cgroup, where an enabled controller would keep systemd from starting the agent again.
type Tree struct {
	unified bool
	dirs    dirs
	summing sync.Mutex // held while sumProtection reads and writes
}

// dirs is the folder of one cgroup for each controller. On v2 they are all the same.
type dirs struct{ memory, cpu, cpuacct string }

func (d dirs) join(name string) dirs {
	return dirs{filepath.Join(d.memory, name), filepath.Join(d.cpu, name), filepath.Join(d.cpuacct, name)}
}

func (d dirs) distinct() []string { return slices.Compact([]string{d.memory, d.cpu, d.cpuacct}) }

func (d dirs) removeIfEmpty() {
	for _, dir := range d.distinct() {
		_ = unix.Rmdir(dir)
	}
}

// Open makes the tree of a name, or finds it. An error says why this process cannot use cgroups.
func Open(name string) (*Tree, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("the agent does not run as root")
	}
	tree := &Tree{unified: isMount(mount, unix.CGROUP2_SUPER_MAGIC), dirs: dirs{mount, mount, mount}}
	if !tree.unified {
		for controller, dir := range map[string]*string{
			"memory": &tree.dirs.memory, "cpu": &tree.dirs.cpu, "cpuacct": &tree.dirs.cpuacct,
		} {
			// Controllers that share a mount are links to it.
			*dir, _ = filepath.EvalSymlinks(filepath.Join(mount, controller))
			if !isMount(*dir, unix.CGROUP_SUPER_MAGIC) {
				return nil, fmt.Errorf("the %s controller is not mounted under %s", controller, mount)
			}
		}
	}
	tree.dirs = tree.dirs.join("caravan-" + name)
	if err := tree.prepare(); err != nil {
		tree.Close()
		return nil, err
	}
	return tree, nil
}

func isMount(path string, magic uint32) bool {
	var info unix.Statfs_t
	return unix.Statfs(path, &info) == nil && uint32(info.Type) == magic
}

func (t *Tree) prepare() error {
	if err := makeAll(t.dirs); err != nil || !t.unified {
		return err
	}
	for _, dir := range []string{mount, t.dirs.memory} {
		if err := process.WriteKernelFile(dir+"/cgroup.subtree_control", "+memory +cpu"); err != nil {
			return fmt.Errorf("the memory and cpu controllers cannot be enabled (on a Raspberry Pi, "+
				"add cgroup_enable=memory to the kernel's command line): %w", err)
		}
	}
	return nil
}

func makeAll(d dirs) error {
	for _, dir := range d.distinct() {
		if err := unix.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("no cgroup can be made in %s: %w", filepath.Dir(dir), err)
		}
	}
	return nil
}

// String returns "cgroup v1" or "cgroup v2".
func (t *Tree) String() string {
	if t.unified {
		return "cgroup v2"
	}
	return "cgroup v1"
}

// Close removes the tree, unless it still holds a task's cgroup.
func (t *Tree) Close() { t.dirs.removeIfEmpty() }

// Sweep removes the empty cgroups that are not in use, such as those of a task whose record was damaged.
func (t *Tree) Sweep(inUse map[string]bool) error {
	for _, dir := range t.dirs.distinct() {
		for _, name := range children(dir) {
			if !inUse[name] {
				t.dirs.join(name).removeIfEmpty()
			}
		}
	}
	return t.sumProtection()
}

// children names the cgroups right under one.
func children(dir string) (names []string) {
	entries, _ := os.ReadDir(dir) // what has vanished has no children
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names
}

// NewGroup names a cgroup for a task. Nothing is made until its Create is called.
func (t *Tree) NewGroup() *Group {
	return t.Group(Ref{Name: "task-" + strings.ToLower(rand.Text()[:16])})
}

// Group finds a cgroup again, whether or not it exists.
func (t *Tree) Group(ref Ref) *Group { return &Group{Ref: ref, tree: t, dirs: t.dirs.join(ref.Name)} }
