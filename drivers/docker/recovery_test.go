package docker

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/docker/docker/api/types/container"

	"caravan/drivers"
	"caravan/drivers/drivertest"
	"caravan/drivers/logs"
	"caravan/drivers/plugin"
	"caravan/internal/rig"
	"caravan/model"
)

// counting prints numbered lines on both streams until it gets SIGHUP.
const counting = `trap 'exit 9' HUP; i=0; while :; do i=$((i+1)); echo $i; echo $i >&2; [ $((i%20)) != 0 ] || usleep 5000; done`

func checkCounted(t *testing.T, output string) {
	t.Helper()
	for i, line := range strings.Fields(output) {
		drivertest.Equal(t, "line", line, fmt.Sprint(i+1))
	}
}

func awaitMoreOutput(t *testing.T, task *drivertest.Task) {
	t.Helper()
	had := len(task.Output(logs.Stdout))
	drivertest.Eventually(t, "more output", func() bool { return len(task.Output(logs.Stdout)) > had+500 })
}

func TestKilledPluginLosesAndDoublesNothing(t *testing.T) {
	n := newNode(t, NodeConfig{})
	options := n.options
	options.Config.DisableServiceDNS = true
	host := plugin.NewHost(plugin.Config{Name: model.Docker, Dir: t.TempDir(), Options: options, Log: slog.New(slog.DiscardHandler)})
	t.Cleanup(func() { must(t, host.Shutdown(context.Background())) })
	n.Driver = host
	task := n.task(counting, nil)
	started := task.Start().Started
	for range 3 {
		awaitMoreOutput(t, task)
		must(t, syscall.Kill(pluginPID(t), syscall.SIGKILL))
		drivertest.Equal(t, "the same run", task.Start().Started.Equal(started), true)
	}
	awaitMoreOutput(t, task)
	must(t, host.Signal(t.Context(), task.Spec.ID, syscall.SIGHUP))
	drivertest.Equal(t, "exit", task.Wait(), model.Exit{Code: 9})
	drivertest.Equal(t, "containers", len(n.containers()), 1)
	checkCounted(t, task.Output(logs.Stdout))
	checkCounted(t, task.Output(logs.Stderr))
}

// pluginPID returns the child of this process that is a plugin.
func pluginPID(t *testing.T) int {
	t.Helper()
	processes, err := filepath.Glob("/proc/[0-9]*")
	must(t, err)
	for _, dir := range processes {
		status, _ := os.ReadFile(dir + "/status")
		argv, _ := os.ReadFile(dir + "/cmdline")
		if strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", os.Getpid())) && strings.Contains(string(argv), "\x00"+plugin.Verb+"\x00") {
			var pid int
			_, err := fmt.Sscanf(dir, "/proc/%d", &pid)
			must(t, err)
			return pid
		}
	}
	t.Fatal("no plugin is running")
	return 0
}

func TestExitWhileTheDriverIsAway(t *testing.T) {
	n := newNode(t, NodeConfig{})
	ended, removed := n.task("trap 'echo bye; exit 0' HUP; "+drivertest.Idle, nil), n.task(drivertest.Idle, nil)
	ended.Start()
	removed.Start()
	ended.AwaitOutput("ready")
	n.stop()
	must(t, n.engine.Client.ContainerKill(t.Context(), containerName(ended.Spec.ID), "HUP"))
	must(t, n.engine.Client.ContainerRemove(t.Context(), containerName(removed.Spec.ID), container.RemoveOptions{Force: true}))
	n.start()
	drivertest.Equal(t, "exit", ended.Wait(), model.Exit{})
	drivertest.Equal(t, "output", ended.Output(logs.Stdout), "ready\nbye\n")
	drivertest.Equal(t, "exit of a removed container", removed.Wait(), model.Exit{Unknown: true})
}

