package rawexec

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"caravan/drivers"
	"caravan/drivers/drivertest"
	"caravan/drivers/logs"
	"caravan/drivers/process"
	"caravan/drivers/supervisor"
	"caravan/drivers/supervisor/supervisortest"
	"caravan/model"
)

// obedient prints its PID, and on SIGHUP says goodbye and exits with 5.
const obedient = "trap 'echo bye; exit 5' HUP; echo $$; " + drivertest.Idle

func startObedient(t *testing.T, n *node) (*drivertest.Task, int) {
	task := n.Task(t, obedient)
	task.Start()
	return task, printedPIDs(task)[0]
}

func hangUp(t *testing.T, pid int) {
	must(t, syscall.Kill(pid, syscall.SIGHUP))
	drivertest.Eventually(t, "the task to end", func() bool { return !supervisortest.Alive(pid) })
}

func expectGoodbye(t *testing.T, task *drivertest.Task, mayBeUnknown bool) {
	t.Helper()
	if exit := task.Wait(); exit != (model.Exit{Code: 5}) && (!mayBeUnknown || !exit.Unknown) {
		t.Fatalf("the task ended with %+v", exit)
	}
	drivertest.Equal(t, "the last line is kept", strings.HasSuffix(task.Output(logs.Stdout), "\nready\nbye\n"), true)
}

func TestExitWhileTheAgentIsDown(t *testing.T) {
	n := newNode(t, Settings{})
	task, pid := startObedient(t, n)
	before := n.Plugins()
	n.StopAgent()
	must(t, syscall.Kill(before[0], syscall.SIGHUP))
	must(t, syscall.Kill(before[0], syscall.SIGINT))
	hangUp(t, pid)
	n.StartAgent()
	expectGoodbye(t, task, false)
	drivertest.Equal(t, "same plugin", slices.Equal(n.Plugins(), before), true)
}

func TestExitWhileThePluginIsDown(t *testing.T) {
	t.Parallel()
	n := newNode(t, Settings{})
	task, pid := startObedient(t, n)
	plugin := n.Plugins()[0]
	must(t, syscall.Kill(plugin, syscall.SIGSTOP))
	hangUp(t, pid)
	supervisortest.KillAndWait(t, plugin)
	expectGoodbye(t, task, true)
}

func TestWaitRidesOutThePlugin(t *testing.T) {
	t.Parallel()
	n := newNode(t, Settings{})
	task := n.Task(t, obedient)
	task.Spec.Env = []string{"COLOUR=green"}
	task.Start()
	pid := printedPIDs(task)[0]
	waited := make(chan error)
	go func() {
		_, err := n.Driver.Wait(drivertest.Context(t), task.Spec.ID)
		waited <- err
	}()
	for range 2 {
		supervisortest.KillAndWait(t, n.Plugins()...)
		drivertest.Equal(t, "exit", task.Start().Exit, nil)
	}
	drivertest.Equal(t, "exec after adoption", n.exec(task, "echo $COLOUR"), "green\n")
	hangUp(t, pid)
	must(t, <-waited)
	expectGoodbye(t, task, true)
}

func TestReusedPIDIsLeftAlone(t *testing.T) {
	stranger := exec.Command("sleep", "600")
	stranger.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	must(t, stranger.Start())
	defer func() { _, _ = stranger.Process.Kill(), stranger.Wait() }()
	info, err := process.Inspect(stranger.Process.Pid)
	must(t, err)

	for name, change := range map[string]func(*supervisor.Record){
		"in this boot":    func(r *supervisor.Record) { r.Main = process.Identity{PID: info.PID, Start: info.Start - 1} },
		"in another boot": func(r *supervisor.Record) { r.Main, r.Boot = info.Identity, "earlier" },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, Settings{})
			task := n.Task(t, "true")
			supervisortest.Output(t, task)
			n.edit(task, func(r *supervisor.Record) {
				change(r)
				r.Exit, r.Settled = nil, false
			})
			must(t, n.Driver.Kill(t.Context(), task.Spec.ID))
			drivertest.Equal(t, "exit", task.Wait(), model.Exit{Unknown: true})
			drivertest.Equal(t, "the stranger lives", supervisortest.Alive(info.PID), true)
		})
	}
}

