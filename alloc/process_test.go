package alloc

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"caravan/alloc/allocdir"
	"caravan/alloc/credentials"
	"caravan/drivers"
	"caravan/drivers/logs"
	"caravan/drivers/plugin"
	procs "caravan/drivers/process"
	"caravan/drivers/rawexec"
	"caravan/internal/rig"
	"caravan/model"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == plugin.Verb {
		if err := plugin.Serve(rawexec.Descriptor()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			syscall.Exit(1)
		}
		syscall.Exit(0) // os.Exit would have the race detector wait a second
	}
	m.Run()
}

// machine runs one alloc as real processes, through the raw_exec plugin.
type machine struct {
	tb     testing.TB
	ctx    context.Context
	host   *host
	node   *Node
	alloc  *model.Alloc
	runner *Runner
	stop   func()
}

func shell(description, script string) *model.Task {
	task := spec(description)
	task.Config, _ = json.Marshal(map[string]any{"command": "/bin/sh", "args": []string{"-c", script}})
	task.Resources, task.Logs = model.TaskResources{CPU: 100, MemoryMB: 64}, model.Logs{MaxFiles: 2, MaxFileSizeMB: 1}
	return task
}

func newMachine(tb testing.TB, a *model.Alloc) *machine {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	log := slog.New(slog.NewTextHandler(tb.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	driver := plugin.NewHost(plugin.Config{
		Name: model.RawExec, Dir: tb.TempDir(), Options: rawexec.Options{Node: model.NewID[model.NodeID]()}, Log: log,
	})
	var hosting sync.WaitGroup
	hosting.Go(func() { _ = driver.Run(ctx) })

	m := &machine{tb: tb, ctx: ctx, host: &host{}, alloc: a, stop: func() {}}
	m.node = NewNode(Config{
		Dir: tb.TempDir(), BootID: "boot", Drivers: map[model.DriverName]drivers.Driver{model.RawExec: driver}, Host: m.host, Log: log,
		Credentials: &credentials.Provider{SigningKey: signingKey(), Log: log},
	})
	tb.Cleanup(func() {
		m.stop()
		m.must(driver.Shutdown(context.Background()))
		cancel()
		hosting.Wait()
	})
	return m
}

func (m *machine) must(err error) {
	m.tb.Helper()
	if err != nil {
		m.tb.Fatal(err)
	}
}

// run starts a runner from the stored report. One that ran before is cut off, as by a crash.
func (m *machine) run() {
	m.stop()
	a := *m.alloc
	a.Report = m.host.stored
	if a.Report == nil {
		a.Report = FirstReport(&a, grant, m.node.config.BootID, time.Now())
	}
	m.host.Publish(a.Report)
	runner := m.node.NewRunner(&a)
	ctx, cancel := context.WithCancel(m.ctx)
	var running sync.WaitGroup
	running.Go(func() { _ = runner.Run(ctx) })
	m.runner, m.stop = runner, func() { cancel(); running.Wait() }
}

func (m *machine) await(holds func(*model.Report) bool) *model.Report {
	m.tb.Helper()
	for {
		report, changed := m.host.watch()
		if holds(report) {
			return report
		}
		select {
		case <-changed:
		case <-m.ctx.Done():
			m.tb.Fatalf("gave up waiting, at %+v", report)
		}
	}
}

func (m *machine) awaitEnd(cause model.Cause) *model.Report {
	m.tb.Helper()
	report := m.await(func(r *model.Report) bool { return !r.Live() })
	if report.Cause != cause {
		m.tb.Fatalf("ended for %q, want %q: %+v", report.Cause, cause, report.Tasks)
	}
	return report
}

func (m *machine) follow() *allocdir.Tail {
	m.tb.Helper()
	tail, err := m.runner.Logs(m.ctx, "main", logs.Stdout, allocdir.Span{Follow: true})
	m.must(err)
	m.tb.Cleanup(func() { tail.Close() })
	return tail
}

// output returns all that the task prints, once it is dead.
func (m *machine) output() string {
	m.tb.Helper()
	text, err := io.ReadAll(m.follow())
	m.must(err)
	return string(text)
}

// pid returns the number that the task prints first.
func (m *machine) pid() (pid int) {
	m.tb.Helper()
	_, err := fmt.Fscanln(m.follow(), &pid)
	m.must(err)
	return pid
}

func (m *machine) expectGone(pid int) {
	m.tb.Helper()
	if info, err := procs.Inspect(pid); err == nil && !info.Zombie {
		m.tb.Errorf("process %d is left", pid)
	}
}

func TestRealTaskGetsItsFilesAndEnvironment(t *testing.T) {
	t.Setenv("NOMAD_OF_THE_AGENT", "leaked")
	var downloads atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if downloads.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprintln(w, r.URL.Path)
	}))
	defer server.Close()

	main := shell("main retrying", `echo ${meta.rack} $NOMAD_HOST_PORT_http "[$NOMAD_OF_THE_AGENT]"; cat local/in/payload local/dc1 $NOMAD_ALLOC_DIR/data/made`)
	main.PayloadFile = "in/payload"
	main.Artifacts = []model.Artifact{{Source: server.URL + "/${node.datacenter}", Destination: "${NOMAD_TASK_DIR}", Mode: model.ArtifactAny}}
	m := newMachine(t, newAlloc(model.Batch, main, shell("init prestart", "echo made > $NOMAD_ALLOC_DIR/data/made")))
	m.alloc.Spec.Dispatch = &model.Dispatch{Payload: []byte("payload\n")}
	m.run()
	equal(t, "output", m.output(), "r7 20001 []\npayload\n/dc1\nmade\n")
	m.awaitEnd(model.CauseFinished)
}

