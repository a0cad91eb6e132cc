package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"caravan/drivers"
	"caravan/drivers/drivertest"
	"caravan/drivers/process"
	"caravan/model"
)

// Package rawexec runs the driver contract through a real plugin. The probe here shows what that cannot:
// optional interfaces, faults, and the start and end of a plugin that is no parent.
type probe struct {
	drivers.Driver
	dir string
}

func newProbe(dir, options string, _ *slog.Logger) (*probe, error) {
	if options == "broken" {
		return nil, errors.New("broken on purpose")
	}
	return &probe{dir: dir}, nil
}

func (*probe) Run(ctx context.Context) error { <-ctx.Done(); return nil }

// Tasks lists the task that a cancelled start has left behind.
func (p *probe) Tasks(context.Context) ([]drivers.TaskID, error) {
	if _, err := os.Stat(p.dir + "/cancelled"); err == nil {
		return []drivers.TaskID{{Name: "late"}}, nil
	}
	return nil, nil
}

func (p *probe) Destroy(_ context.Context, id drivers.TaskID) error {
	return os.Rename(p.dir+"/cancelled", p.dir+"/destroyed-"+id.Name)
}

func (*probe) Status(context.Context, model.DriverStatus) (model.DriverStatus, error) {
	return model.DriverStatus{Detected: true, Healthy: true}, nil
}

func (p *probe) Start(ctx context.Context, spec drivers.TaskSpec, progress func(string)) (drivers.Run, error) {
	if spec.ID.Name == "fatal" {
		panic("crashed on purpose")
	}
	progress("pulling")
	<-ctx.Done()
	return drivers.Run{}, errors.Join(ctx.Err(), os.WriteFile(p.dir+"/cancelled", nil, 0o600))
}

func (*probe) Prepare(_ context.Context, spec drivers.TaskSpec, progress func(string)) error {
	progress("pulling for " + spec.ID.Name)
	return &drivers.StartError{Message: "no such image"}
}

func (*probe) Kill(context.Context, drivers.TaskID) error { panic("crashed on purpose") }

func (*probe) CreateSandbox(_ context.Context, spec drivers.SandboxSpec) (drivers.Sandbox, error) {
	return drivers.Sandbox{NetNS: spec.Hostname, Address: netip.MustParseAddr("192.0.2.1")}, nil
}

func (*probe) DestroySandbox(context.Context, model.AllocID) error {
	return fmt.Errorf("wrapped: %w", &drivers.StartError{Message: "busy", Retry: true})
}

func (*probe) Garbage(context.Context, []json.RawMessage) ([]drivers.Garbage, error) {
	return []drivers.Garbage{{ID: "image"}}, nil
}

func (*probe) Collect(_ context.Context, id string) error {
	return model.Conflict.Errorf("%s is in use", id)
}

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == Verb {
		fmt.Fprintln(os.Stderr, Serve(Descriptor{Name: "probe", Factory: NewFactory(newProbe)}))
		syscall.Exit(0) // os.Exit would have the race detector wait a second
	}
	m.Run()
}

func newHost(t *testing.T, config Config) *Host {
	config.Name, config.Log = "probe", slog.New(slog.DiscardHandler)
	if config.Dir == "" {
		config.Dir = t.TempDir()
	}
	return NewHost(config)
}

// run runs a host until the test ends, and then shuts it down.
func run(t *testing.T, h *Host) {
	done := make(chan error)
	go func() { done <- h.Run(t.Context()) }()
	t.Cleanup(func() { drivertest.Equal(t, "error", errors.Join(<-done, h.Shutdown(context.Background())), nil) })
}

func pluginOf(t *testing.T, h *Host) *process.Handle {
	s, err := h.connect(t.Context(), true)
	drivertest.Equal(t, "error", err, nil)
	plugin, err := process.Open(s.welcome.PID)
	drivertest.Equal(t, "error", err, nil)
	t.Cleanup(plugin.Close)
	return plugin
}

func awaitExit(t *testing.T, plugin *process.Handle) {
	drivertest.Equal(t, "waiting for the plugin to exit", plugin.Wait(drivertest.Context(t)), nil)
}

