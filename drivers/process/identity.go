// Package process starts, finds and waits for Linux processes through pidfds, so that waiting takes no
// thread and a reused PID is never mistaken for its earlier owner.
package process

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// Tick is the unit of times in /proc and cgroup v1, on every architecture that Go supports.
const Tick = 10 * time.Millisecond

// Identity names one process among all those of one boot.
type Identity struct {
	PID   int
	Start uint64 // ticks since the boot
}

// Info is what /proc says of a process.
type Info struct {
	Identity
	Group     int
	Zombie    bool
	UserCPU   time.Duration // with that of the children that it has waited for
	SystemCPU time.Duration
	RSS       uint64
}

// BootID returns the ID that the kernel chose for this boot.
func BootID() (string, error) {
	id, err := ReadKernelFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(id), err
}

// Inspect reads what /proc says of the process that has a PID now.
func Inspect(pid int) (Info, error) {
	stat, err := ReadKernelFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return Info{}, err
	}
	// The name, which is field 2 in proc_pid_stat(5), may hold spaces and brackets.
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) < 22 {
		return Info{}, fmt.Errorf("the status of process %d is cut short: %q", pid, stat)
	}
	field := func(number int) uint64 {
		value, _ := strconv.ParseUint(fields[number-3], 10, 64) // the kernel writes only numbers here
		return value
	}
	return Info{
		Identity:  Identity{PID: pid, Start: field(22)},
		Group:     int(field(5)),
		Zombie:    fields[0] == "Z" && field(20) <= 1, // a leader that left threads behind also reads Z
		UserCPU:   time.Duration(field(14)+field(16)) * Tick,
		SystemCPU: time.Duration(field(15)+field(17)) * Tick,
		RSS:       field(24) * uint64(os.Getpagesize()),
	}, nil
}

// Environ returns the environment that a process was started with, unless it has overwritten it since.
func Environ(pid int) ([]string, error) {
	environ, err := ReadKernelFile("/proc/" + strconv.Itoa(pid) + "/environ")
	return strings.FieldsFunc(environ, func(r rune) bool { return r == 0 }), err
}

// Find returns the living processes that match. It reads about every process of the machine.
func Find(match func(Info) bool) ([]Info, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	var found []Info
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if info, err := Inspect(pid); err == nil && !info.Zombie && match(info) {
			found = append(found, info)
		}
	}
	return found, nil
}