func TestEngineRestart(t *testing.T) {
	engine := rig.StartDocker(t)
	n := newNodeOn(t, engine, NodeConfig{})
	task := n.task("trap 'echo stopped; exit 0' TERM; "+drivertest.Idle, nil)
	n.sandbox(task, model.BridgeNetworking)
	task.Start()
	task.AwaitOutput("ready")

	engine.Stop(t)
	drivertest.Equal(t, "detected", n.awaitHealth(false).Detected, true)
	appeared := make(chan error)
	go func() { appeared <- AwaitEngine(drivertest.Context(t), n.options.Config) }()
	engine.Start(t)
	must(t, <-appeared)
	drivertest.Equal(t, "gateway", n.awaitHealth(true).Attributes[bridgeAttribute], rig.DockerGateway)

	drivertest.Equal(t, "an exit that the engine caused", task.Wait(), model.Exit{Unknown: true})
	task.Spec.Run, task.Spec.Config = 2, scriptConfig("echo again", nil)
	drivertest.Equal(t, "output", printed(t, task), "ready\nstopped\nagain\n")
	drivertest.Equal(t, "containers, with the holder", len(n.containers()), 2)
}

func TestContainerOutlivesTheEngine(t *testing.T) {
	engine := rig.StartDocker(t)
	engine.Stop(t)
	engine.LiveRestore = true
	engine.Start(t)
	n := newNodeOn(t, engine, NodeConfig{})
	task := n.task("trap 'echo hup' HUP; trap 'echo bye; exit 0' TERM; "+drivertest.Idle, nil)
	task.Start()
	task.AwaitOutput("ready")

	engine.Stop(t)
	n.awaitHealth(false)
	engine.Start(t)
	must(t, n.Driver.Signal(t.Context(), task.Spec.ID, syscall.SIGHUP))
	task.AwaitOutput("hup")
	must(t, n.Driver.Signal(t.Context(), task.Spec.ID, 0))
	drivertest.Equal(t, "exit", task.Wait(), model.Exit{})
	drivertest.Equal(t, "output", task.Output(logs.Stdout), "ready\nhup\nbye\n")
}

func TestDriverDiesBetweenCreateAndStart(t *testing.T) {
	n := newNode(t, NodeConfig{})
	task := n.task("echo ran", nil)
	config, err := parseConfig(task.Spec.Config)
	must(t, err)
	plan, err := n.driver.plan(task.Spec, config, nil)
	must(t, err)
	e := n.driver.connection()
	r := record{ID: task.Spec.ID, Epoch: e.epoch, AllocDir: task.Spec.AllocDir, Logs: task.Spec.Logs, Run: drivers.Run{Number: 1}}
	r.Container, err = n.driver.create(t.Context(), e, plan)
	must(t, err)
	must(t, os.MkdirAll(n.driver.taskDir(r.ID), 0o700))
	must(t, n.driver.newTask(r).save(r))

	run, err := n.Restart().Inspect(drivertest.Context(t), r.ID)
	must(t, err)
	drivertest.Equal(t, "the run has a start", run.Started.IsZero(), false)
	drivertest.Equal(t, "output", printed(t, task), "ran\n")
	drivertest.Equal(t, "container", n.containers()[0].ID, r.Container)
}

// The agent that asked for the start has died, and the next one looks for the task.
func TestInspectCountsAStartThatIsUnderWay(t *testing.T) {
	creating, inspected := make(chan struct{}), make(chan struct{})
	n := newNodeBehindProxy(t, func(r *http.Response) error {
		if strings.HasSuffix(r.Request.URL.Path, "/containers/create") {
			close(creating)
			<-inspected
		}
		return nil
	})
	task := n.task("true", nil)
	ctx, die := context.WithCancel(t.Context())
	defer die()
	go func() { _, _ = n.Driver.Start(ctx, task.Spec, func(string) {}) }()
	<-creating
	die()
	_, err := n.Driver.Inspect(ctx, task.Spec.ID)
	close(inspected)
	drivertest.Equal(t, "the answer meanwhile", err, context.Canceled)
	run, err := n.Driver.Inspect(drivertest.Context(t), task.Spec.ID)
	must(t, err)
	drivertest.Equal(t, "run", run.Number, 1)
}

