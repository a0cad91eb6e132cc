package health

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/shirou/gopsutil/v4/disk"
	"golang.org/x/sys/unix"
)

// lastSignal is the highest signal that has a name.
const lastSignal = 31

// systemAttributes describes the kernel and the distribution. gopsutil would run lsb_release for the latter,
// which takes longer than the whole start of an agent.
func systemAttributes() map[string]string {
	var uname unix.Utsname
	_ = unix.Uname(&uname) // it fails only for a bad pointer
	release := cmp.Or(readText("/etc/os-release"), readText("/usr/lib/os-release"))
	name, version := releaseField(release, "ID"), releaseField(release, "VERSION_ID")
	if name == "debian" || name == "raspbian" { // only this file has their point release
		version = cmp.Or(readText("/etc/debian_version"), version)
	}
	return map[string]string{
		"kernel.name":        runtime.GOOS,
		"kernel.arch":        unix.ByteSliceToString(uname.Machine[:]),
		"kernel.version":     unix.ByteSliceToString(uname.Release[:]),
		"unique.hostname":    unix.ByteSliceToString(uname.Nodename[:]),
		"os.name":            cmp.Or(name, runtime.GOOS),
		"os.version":         version,
		"os.signals":         signalNames(),
		"os.cgroups.version": cgroupsVersion(),
	}
}

// readText returns the content of a file that a machine may lack, or "".
func readText(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}

func releaseField(release, name string) string {
	for line := range strings.Lines(release) {
		if value, ok := strings.CutPrefix(line, name+"="); ok {
			return strings.Trim(value, "\"' \n")
		}
	}
	return ""
}

func signalNames() string {
	names := make([]string, lastSignal)
	for i := range names {
		names[i] = unix.SignalName(syscall.Signal(i + 1))
	}
	return strings.Join(names, ",")
}

func cgroupsVersion() string {
	var fs unix.Statfs_t
	if unix.Statfs("/sys/fs/cgroup", &fs) == nil && fs.Type == unix.CGROUP2_SUPER_MAGIC {
		return "2"
	}
	return "1"
}

// mountOf returns the mount that holds a path: the deepest above it, and the latest of those.
func mountOf(path string, mounts []disk.PartitionStat) disk.PartitionStat {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	var found disk.PartitionStat
	for _, m := range mounts {
		if strings.HasPrefix(path+"/", strings.TrimSuffix(m.Mountpoint, "/")+"/") && len(m.Mountpoint) >= len(found.Mountpoint) {
			found = m
		}
	}
	return found
}
