// Package supervisortest runs a driver that is built on a supervisor in a real plugin, for tests.
package supervisortest

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"caravan/drivers"
	"caravan/drivers/drivertest"
	"caravan/drivers/logs"
	"caravan/drivers/plugin"
	"caravan/drivers/process"
	"caravan/model"
)

// ServeIfPlugin must be called by TestMain. In a process that was started as a plugin it does not return.
func ServeIfPlugin(driver plugin.Descriptor) {
	if len(os.Args) < 2 || os.Args[1] != plugin.Verb {
		return
	}
	if err := plugin.Serve(driver); err != nil {
		fmt.Fprintln(os.Stderr, err)
		syscall.Exit(1)
	}
	syscall.Exit(0) // os.Exit would have the race detector wait a second
}

// Node is a plugin's folder with an agent's host and a real plugin.
type Node struct {
	drivertest.Subject
	ID        model.NodeID
	Dir       string
	Plugin    plugin.Config // for the next host
	Host      *plugin.Host
	StopAgent func()
	tb        testing.TB
}

// NewNode starts a host, in a temporary folder unless the config names one.
// When the test ends it shuts the plugin down, and checks that no cgroup is left.
func NewNode(tb testing.TB, id model.NodeID, config plugin.Config) *Node {
	config.Log = slog.New(slog.DiscardHandler)
	if config.Dir == "" {
		config.Dir = tb.TempDir()
	}
	n := &Node{tb: tb, ID: id, Dir: config.Dir, Plugin: config}
	n.Subject = drivertest.Subject{Config: Script, StopSignal: "INT", Restart: func() drivers.Driver {
		n.StopAgent()
		KillAndWait(tb, n.Plugins()...)
		n.StartAgent()
		return n.Host
	}}
	n.StartAgent()
	tb.Cleanup(func() {
		defer n.StopAgent()
		must(tb, n.Host.Shutdown(context.Background()))
		drivertest.Eventually(tb, "the plugins to exit", func() bool { return len(n.Plugins()) == 0 })
		drivertest.Equal(tb, "cgroups left", strings.Join(n.Cgroups(), " "), "")
	})
	return n
}

// StartAgent starts a new host.
func (n *Node) StartAgent() {
	n.Host = plugin.NewHost(n.Plugin)
	n.Driver = n.Host
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func(host *plugin.Host) {
		defer close(done)
		_ = host.Run(ctx)
	}(n.Host)
	n.StopAgent = func() { cancel(); <-done }
}

// Status returns the driver's status.
func (n *Node) Status() model.DriverStatus {
	status, err := n.Host.Status(drivertest.Context(n.tb), model.DriverStatus{})
	must(n.tb, err)
	return status
}

// Plugins returns the PIDs of our children that log to the node's folder. A plugin's own child does that too, between
// its fork and its exec.
func (n *Node) Plugins() (pids []int) {
	found, err := process.Find(func(p process.Info) bool {
		log, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/2", p.PID))
		if log != filepath.Join(n.Dir, "plugin.log") {
			return false
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID))
		return strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", os.Getpid()))
	})
	must(n.tb, err)
	for _, p := range found {
		pids = append(pids, p.PID)
	}
	return pids
}

// Cgroups returns the folders of the node's trees.
func (n *Node) Cgroups() []string {
	v1, _ := filepath.Glob("/sys/fs/cgroup/*/caravan-" + string(n.ID) + "*")
	v2, _ := filepath.Glob("/sys/fs/cgroup/caravan-" + string(n.ID) + "*")
	return append(v1, v2...)
}

// Script returns the config of a task that runs a shell script.
func Script(text string) json.RawMessage { return ScriptWith(text, map[string]any{}) }

// ScriptWith is Script with further settings.
func ScriptWith(text string, config map[string]any) json.RawMessage {
	config["command"], config["args"] = "/bin/sh", []string{"-c", text}
	encoded, _ := json.Marshal(config)
	return encoded
}

// Output runs a task to its successful end, and returns what it printed.
func Output(tb testing.TB, task *drivertest.Task) string {
	tb.Helper()
	task.Start()
	if exit := task.Wait(); !exit.Success() {
		tb.Fatalf("the task ended with %+v: %s", exit, task.Output(logs.Stderr))
	}
	return strings.TrimSpace(task.Output(logs.Stdout))
}

// Alive reports whether a process exists and has not ended.
func Alive(pid int) bool {
	info, err := process.Inspect(pid)
	return err == nil && !info.Zombie
}

// KillAndWait kills processes.
func KillAndWait(tb testing.TB, pids ...int) {
	for _, pid := range pids {
		must(tb, syscall.Kill(pid, syscall.SIGKILL))
		drivertest.Eventually(tb, "a killed process to end", func() bool { return !Alive(pid) })
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	drivertest.Equal(tb, "error", err, nil)
}