func TestLeftoverContainers(t *testing.T) {
	n := newNode(t, NodeConfig{})
	leave := func(task *drivertest.Task, node model.NodeID) string {
		config := &container.Config{Image: testImage, Cmd: []string{"true"}, Labels: map[string]string{labelNode: string(node)}}
		created, err := n.engine.Client.ContainerCreate(t.Context(), config, nil, nil, nil, containerName(task.Spec.ID))
		must(t, err)
		return created.ID
	}
	own, foreign := n.task("echo ran", nil), n.task("echo ran", nil)
	leave(own, n.options.Node)
	drivertest.Equal(t, "output", printed(t, own), "ran\n")
	drivertest.Equal(t, "containers", len(n.containers()), 1)

	id := leave(foreign, "another node")
	n.fails(foreign, "this node did not make it", true)
	must(t, n.engine.Client.ContainerRemove(t.Context(), id, container.RemoveOptions{}))
}

func TestFailedStartLeavesNothing(t *testing.T) {
	n := newNode(t, NodeConfig{})
	n.fails(n.task("", block{"command": "/missing"}), "/missing", false)
	drivertest.Equal(t, "containers", len(n.containers()), 0)
	tasks, err := n.Restart().Tasks(t.Context())
	must(t, err)
	drivertest.Equal(t, "tasks", len(tasks), 0)
}

// newNodeBehindProxy returns a node whose engine's answers pass through a function.
func newNodeBehindProxy(t *testing.T, modify func(*http.Response) error) *node {
	engine := shared.Get(t)
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "engine" },
		Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return engine.Client.Dialer()(ctx)
		}},
		ModifyResponse: modify,
	})
	t.Cleanup(proxy.Close)
	return newNode(t, NodeConfig{Endpoint: "tcp://" + proxy.Listener.Addr().String(), DisableServiceDNS: true})
}

func TestEngineStartsAContainerButAnswers500(t *testing.T) {
	n := newNodeBehindProxy(t, func(r *http.Response) error {
		if strings.HasSuffix(r.Request.URL.Path, "/start") {
			r.StatusCode = http.StatusInternalServerError
		}
		return nil
	})
	drivertest.Equal(t, "output", printed(t, n.task("echo ran", nil)), "ran\n")
	drivertest.Equal(t, "containers", len(n.containers()), 1)
}

func TestAwaitEngineSeesFoldersComeLater(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "a", "b", "s")
	config := NodeConfig{Endpoint: "unix://" + socket}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	drivertest.Equal(t, "cancelled", AwaitEngine(ctx, config), context.Canceled)

	appeared := make(chan error)
	go func() { appeared <- AwaitEngine(drivertest.Context(t), config) }()
	must(t, os.MkdirAll(filepath.Dir(socket), 0o700))
	must(t, os.WriteFile(socket, nil, 0o600))
	must(t, <-appeared)
}

func TestOutputAcrossRotationsOfTheEnginesLog(t *testing.T) {
	n := newNode(t, NodeConfig{})
	// Each round fills most of one file of the engine's, and is copied before the next begins.
	task := n.task("for i in 0 1 2 3 4 5; do seq $((i*1000+1)) $((i+1))000; until [ -e /local/$i ]; do usleep 5000; done; done",
		block{"logging": block{"config": block{"max-size": "100k", "max-file": "2"}}})
	task.Start()
	for round := range 6 {
		task.AwaitOutput(fmt.Sprintf("\n%d000\n", round+1))
		must(t, os.WriteFile(filepath.Join(task.Spec.AllocDir, "main/local", fmt.Sprint(round)), nil, 0o644))
	}
	task.Wait()
	checkCounted(t, task.Output(logs.Stdout))
}
