package rawexec

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"os/user"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"caravan/drivers"
	"caravan/drivers/drivertest"
	"caravan/drivers/logs"
	"caravan/drivers/supervisor"
	"caravan/drivers/supervisor/supervisortest"
	"caravan/internal/rig"
	"caravan/model"
)

func TestContract(t *testing.T) {
	drivertest.Run(t, func(t *testing.T) drivertest.Subject { return newNode(t, Settings{}).Subject })
}

func TestStatusNamesTheLimits(t *testing.T) {
	status := newNode(t, Settings{}).Status()
	limits := status.Attributes["driver.raw_exec.limits"]
	drivertest.Equal(t, "says not enforced", strings.Contains(status.Description, "not enforced"), limits == "none")
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); os.Geteuid() != 0 {
		drivertest.Equal(t, "limits", limits, "none")
	} else if limits != "none" {
		drivertest.Equal(t, "is v2", limits == "cgroup v2", err == nil)
	}
}

func TestEnvironment(t *testing.T) {
	for _, name := range []string{"ORDINARY", "SHADOWED", "NOMAD_TOKEN", "NOTIFY_SOCKET", "VAULT_TOKEN", "NODE_DENIES"} {
		t.Setenv(name, "agent")
	}
	task := newNode(t, Settings{DeniedEnv: []string{"NODE_*"}}).Task(t, "")
	task.Spec.Config = supervisortest.ScriptWith("env | grep -E '=(agent|job)$' | sort", map[string]any{"denied_envvars": []string{"JOB_DENIES"}})
	task.Spec.Env = []string{"SHADOWED=job", "NOMAD_TASK_NAME=job", "JOB_DENIES=job"}
	drivertest.Equal(t, "variables", supervisortest.Output(t, task), "NOMAD_TASK_NAME=job\nORDINARY=agent\nSHADOWED=job")
}

func TestInheritsNoDescriptorOrIgnoredSignal(t *testing.T) {
	stray, err := syscall.Open(os.DevNull, syscall.O_RDONLY, 0)
	must(t, err)
	defer syscall.Close(stray)
	signal.Ignore(syscall.SIGHUP, syscall.SIGTTOU)
	defer signal.Reset(syscall.SIGHUP, syscall.SIGTTOU)

	task := newNode(t, Settings{}).Task(t, "")
	task.Spec.Config = []byte(`{"command": "sleep", "args": [600]}`)
	task.Start()
	rec, err := supervisor.ReadRecord(recordOf(t, task))
	must(t, err)
	drivertest.Eventually(t, "only the standard streams to be open", func() bool { // the loader opens more
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", rec.Main.PID))
		return err == nil && len(open) == 3
	})
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", rec.Main.PID))
	must(t, err)
	for _, want := range []string{"SigIgn:\t0000000000000000", "SigBlk:\t0000000000000000"} {
		drivertest.Equal(t, want, strings.Contains(string(status), want), true)
	}
}

// recordOf finds a task's record among the test's temporary folders.
func recordOf(t *testing.T, task *drivertest.Task) string {
	paths, _ := filepath.Glob(filepath.Join(task.Spec.AllocDir, "../*/state", supervisor.FileName(task.Spec.ID)+".json"))
	drivertest.Equal(t, "records", len(paths), 1)
	return paths[0]
}

func TestOOMScore(t *testing.T) {
	const path = "/proc/self/oom_score_adj"
	own, err := os.ReadFile(path)
	must(t, err)
	want := strings.TrimSpace(string(own))
	if os.WriteFile(path, []byte("-1000"), 0) == nil { // only a privileged agent can be protected
		defer func() { must(t, os.WriteFile(path, own, 0)) }()
		want = "0"
	}
	n := newNode(t, Settings{})
	raised := n.Task(t, "")
	raised.Spec.Config = supervisortest.ScriptWith("cat "+path, map[string]any{"oom_score_adj": 1000})
	drivertest.Equal(t, "score asked for", supervisortest.Output(t, raised), "1000")
	drivertest.Equal(t, "default score", supervisortest.Output(t, n.Task(t, "cat "+path)), want)
}