func TestOptionalInterfacesAndErrorsPassThrough(t *testing.T) {
	h := newHost(t, Config{Dir: filepath.Join(t.TempDir(), strings.Repeat("long", 50))})
	run(t, h)
	sandbox, err := h.CreateSandbox(t.Context(), drivers.SandboxSpec{Hostname: "web"})
	drivertest.Equal(t, "sandbox", fmt.Sprint(sandbox, err), "{web  192.0.2.1} <nil>")
	garbage, err := h.Garbage(t.Context(), nil)
	drivertest.Equal(t, "garbage", err == nil && len(garbage) == 1, true)
	fault, ok := errors.AsType[*model.Fault](h.Collect(t.Context(), garbage[0].ID))
	drivertest.Equal(t, "fault", ok && *fault == model.Fault{Kind: model.Conflict, Message: "image is in use"}, true)
	failure, ok := errors.AsType[*drivers.StartError](h.DestroySandbox(t.Context(), "alloc"))
	drivertest.Equal(t, "typed error", ok && failure.Retry, true)
	var heard string
	err = h.Prepare(t.Context(), drivers.TaskSpec{ID: drivers.TaskID{Name: "web"}}, func(message string) { heard = message })
	failure, ok = errors.AsType[*drivers.StartError](err)
	drivertest.Equal(t, "a failure to prepare", ok && *failure == drivers.StartError{Message: "no such image"}, true)
	drivertest.Equal(t, "its progress", heard, "pulling for web")
	info, err := os.Stat(h.config.Dir)
	drivertest.Equal(t, "only the owner may enter", err == nil && info.Mode().Perm() == 0o700, true)
}

func TestProgressAndCancellationCross(t *testing.T) {
	h := newHost(t, Config{})
	run(t, h)
	ctx, cancel := context.WithCancel(t.Context())
	var heard string
	_, err := h.Start(ctx, drivers.TaskSpec{}, func(message string) { heard = message; cancel() })
	drivertest.Equal(t, "error", err, context.Canceled)
	drivertest.Equal(t, "progress", heard, "pulling")
	_, err = os.Stat(filepath.Join(h.config.Dir, stateDir, "cancelled"))
	drivertest.Equal(t, "looking for the driver's last step", err, nil)
}

func TestShutdownDestroysATaskThatWasStillStarting(t *testing.T) {
	h := newHost(t, Config{})
	starting := make(chan struct{})
	go func() { _, _ = h.Start(t.Context(), drivers.TaskSpec{}, func(string) { close(starting) }) }()
	<-starting
	drivertest.Equal(t, "error", h.Shutdown(drivertest.Context(t)), nil)
	_, err := os.Stat(filepath.Join(h.config.Dir, stateDir, "destroyed-late"))
	drivertest.Equal(t, "looking for the destroyed task", err, nil)
}

func TestDeadPluginIsRestartedUnasked(t *testing.T) {
	h := newHost(t, Config{})
	run(t, h)
	first := pluginOf(t, h)
	drivertest.Equal(t, "error", first.Signal(syscall.SIGKILL), nil)
	drivertest.Eventually(t, "a new plugin", func() bool { return h.session.Load().welcome.PID != first.PID })
}

func TestCallThatCrashesThePluginEnds(t *testing.T) {
	h := newHost(t, Config{})
	run(t, h)
	drivertest.Equal(t, "lost", errors.Is(h.Kill(t.Context(), drivers.TaskID{}), errLost), true)
	_, err := h.Tasks(t.Context())
	drivertest.Equal(t, "the next call's error", err, nil)
}

func TestAStartThatThePluginDiesUnderIsNoRefusal(t *testing.T) {
	h := newHost(t, Config{})
	run(t, h)
	_, err := h.Start(t.Context(), drivers.TaskSpec{ID: drivers.TaskID{Name: "fatal"}}, nil)
	_, refused := errors.AsType[*drivers.StartError](err)
	drivertest.Equal(t, "left in doubt", err != nil && !refused, true)
}

func TestPluginThatDoesNotStart(t *testing.T) {
	h := newHost(t, Config{Options: "broken"})
	status, err := h.Status(t.Context(), model.DriverStatus{})
	drivertest.Equal(t, "unhealthy", err == nil && !status.Healthy && strings.Contains(status.Description, h.logPath()), true)
	_, err = h.Start(t.Context(), drivers.TaskSpec{}, nil)
	failure, ok := errors.AsType[*drivers.StartError](err)
	drivertest.Equal(t, "worth another try", ok && failure.Retry, true)
	drivertest.Eventually(t, "the cause in the log", func() bool {
		log, _ := os.ReadFile(h.logPath())
		return strings.Contains(string(log), "broken on purpose")
	})
}

