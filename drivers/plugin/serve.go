package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"caravan/drivers"
	"caravan/model"
)

// Driver is a driver that a plugin can serve. It may also be a [Parent], a Preparer, a Sandboxer or a Collector.
// Its methods are called while Run runs, from the very start.
type Driver interface {
	drivers.Driver
	// Run looks after tasks until ctx ends, and leaves them running.
	Run(ctx context.Context) error
}

// Parent is a driver whose tasks depend on its process for their output and exit status. When it is
// replaced it stays until they have ended. Any other driver has exited before its successor is made.
type Parent interface {
	// Retire hands the driver's folder to a successor. The channel is closed when its last task has ended.
	Retire(ctx context.Context) (<-chan struct{}, error)
	// FIFOs returns the paths that a task may write its output to, for the agent to hold open.
	FIFOs(id drivers.TaskID) []string
}

// Factory makes a driver in the plugin's process.
type Factory func(dir string, options json.RawMessage, log *slog.Logger) (Driver, error)

// NewFactory adapts a constructor. It is given a folder of its own, and the Options of the host's [Config].
func NewFactory[Options any, D Driver](construct func(dir string, options Options, log *slog.Logger) (D, error)) Factory {
	return func(dir string, encoded json.RawMessage, log *slog.Logger) (Driver, error) {
		var options Options
		if err := json.Unmarshal(encoded, &options); err != nil {
			return nil, err
		}
		return construct(dir, options, log)
	}
}

// launchConfig is what a host tells a new plugin on its standard input.
type launchConfig struct {
	Name    model.DriverName
	Dir     string
	Version string
	Linger  time.Duration
	Options json.RawMessage
}

// Serve is the main function of a process that a [Host] has started with [Verb] as its first argument.
// The process must exit when it returns. SIGTERM retires the plugin, and never touches a task.
func Serve(descriptors ...Descriptor) error {
	listener, err := inheritListener()
	if err != nil {
		return fmt.Errorf("plugins are started by the agent, not by hand: %w", err)
	}
	var o launchConfig
	if err := json.NewDecoder(os.Stdin).Decode(&o); err != nil {
		return fmt.Errorf("reading the launch config from the agent: %w", err)
	}
	at := slices.IndexFunc(descriptors, func(d Descriptor) bool { return d.Name == o.Name })
	if at < 0 {
		return fmt.Errorf("there is no driver %q", o.Name)
	}
	detach(o.Name)
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()

	lock, err := lockFolder(o.Dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	driver, err := descriptors[at].Factory(filepath.Join(o.Dir, stateDir), o.Options, slog.New(slog.NewTextHandler(os.Stderr, nil)))
	if err != nil {
		return err
	}

	ctx, stopDriver := context.WithCancel(context.Background())
	defer stopDriver()
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error {
		defer stopDriver()
		return driver.Run(ctx)
	})
	parts.Go(func() error {
		defer stopDriver()
		s := newServer(ctx, driver, o)
		defer context.AfterFunc(terminated, s.retire)()
		s.serve(listener)
		if s.dismissed.Load() {
			// The host has destroyed the tasks that it could see, but not one whose start was still under way.
			if err := destroyAll(ctx, driver); err != nil {
				return err
			}
		}
		return outlast(ctx, driver, lock)
	})
	if err := parts.Wait(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func inheritListener() (net.Listener, error) {
	file := os.NewFile(listenerFD, "the plugin's socket")
	listener, err := net.FileListener(file)
	if err == nil {
		file.Close()
	}
	return listener, err
}

// detach sheds what the process inherited from the agent and must not hand on to tasks.
func detach(name model.DriverName) {
	// Unlike an ignored signal, a caught one is back to its default in a child.
	signal.Notify(make(chan os.Signal, 1),
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGPIPE, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGCONT)
	_ = unix.CloseRange(listenerFD, math.MaxInt32, unix.CLOSE_RANGE_CLOEXEC) // Linux 5.11 and later
	_ = os.WriteFile("/proc/self/comm", []byte(name), 0)                     // or top would show "exe"
}

// lockFolder waits until the plugin before this one has given up the folder.
func lockFolder(dir string) (*os.File, error) {
	lock, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		lock.Close()
		return nil, fmt.Errorf("locking %s: %w", lock.Name(), err)
	}
	return lock, nil
}

// outlast keeps a parent until its tasks have ended, while its successor has the folder.
func outlast(ctx context.Context, driver Driver, lock *os.File) error {
	parent, ok := driver.(Parent)
	if !ok {
		return nil
	}
	done, err := parent.Retire(ctx)
	if err != nil {
		return err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_UN); err != nil {
		return err
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
	return nil
}
