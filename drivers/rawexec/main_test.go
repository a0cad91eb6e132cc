package rawexec

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"caravan/drivers"
	"caravan/drivers/drivertest"
	"caravan/drivers/logs"
	"caravan/drivers/plugin"
	"caravan/drivers/process"
	"caravan/drivers/supervisor"
	"caravan/internal/rig"
	"caravan/model"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == plugin.Verb {
		if err := plugin.Serve(Descriptor()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			syscall.Exit(1)
		}
		syscall.Exit(0) // os.Exit would have the race detector wait a second
	}
	m.Run()
}

// node is a data folder with an agent's host and a real plugin.
type node struct {
	drivertest.Subject
	tb      testing.TB
	dir     string
	options Options
	host    *plugin.Host
	stop    func()
}

func newNode(tb testing.TB, settings Settings) *node {
	n := &node{tb: tb, dir: tb.TempDir(), options: Options{Node: model.NewID[model.NodeID](), Settings: settings}}
	n.Subject = drivertest.Subject{Config: script, StopSignal: "INT", Restart: func() drivers.Driver {
		n.stop()
		killAndWait(tb, n.plugins()...)
		n.startAgent()
		return n.host
	}}
	n.startAgent()
	tb.Cleanup(func() {
		defer n.stop()
		must(tb, n.host.Shutdown(context.Background()))
		drivertest.Eventually(tb, "the plugins to exit", func() bool { return len(n.plugins()) == 0 })
		drivertest.Equal(tb, "cgroups left", strings.Join(n.cgroups(), " "), "")
	})
	n.Limits = n.status().Attributes["driver.raw_exec.limits"] != "none"
	return n
}

func (n *node) startAgent() {
	n.host = plugin.NewHost(plugin.Config{
		Name: model.RawExec, Dir: n.dir, Options: n.options, Log: slog.New(slog.DiscardHandler),
	})
	n.Driver = n.host
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func(host *plugin.Host) {
		defer close(done)
		_ = host.Run(ctx)
	}(n.host)
	n.stop = func() { cancel(); <-done }
}

func (n *node) status() model.DriverStatus {
	status, err := n.host.Status(drivertest.Context(n.tb), model.DriverStatus{})
	must(n.tb, err)
	return status
}

func (n *node) needLimits() {
	if !n.Limits {
		rig.Missing(n.tb, "root and writable cgroups")
	}
}

// plugins returns the PIDs of our children that log to the node's folder. A plugin's own child does that too, between
// its fork and its exec.
func (n *node) plugins() (pids []int) {
	found, err := process.Find(func(p process.Info) bool {
		log, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/2", p.PID))
		if log != filepath.Join(n.dir, "plugin.log") {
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

func (n *node) cgroups() []string {
	v1, _ := filepath.Glob("/sys/fs/cgroup/*/caravan-" + string(n.options.Node))
	v2, _ := filepath.Glob("/sys/fs/cgroup/caravan-" + string(n.options.Node))
	return append(v1, v2...)
}

// edit changes a task's record while the agent and the plugin are both down.
func (n *node) edit(task *drivertest.Task, change func(*supervisor.Record)) {
	n.stop()
	killAndWait(n.tb, n.plugins()...)
	path := filepath.Join(n.dir, "state", supervisor.FileName(task.Spec.ID)+".json")
	rec, err := supervisor.ReadRecord(path)
	must(n.tb, err)
	change(&rec)
	must(n.tb, rec.Write(path))
	n.startAgent()
}

func script(text string) json.RawMessage { return scriptWith(text, map[string]any{}) }

func scriptWith(text string, config map[string]any) json.RawMessage {
	config["command"], config["args"] = "/bin/sh", []string{"-c", text}
	encoded, _ := json.Marshal(config)
	return encoded
}

// output runs a task to its successful end, and returns what it printed.
func output(tb testing.TB, task *drivertest.Task) string {
	tb.Helper()
	task.Start()
	if exit := task.Wait(); !exit.Success() {
		tb.Fatalf("the task ended with %+v: %s", exit, task.Output(logs.Stderr))
	}
	return strings.TrimSpace(task.Output(logs.Stdout))
}

// printedPIDs waits for a task that prints PIDs and then "ready".
func printedPIDs(task *drivertest.Task) (pids []int) {
	task.AwaitOutput("ready")
	for field := range strings.FieldsSeq(task.Output(logs.Stdout)) {
		if pid, err := strconv.Atoi(field); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

func alive(pid int) bool {
	info, err := process.Inspect(pid)
	return err == nil && !info.Zombie
}

func killAndWait(tb testing.TB, pids ...int) {
	for _, pid := range pids {
		must(tb, syscall.Kill(pid, syscall.SIGKILL))
		drivertest.Eventually(tb, "a killed process to end", func() bool { return !alive(pid) })
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
