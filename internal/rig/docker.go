package rig

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
)

// DockerGateway is the host's address on the default bridge of a private engine.
const DockerGateway = "198.18.0.1"

// currentDocker is a variable that names a folder with the programs of a recent engine. If it is set, tests run on that
// engine and its containerd image store, in place of the system's.
const currentDocker = "CARAVAN_TEST_DOCKER"

// Docker is a private engine. It has network and mount namespaces of its own, with no route out, so its
// bridge, firewall rules and published ports are seen only through Command, DialContext and Do.
type Docker struct {
	*dockerNamespaces
	// Endpoint is the engine's socket, as a URL. It can be reached from any namespace.
	Endpoint string
	Client   *client.Client
	// LiveRestore, from the next Start on, lets containers outlive the engine.
	LiveRestore bool

	remapped bool
	dir      string
	daemon   *child // nil while stopped
}

// StartDocker starts an engine that lasts until the test ends.
func StartDocker(tb testing.TB) *Docker {
	tb.Helper()
	var shared SharedDocker
	tb.Cleanup(func() {
		if err := shared.Close(); err != nil {
			tb.Error(err)
		}
	})
	return shared.Get(tb)
}

// SharedDocker is one engine for all of a package's tests. The zero value is ready for use.
type SharedDocker struct {
	mu     sync.Mutex
	engine *Docker
}

// Get returns the engine, and starts it if it is not running.
func (s *SharedDocker) Get(tb testing.TB) *Docker {
	tb.Helper()
	Slow(tb)
	NeedRoot(tb)
	for _, program := range []string{"dockerd", "busybox", "nsenter"} {
		NeedProgram(tb, program)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.engine == nil {
		dir, err := os.MkdirTemp("", "caravan-docker-")
		must(tb, err)
		engine := &Docker{Endpoint: "unix://" + filepath.Join(dir, "docker.sock"), dir: dir}
		engine.Client, err = client.NewClientWithOpts(client.WithHost(engine.Endpoint), client.WithAPIVersionNegotiation())
		must(tb, err)
		must(tb, os.WriteFile(filepath.Join(dir, "daemon.json"), []byte("{}"), 0o600))
		engine.dockerNamespaces, err = newDockerNamespaces()
		must(tb, err)
		s.engine = engine
	}
	s.engine.Start(tb)
	return s.engine
}

// Close removes the engine, if one was started, and all that it holds. TestMain calls it after the tests.
func (s *SharedDocker) Close() error {
	d := s.engine
	if d == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	// The engine would give each container ten seconds to stop. If it is not running, neither are they.
	containers, _ := d.Client.ContainerList(ctx, container.ListOptions{})
	for _, c := range containers {
		_ = d.Client.ContainerKill(ctx, c.ID, "KILL") // it may have ended just now
	}
	return errors.Join(d.stop(), d.Client.Close(), d.close(), os.RemoveAll(d.dir), d.removeCgroups())
}

// Start starts the engine unless it is running, and waits until it answers.
func (d *Docker) Start(tb testing.TB) {
	tb.Helper()
	if d.daemon != nil {
		return
	}
	in := func(name string) string { return filepath.Join(d.dir, name) }
	cmd := d.Command("dockerd", "--host", d.Endpoint, "--config-file", in("daemon.json"),
		"--data-root", in("data"), "--exec-root", in("exec"), "--pidfile", in("pid"), "--bip", DockerGateway+"/24",
		"--exec-opt", "native.cgroupdriver=cgroupfs", "--cgroup-parent", filepath.Base(d.dir),
		"--live-restore="+strconv.FormatBool(d.LiveRestore))
	current := os.Getenv(currentDocker)
	if current != "" {
		cmd.Env = append(os.Environ(), "PATH="+current+":"+os.Getenv("PATH"))
	}
	if d.remapped { // which rules out the containerd image store
		cmd.Args = append(cmd.Args, "--userns-remap", "daemon")
	} else if current != "" {
		cmd.Args = append(cmd.Args, "--feature", "containerd-snapshotter")
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	var err error
	d.daemon, err = startChild(cmd, in("dockerd.log"))
	must(tb, err)
	must(tb, d.daemon.until(tb.Context(), func() error { _, err := d.Client.Ping(tb.Context()); return err }))
}

// RemapUsers restarts the engine with userns-remap, so that a container's root is user 200000. It has no images then.
func (d *Docker) RemapUsers(tb testing.TB) {
	tb.Helper()
	d.Stop(tb)
	ranges := filepath.Join(d.dir, "ranges")
	must(tb, os.WriteFile(ranges, []byte("daemon:200000:65536\n"), 0o644))
	must(tb, os.Chmod(d.dir, 0o711))
	for _, file := range []string{"/etc/subuid", "/etc/subgid"} {
		must(tb, d.Command("busybox", "mount", "--bind", ranges, file).Run())
	}
	d.remapped = true
	d.Start(tb)
}

// Stop shuts the engine down as systemctl would, which stops its containers.
func (d *Docker) Stop(tb testing.TB) {
	tb.Helper()
	must(tb, d.stop())
}

func (d *Docker) stop() error {
	daemon := d.daemon
	if daemon == nil {
		return nil
	}
	d.daemon = nil
	err := daemon.Process.Signal(syscall.SIGTERM)
	<-daemon.ended
	if err == nil && !daemon.ProcessState.Success() {
		err = daemon.explain(errors.New(daemon.ProcessState.String()))
	}
	return err
}

func (d *Docker) removeCgroups() error {
	return filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() != filepath.Base(d.dir) {
			return nil // others' cgroups come and go
		}
		if err := os.Remove(path); err != nil {
			return err
		}
		return fs.SkipDir
	})
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