func TestLazyLaunch(t *testing.T) {
	appeared := make(chan struct{})
	h := newHost(t, Config{Await: func(ctx context.Context) error {
		select {
		case <-appeared:
		case <-ctx.Done():
		}
		return ctx.Err()
	}})
	run(t, h)
	status, statusErr := h.Status(t.Context(), model.DriverStatus{})
	garbage, garbageErr := h.Garbage(t.Context(), nil)
	entries, dirErr := os.ReadDir(h.config.Dir)
	drivertest.Equal(t, "error", errors.Join(statusErr, garbageErr, dirErr), nil)
	drivertest.Equal(t, "dormant", !status.Detected && len(garbage) == 0 && len(entries) == 0, true)
	close(appeared)
	status, err := h.Status(t.Context(), status)
	drivertest.Equal(t, "healthy", err == nil && status.Healthy, true)
}

func TestLazyDriverThatIsThereIsNeverReportedMissing(t *testing.T) {
	h := newHost(t, Config{Await: func(context.Context) error { return nil }})
	status, err := h.Status(t.Context(), model.DriverStatus{})
	drivertest.Equal(t, "healthy", err == nil && status.Healthy, true)
}

func standby() model.DriverStatus { return model.DriverStatus{Description: "standing by"} }

func TestStandbyEndsWithTheFirstCall(t *testing.T) {
	h := newHost(t, Config{Standby: standby})
	run(t, h)
	status, statusErr := h.Status(t.Context(), model.DriverStatus{})
	tasks, tasksErr := h.Tasks(t.Context())
	entries, dirErr := os.ReadDir(h.config.Dir)
	drivertest.Equal(t, "error", errors.Join(statusErr, tasksErr, dirErr), nil)
	drivertest.Equal(t, "status", status.Description, standby().Description)
	drivertest.Equal(t, "tasks and files", len(tasks)+len(entries), 0)

	_, callErr := h.CreateSandbox(t.Context(), drivers.SandboxSpec{})
	status, statusErr = h.Status(t.Context(), status)
	drivertest.Equal(t, "error", errors.Join(callErr, statusErr), nil)
	drivertest.Equal(t, "healthy", status.Healthy, true)
}

func TestStandbyDoesNotHideTheTasksOfADeadPlugin(t *testing.T) {
	h := newHost(t, Config{Standby: standby})
	state := filepath.Join(h.config.Dir, stateDir)
	drivertest.Equal(t, "error", errors.Join(os.Mkdir(state, 0o700), os.WriteFile(state+"/cancelled", nil, 0o600)), nil)
	tasks, err := h.Tasks(t.Context())
	drivertest.Equal(t, "error", err, nil)
	drivertest.Equal(t, "tasks", len(tasks), 1)
}

func TestStandbyDoesNotHideAPluginThatCannotStart(t *testing.T) {
	h := newHost(t, Config{Standby: standby, Options: "broken"})
	_, err := h.CreateSandbox(t.Context(), drivers.SandboxSpec{})
	drivertest.Equal(t, "the call failed", err != nil, true)
	status, err := h.Status(t.Context(), standby())
	drivertest.Equal(t, "error", err, nil)
	drivertest.Equal(t, "unhealthy", status.Detected && !status.Healthy, true)
}

func TestReattachAndReplace(t *testing.T) {
	first := newHost(t, Config{Options: "old"})
	old := pluginOf(t, first)
	first.disconnect()
	second := newHost(t, first.config)
	drivertest.Equal(t, "plugin", pluginOf(t, second).Identity, old.Identity)
	second.disconnect()

	third := newHost(t, Config{Dir: first.config.Dir, Options: "new"})
	replacement := pluginOf(t, third)
	awaitExit(t, old)
	drivertest.Equal(t, "error", third.Shutdown(t.Context()), nil)
	awaitExit(t, replacement)
}

func TestUnneededPluginExits(t *testing.T) {
	h := newHost(t, Config{Linger: 200 * time.Millisecond})
	plugin := pluginOf(t, h)
	h.disconnect()
	awaitExit(t, plugin)
}

func TestPluginExitsWithItsFolder(t *testing.T) {
	h := newHost(t, Config{Linger: time.Hour})
	plugin := pluginOf(t, h)
	h.disconnect()
	drivertest.Equal(t, "error", os.RemoveAll(h.config.Dir), nil)
	awaitExit(t, plugin)
}