func TestCommandLookupAndFolder(t *testing.T) {
	n := newNode(t, Settings{})
	for command, file := range map[string]string{
		"run": "main/local/run", "local/run": "main/local/run", "env": "main/env", "../alloc/run": "alloc/run",
	} {
		task := n.Task(t, "")
		must(t, os.WriteFile(filepath.Join(task.Spec.AllocDir, file), []byte("#!/bin/sh\necho $PWD $@"), 0o644))
		task.Spec.Config = fmt.Appendf(nil, `{"command": %q, "args": [1.5, true]}`, command)
		drivertest.Equal(t, command, supervisortest.Output(t, task), task.Spec.AllocDir+"/main 1.5 true")
	}
	task := n.Task(t, "")
	task.Spec.Config = supervisortest.ScriptWith("pwd", map[string]any{"work_dir": "/proc"})
	drivertest.Equal(t, "work_dir", supervisortest.Output(t, task), "/proc")
}

func TestRefusals(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "outside")
	must(t, os.WriteFile(outside, []byte("#!/bin/sh\n"), 0o644))
	config := func(text string) func(*drivers.TaskSpec) {
		return func(s *drivers.TaskSpec) { s.Config = []byte(text) }
	}
	for want, test := range map[string]struct {
		settings Settings
		change   func(*drivers.TaskSpec)
	}{
		"was not found":        {change: config(`{"command": "no-such-program"}`)},
		"permission denied":    {change: config(`{"command": "` + outside + `"}`)},
		"is not a folder":      {change: config(`{"command": "true", "work_dir": "/no/such"}`)},
		"has no user":          {change: func(s *drivers.TaskSpec) { s.User = "no-such-user" }},
		"cannot mount volumes": {change: func(s *drivers.TaskSpec) { s.Mounts = make([]drivers.Mount, 1) }},
		"escapes": {change: func(s *drivers.TaskSpec) {
			must(t, os.Symlink(outside, s.AllocDir+"/main/local/link"))
			s.Config = []byte(`{"command": "link"}`)
		}},
		"is disabled":      {settings: Settings{Enabled: new(false)}},
		"denied_host_uids": {settings: Settings{DeniedUIDs: fmt.Sprint(os.Geteuid())}},
		"denied_host_gids": {settings: Settings{DeniedGIDs: "0-4294967295"}},
	} {
		t.Run(want, func(t *testing.T) {
			n := newNode(t, test.settings)
			task := n.Task(t, "true")
			if test.change != nil {
				test.change(&task.Spec)
			}
			_, err := n.Driver.Start(t.Context(), task.Spec, nil)
			if failure, ok := errors.AsType[*drivers.StartError](err); !ok || failure.Retry || !strings.Contains(err.Error(), want) {
				t.Fatalf("got %#v", err)
			}
			left, err := os.ReadDir(filepath.Join(n.Dir, "state"))
			must(t, err)
			drivertest.Equal(t, "files left", len(left), 0)
		})
	}
}

func TestUser(t *testing.T) {
	rig.NeedRoot(t)
	nobody, err := user.Lookup("nobody")
	must(t, err)
	n := newNode(t, Settings{})
	const report = "echo $(id -u) $(id -G) $HOME > /dev/stdout"
	task := n.Task(t, "")
	task.Spec.User, task.Spec.Config = "nobody", supervisortest.ScriptWith(report+"; "+drivertest.Idle, map[string]any{"work_dir": "/"})
	task.Start()
	task.AwaitOutput("ready")
	want := nobody.Uid + " " + nobody.Gid + " " + nobody.HomeDir + "\n"
	drivertest.Equal(t, "task", task.Output(logs.Stdout), want+"ready\n")
	drivertest.Equal(t, "exec", n.exec(task, report), want)
}

func (n *node) exec(task *drivertest.Task, script string) string {
	var out strings.Builder
	exit, err := n.Driver.Exec(drivertest.Context(n.tb), task.Spec.ID,
		drivers.Command{Argv: []string{"sh", "-c", script}, Stdout: &out, Stderr: &out})
	must(n.tb, err)
	drivertest.Equal(n.tb, "exit after "+out.String(), exit, model.Exit{})
	return out.String()
}

func TestNetworkAndCores(t *testing.T) {
	rig.NeedRoot(t)
	holder := exec.Command("sleep", "600")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	must(t, holder.Start())
	defer func() { _, _ = holder.Process.Kill(), holder.Wait() }()
	netns := fmt.Sprintf("/proc/%d/ns/net", holder.Process.Pid)
	name, err := os.Readlink(netns)
	must(t, err)

	const report = "readlink /proc/self/ns/net; grep Cpus_allowed_list /proc/self/status"
	n, core := newNode(t, Settings{}), runtime.NumCPU()-1
	task := n.Task(t, report+"; "+drivertest.Idle)
	task.Spec.Sandbox, task.Spec.CoreIDs = &drivers.Sandbox{NetNS: netns}, []int{core}
	task.Start()
	task.AwaitOutput("ready")
	want := fmt.Sprintf("%s\nCpus_allowed_list:\t%d\n", name, core)
	drivertest.Equal(t, "task", task.Output(logs.Stdout), want+"ready\n")
	drivertest.Equal(t, "exec", n.exec(task, report), want)
	drivertest.Equal(t, "next task joins too", strings.Contains(supervisortest.Output(t, n.Task(t, report)), name), false)
}

