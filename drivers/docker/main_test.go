package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"

	"caravan/drivers"
	"caravan/drivers/drivertest"
	"caravan/drivers/logs"
	"caravan/drivers/plugin"
	"caravan/internal/rig"
	"caravan/model"
)

const testImage = "stand-in:1"

var shared rig.SharedDocker

func TestMain(m *testing.M) {
	var err error
	code := 0
	if len(os.Args) > 1 && os.Args[1] == plugin.Verb {
		err = plugin.Serve(Descriptor())
	} else {
		code = m.Run()
		err = shared.Close()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// block is a config block as a job file would give it.
type block = map[string]any

// node is a driver under test, on a real engine.
type node struct {
	drivertest.Subject
	tb      testing.TB
	engine  *rig.Docker
	dir     string
	options Options
	driver  *Driver
	stop    func()
}

func newNode(tb testing.TB, config NodeConfig) *node { return newNodeOn(tb, shared.Get(tb), config) }

func newNodeOn(tb testing.TB, engine *rig.Docker, config NodeConfig) *node {
	if _, err := engine.Client.ImageInspect(tb.Context(), testImage); err != nil {
		engine.ImportBusybox(tb, testImage)
	}
	if config.Endpoint == "" {
		config.Endpoint = engine.Endpoint
	}
	n := &node{tb: tb, engine: engine, dir: tb.TempDir(), options: Options{Node: model.NewID[model.NodeID](), Config: config, CoreMHz: 1000}}
	n.Subject = drivertest.Subject{
		Config: func(script string) json.RawMessage { return scriptConfig(script, nil) }, StopSignal: "TERM", Limits: true,
		Restart: func() drivers.Driver { n.stop(); return n.start() },
	}
	n.start()
	tb.Cleanup(func() { n.stop() })
	return n
}

func (n *node) start() drivers.Driver {
	d, err := New(n.dir, n.options, slog.New(slog.NewTextHandler(n.tb.Output(), nil)))
	must(n.tb, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- d.Run(ctx) }()
	n.driver, n.Driver, n.stop = d, d, func() { cancel(); must(n.tb, <-done) }
	n.awaitHealth(true)
	return d
}

func (n *node) awaitHealth(want bool) (status model.DriverStatus) {
	for status.Description == "" || status.Healthy != want {
		var err error
		status, err = n.Driver.Status(drivertest.Context(n.tb), status)
		must(n.tb, err)
	}
	return status
}

func scriptConfig(script string, extra block) json.RawMessage {
	config := block{"image": testImage, "command": "/bin/sh", "args": []string{"-c", script}}
	maps.Copy(config, extra)
	encoded, _ := json.Marshal(config)
	return encoded
}

func (n *node) task(script string, extra block) *drivertest.Task {
	task := n.Task(n.tb, script)
	task.Spec.Config = scriptConfig(script, extra)
	return task
}

// printed runs a task, which must succeed, and returns its output.
func printed(tb testing.TB, task *drivertest.Task) string {
	tb.Helper()
	task.Start()
	if exit := task.Wait(); !exit.Success() {
		tb.Fatalf("exit %+v: %s", exit, task.Output(logs.Stderr))
	}
	return task.Output(logs.Stdout)
}

// fails starts a task, which must fail to start for the given reason.
func (n *node) fails(task *drivertest.Task, reason string, retry bool) {
	n.tb.Helper()
	_, err := n.Driver.Start(drivertest.Context(n.tb), task.Spec, func(string) {})
	if failure, ok := errors.AsType[*drivers.StartError](err); !ok || failure.Retry != retry || !strings.Contains(failure.Message, reason) {
		n.tb.Fatalf("got %#v, want a StartError about %q with Retry %v", err, reason, retry)
	}
}

func (n *node) containers() []container.Summary {
	all, err := n.engine.Client.ContainerList(n.tb.Context(), container.ListOptions{
		All: true, Filters: filters.NewArgs(filters.Arg("label", labelNode+"="+string(n.options.Node))),
	})
	must(n.tb, err)
	return all
}

func (n *node) destroy(task *drivertest.Task) {
	must(n.tb, n.Driver.Destroy(drivertest.Context(n.tb), task.Spec.ID))
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func contains(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			tb.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestContract(t *testing.T) {
	shared.Get(t)
	drivertest.Run(t, func(t *testing.T) drivertest.Subject { return newNode(t, NodeConfig{}).Subject })
}