func TestRecordedExitOutlivesTheBoot(t *testing.T) {
	n := newNode(t, Settings{})
	task := n.Task(t, "exit 3")
	task.Start()
	task.Wait()
	n.edit(task, func(r *supervisor.Record) { r.Boot, r.Settled = "earlier", false })
	drivertest.Equal(t, "exit", task.Wait(), model.Exit{Code: 3})
}

func TestDeathJustAfterTheFork(t *testing.T) {
	n := newNode(t, Settings{})
	task, pid := startObedient(t, n)
	n.edit(task, func(r *supervisor.Record) { r.Main = process.Identity{} })
	drivertest.Equal(t, "Start says ended", task.Start().Exit != nil, true)
	drivertest.Equal(t, "exit", task.Wait(), model.Exit{Unknown: true})
	drivertest.Equal(t, "alive", supervisortest.Alive(pid), false)
	drivertest.Equal(t, "copies", strings.Count(task.Output(logs.Stdout), "ready"), 1)
}

func TestDeathsDuringABurst(t *testing.T) {
	t.Parallel()
	n := newNode(t, Settings{})
	var tasks []*drivertest.Task
	for range 40 {
		tasks = append(tasks, n.Task(t, "echo ran >> count; exit 9"))
	}
	var starts sync.WaitGroup
	for i, task := range tasks {
		starts.Go(func() {
			if _, err := n.Driver.Start(drivertest.Context(t), task.Spec, nil); err != nil {
				t.Error(err)
			}
		})
		if i%20 == 10 {
			plugins := n.Plugins()
			tasks[i-5].Start()
			supervisortest.KillAndWait(t, plugins...)
		}
	}
	starts.Wait()
	for _, task := range tasks {
		exit := task.Wait()
		count, _ := os.ReadFile(task.Spec.AllocDir + "/main/count")
		if len(count) > len("ran\n") || !exit.Unknown && (exit.Code != 9 || len(count) == 0) {
			t.Errorf("a task printed %q and ended with %+v", count, exit)
		}
	}
}

func TestDamagedRecordIsSetAside(t *testing.T) {
	t.Parallel()
	n := newNode(t, Settings{})
	damaged := n.Task(t, "true")
	supervisortest.Output(t, damaged)
	sound, pid := startObedient(t, n)
	must(t, os.WriteFile(recordOf(t, damaged), []byte("{"), 0o600))
	n.Restart()
	_, err := n.Driver.Inspect(t.Context(), damaged.Spec.ID)
	drivertest.Equal(t, "unknown", errors.Is(err, drivers.ErrUnknownTask), true)
	hangUp(t, pid)
	expectGoodbye(t, sound, true)
}

// upgrade restarts the agent with other settings, and returns the PID of the plugin that it had.
func (n *node) upgrade() int {
	old := n.Plugins()[0]
	n.StopAgent()
	options := n.Plugin.Options.(Options)
	options.Settings.DeniedEnv = append(options.Settings.DeniedEnv, "UNUSED")
	n.Plugin.Options = options
	n.StartAgent()
	n.Status()
	return old
}

func TestUpgrade(t *testing.T) {
	n := newNode(t, Settings{})
	task, _ := startObedient(t, n)
	old := n.upgrade()
	drivertest.Equal(t, "plugins", len(n.Plugins()), 2)
	fresh := n.Task(t, "echo $PPID ready")
	supervisortest.Output(t, fresh)
	drivertest.Equal(t, "a new task is the old plugin's", printedPIDs(fresh)[0] == old, false)

	n.upgrade()
	must(t, n.Driver.Signal(t.Context(), task.Spec.ID, syscall.SIGHUP))
	expectGoodbye(t, task, false)
	drivertest.Eventually(t, "the old plugins to exit", func() bool { return len(n.Plugins()) == 1 })
	drivertest.Equal(t, "a task starts after", supervisortest.Output(t, n.Task(t, "echo yes")), "yes")
}

func TestOldPluginDiesAfterAnUpgrade(t *testing.T) {
	t.Parallel()
	n := newNode(t, Settings{})
	task := n.Task(t, "trap 'echo still here' HUP; "+drivertest.Idle)
	task.Start()
	task.AwaitOutput("ready")
	supervisortest.KillAndWait(t, n.upgrade())
	must(t, n.Driver.Signal(t.Context(), task.Spec.ID, syscall.SIGHUP))
	task.AwaitOutput("still here")
}