func TestRealStopLeavesNoProcess(t *testing.T) {
	main := shell("main", `trap "" INT TERM; sleep 600 & echo $!; wait`)
	main.KillTimeout = 10 * time.Millisecond
	m := newMachine(t, newAlloc(model.Service, main))
	m.run()
	child := m.pid()
	m.runner.Stop(model.Stop{Cause: model.CauseJobStopped})
	equal(t, "failed", m.awaitEnd(model.CauseJobStopped).Task("main").Failed, false)
	m.expectGone(child)
}

func TestRealTaskIsAdopted(t *testing.T) {
	m := newMachine(t, newAlloc(model.Batch, shell("main", `trap "echo bye; exit 3" HUP; echo $$; sleep 600 & wait`)))
	m.run()
	pid := m.pid()
	m.run()
	m.must(m.runner.Signal(m.ctx, "main", "SIGHUP"))
	events := m.awaitEnd(model.CauseTaskFailed).Task("main").Events
	equal(t, "exit", events[len(events)-2].Exit, &model.Exit{Code: 3})
	equal(t, "output", m.output(), strconv.Itoa(pid)+"\nbye\n")
}

func TestPluginKilledUnderARealTask(t *testing.T) {
	m := newMachine(t, newAlloc(model.Batch, shell("main", `trap "exit 3" HUP; echo $PPID; sleep 600 & wait`)))
	m.run()
	parent := m.pid()
	m.await(func(r *model.Report) bool { return r.Status() == model.AllocRunning })
	m.must(syscall.Kill(parent, syscall.SIGKILL))
	m.must(keepTrying(m.ctx, forever, func() error { return m.runner.Signal(m.ctx, "main", "SIGHUP") }))

	// Whether the exit of an orphan can be known depends on the kernel. It is never taken for success.
	if cause := m.await(func(r *model.Report) bool { return !r.Live() }).Cause; cause != model.CauseInterrupted && cause != model.CauseTaskFailed {
		t.Errorf("ended for %q", cause)
	}
	equal(t, "output of the one run", m.output(), strconv.Itoa(parent)+"\n")
}

