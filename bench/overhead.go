package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"caravan/internal/lab"
)

// overhead is what a product's own processes take on a node: the agent and every helper, but no task and no engine.
type overhead struct {
	memoryKB float64 // proportional set size
	cpu      time.Duration
}

// overhead finds the helpers by the node's network and the agent's program file. One that lives in a task's sandbox has
// other process IDs than the host, and another path to that file.
func (n *node) overhead() (sum overhead) {
	agent := lab.Process{PID: n.agent.Process.Pid}
	network, own := agent.Link("ns/net"), programOf(agent)
	for _, p := range lab.Processes(func(p lab.Process) bool { return p.Link("ns/net") == network && os.SameFile(programOf(p), own) }) {
		var pss float64
		if _, rest, found := strings.Cut(p.Read("smaps_rollup"), "\nPss:"); found {
			pss, _ = strconv.ParseFloat(strings.Fields(rest)[0], 64)
		}
		sum.memoryKB, sum.cpu = sum.memoryKB+pss, sum.cpu+cpuOf(p)
	}
	return sum
}

// engineCPU returns what the node's Docker engine has used, with its containerd and their shims.
func (n *node) engineCPU() (sum time.Duration) {
	for _, p := range n.host.Processes() {
		if name := filepath.Base(p.Link("exe")); strings.HasPrefix(name, "docker") || strings.HasPrefix(name, "containerd") {
			sum += cpuOf(p)
		}
	}
	return sum
}

// programOf returns nil for a process that has ended.
func programOf(p lab.Process) os.FileInfo {
	info, _ := os.Stat("/proc/" + strconv.Itoa(p.PID) + "/exe")
	return info
}

// cpuOf reads the clock that clock_getcpuclockid(3) gives, which counts threads that have ended too.
func cpuOf(p lab.Process) time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(int32(^p.PID<<3|2), &used)
	return time.Duration(used.Nano())
}