func TestLimitsAndMembership(t *testing.T) {
	n := newNode(t, Settings{})
	n.needLimits()
	task := n.Task(t, drivertest.Idle)
	task.Spec.Resources = model.TaskResources{CPU: 500, MemoryMB: 32, MemoryMaxMB: 48}
	task.Start()
	name := cgroupOf(t, task)
	for file, want := range map[string]map[string]string{
		"cgroup v1": {"memory.limit_in_bytes": "50331648", "cpu.shares": "500"}, // new kernels drop its soft limit
		"cgroup v2": {"memory.max": "50331648", "memory.low": "33554432", "cpu.weight": "50"},
	}[n.Status().Attributes["driver.raw_exec.limits"]] {
		var got []byte
		for _, tree := range n.Cgroups() {
			if value, err := os.ReadFile(filepath.Join(tree, name, file)); err == nil {
				got = value
			}
		}
		drivertest.Equal(t, file, string(got), want+"\n")
	}
	drivertest.Equal(t, "exec is inside", strings.Contains(n.exec(task, "cat /proc/self/cgroup"), name), true)
}

func cgroupOf(t *testing.T, task *drivertest.Task) string {
	rec, err := supervisor.ReadRecord(recordOf(t, task))
	must(t, err)
	return rec.Cgroup.Name
}

func TestATaskDoesNotInheritAnothersPeakMemory(t *testing.T) {
	n := newNode(t, Settings{})
	n.needLimits()
	const bufferMB = 3
	supervisortest.Output(t, n.Task(t, fmt.Sprintf("exec dd if=/dev/zero of=/dev/null bs=%dM count=1", bufferMB)))
	task := n.Task(t, "exec sleep 600")
	task.Start()
	stats, err := n.Driver.Stats(t.Context(), task.Spec.ID)
	must(t, err)
	if stats.PeakMemory >= bufferMB<<20 {
		t.Fatalf("an idle task has a peak of %d bytes", stats.PeakMemory)
	}
}

func TestTheTreeIsProtectedAsMuchAsItsTasks(t *testing.T) {
	n := newNode(t, Settings{})
	if n.Status().Attributes["driver.raw_exec.limits"] != "cgroup v2" {
		t.Skip("TestElsewhereOnCgroupV2 runs this")
	}
	start := func(memoryMB, maxMB int) *drivertest.Task {
		task := n.Task(t, drivertest.Idle)
		task.Spec.Resources = model.TaskResources{MemoryMB: memoryMB, MemoryMaxMB: maxMB}
		task.Start()
		return task
	}
	expect := func(mb int) {
		t.Helper()
		low, err := os.ReadFile(filepath.Join(n.Cgroups()[0], "memory.low"))
		must(t, err)
		drivertest.Equal(t, "the tree's memory.low", string(low), fmt.Sprintln(mb<<20))
	}
	first := start(32, 48)
	start(16, -1)
	start(64, 0)
	expect(48)
	must(t, n.Driver.Destroy(t.Context(), first.Spec.ID))
	expect(16)
}

func TestNoProcessIsLeft(t *testing.T) {
	n := newNode(t, Settings{})
	children := "sleep 600 & echo $!; (sleep 600 & echo $!); (setsid sleep 600 & echo $!); "
	task := n.Task(t, children+"echo ready")
	supervisortest.Output(t, task)
	pids := printedPIDs(task)
	drivertest.Equal(t, "children", len(pids), strings.Count(children, "sleep"))
	for _, pid := range pids {
		drivertest.Equal(t, "a child is alive", supervisortest.Alive(pid), false)
	}
}

func TestExecDoesNotWaitForWhatItLeaves(t *testing.T) {
	n := newNode(t, Settings{})
	task := n.Task(t, drivertest.Idle)
	task.Start()
	var pid int
	_, err := fmt.Sscan(n.exec(task, "sleep 600 & echo $!"), &pid)
	must(t, err)
	must(t, n.Driver.Destroy(t.Context(), task.Spec.ID))
	drivertest.Equal(t, "alive", supervisortest.Alive(pid), false)
}