func TestRealIdentity(t *testing.T) {
	main := shell("main", `echo $$; echo $NOMAD_TOKEN $(cat secrets/nomad_token) $NOMAD_UNIX_ADDR; exec sleep 600`)
	main.Identity, main.KillSignal = model.Identity{Env: true, File: true}, "SIGTERM"
	m := newMachine(t, newAlloc(model.Service, main))
	secrets := filepath.Join(m.node.Dir(m.alloc.ID).Path(), "main/secrets")
	var first string
	for range 2 {
		m.run()
		var pid, env, file, address string
		_, err := fmt.Fscan(m.follow(), &pid, &env, &file, &address)
		m.must(err)
		first = cmp.Or(first, env)
		equal(t, "parts of the token", strings.Count(first, "."), 2)
		equal(t, "what the task has", []string{env, file, address}, []string{first, first, "unix://" + secrets + "/api.sock"})

		t.Chdir(secrets) // the whole path is too long for a socket's
		conn, err := net.Dial("unix", allocdir.APISocket)
		m.must(err)
		reply, err := io.ReadAll(conn)
		m.must(err)
		conn.Close()
		equal(t, "reply", string(reply), "api")
	}
	m.runner.Stop(model.Stop{Cause: model.CauseJobStopped})
	m.awaitEnd(model.CauseJobStopped)
	left, _ := os.ReadDir(secrets)
	equal(t, "secrets left", len(left), 0)
}

func TestRealUserWithSecretsInMemory(t *testing.T) {
	rig.NeedRoot(t)
	main := shell("main", `id -un; cat secrets/word; echo; stat -f -c %T secrets; touch a local/b tmp/c secrets/d ../alloc/data/e; cat ../.caravan || echo shut`)
	main.User, main.Templates = "nobody", []model.Template{wordTemplate("secrets/word", model.ChangeNoop)}
	main.Templates[0].Perms = 0o600
	m := newMachine(t, newAlloc(model.Batch, main))
	m.node.mayMount.Store(true)
	m.must(os.Chmod(filepath.Dir(m.node.config.Dir), 0o711))
	m.host.setWord("one")
	m.run()
	equal(t, "output", m.output(), "nobody\nWORD=one\ntmpfs\nshut\n")
	m.awaitEnd(model.CauseFinished)

	dir := m.node.Dir(m.alloc.ID).Path()
	complaints, err := os.ReadFile(dir + "/alloc/logs/main.stderr.0")
	m.must(err)
	equal(t, "complaints", strings.Count(string(complaints), "\n"), 1)
	var secrets, local unix.Stat_t
	m.must(unix.Stat(dir+"/main/secrets", &secrets))
	m.must(unix.Stat(dir+"/main/local", &local))
	equal(t, "the device of secrets/, afterwards", secrets.Dev, local.Dev)
}

func TestRealSecretsOfAPlainTaskGoWithTheAlloc(t *testing.T) {
	for _, inMemory := range []bool{false, true} {
		t.Run(fmt.Sprint("in memory: ", inMemory), func(t *testing.T) {
			if inMemory {
				rig.NeedRoot(t)
			}
			first := shell("init", `echo early > ../main/secrets/early`)
			first.Hook = model.Prestart
			main := shell("main", `echo key > secrets/key; cat secrets/*; [ $(stat -c %d secrets) = $(stat -c %d local) ] || stat -f -c %T secrets`)
			m := newMachine(t, newAlloc(model.Batch, main, first))
			m.node.mayMount.Store(inMemory)
			m.run()
			equal(t, "output", m.output(), "early\nkey\n"+map[bool]string{true: "tmpfs\n"}[inMemory])
			m.awaitEnd(model.CauseFinished)
			for _, task := range []string{"init", "main"} {
				// This fails if the folder is mounted, or has anything in it.
				m.must(os.Remove(filepath.Join(m.node.Dir(m.alloc.ID).Path(), task, "secrets")))
			}
		})
	}
}
