package lab

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Process is a process as the real machine numbers it. Once it has ended, all that is read of it is empty.
type Process struct{ PID int }

// Processes returns the live processes that match.
func Processes(match func(Process) bool) []Process {
	entries, _ := os.ReadDir("/proc")
	var found []Process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if p := (Process{pid}); err == nil && match(p) && p.Alive() {
			found = append(found, p)
		}
	}
	return found
}

func (p Process) path(name string) string { return "/proc/" + strconv.Itoa(p.PID) + "/" + name }

// Read returns one of its files under /proc, such as "status".
func (p Process) Read(name string) string {
	text, _ := os.ReadFile(p.path(name))
	return string(text)
}

// Link returns the target of one of its links under /proc, such as "exe".
func (p Process) Link(name string) string {
	target, _ := os.Readlink(p.path(name))
	return target
}

// Alive reports whether it runs. A zombie does not.
func (p Process) Alive() bool { return p.Link("exe") != "" }

// Args returns its command line.
func (p Process) Args() []string { return p.list("cmdline") }

// Getenv returns a variable of the environment that it was started with.
func (p Process) Getenv(name string) string {
	for _, variable := range p.list("environ") {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

func (p Process) list(name string) []string {
	return strings.Split(strings.TrimSuffix(p.Read(name), "\x00"), "\x00")
}

// Signal sends it a signal, unless it has ended.
func (p Process) Signal(signal syscall.Signal) { _ = syscall.Kill(p.PID, signal) }

// RemoveCgroups removes the empty cgroups whose names have a prefix from the top of each hierarchy, with all below them.
// Hosts share the real machine's cgroups, so a power-off leaves behind those that a real one would clear.
func RemoveCgroups(prefix string) (err error) {
	const mount = "/sys/fs/cgroup"
	v1, _ := filepath.Glob(filepath.Join(mount, "*", prefix+"*"))
	v2, _ := filepath.Glob(filepath.Join(mount, prefix+"*"))
	for _, top := range append(v1, v2...) {
		var dirs []string
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
		for _, dir := range slices.Backward(dirs) {
			if failure := os.Remove(dir); !errors.Is(failure, fs.ErrNotExist) {
				err = errors.Join(err, failure)
			}
		}
	}
	return err
}
