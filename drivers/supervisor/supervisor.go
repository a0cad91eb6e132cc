// Package supervisor is what the raw_exec and exec drivers share. One process is the parent of all of a driver's tasks. It
// keeps their output, cgroups and exit status, and a record of each on disk, from which its successor adopts them.
package supervisor

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"

	"caravan/drivers"
	"caravan/drivers/cgroup"
	"caravan/drivers/logs"
	"caravan/drivers/process"
	"caravan/model"
)

// launchesAtOnce bounds the threads that a burst of starts takes.
const launchesAtOnce = 4

// Launcher is the part in which the drivers differ: how a process comes to run.
type Launcher interface {
	// Describe returns the driver's status.
	Describe(limits Limits) model.DriverStatus
	// Plan checks a spec, completes the run's record and describes its main process. Its errors are the job's, and
	// trying again cannot help.
	Plan(spec *drivers.TaskSpec, rec *Record, progress func(string)) (*process.Spec, error)
	// Command describes a further process in a run whose main process is alive.
	Command(rec *Record, main *process.Handle, argv, env []string) (*process.Spec, error)
}

// Supervisor is a driver, given a [Launcher]. Its methods wait until Run has adopted the tasks of its predecessors.
type Supervisor struct {
	dir      string
	treeName string
	launcher Launcher
	log      *slog.Logger
	boot     string
	self     process.Identity
	spawner  process.Spawner
	// launching bounds the launches under way. The rest hold no descriptor or cgroup while they wait.
	launching chan struct{}

	// Run sets these, then closes ready.
	ready   chan struct{}
	running context.Context // ends when Run does
	pump    *logs.Pump
	tree    *cgroup.Tree // nil if limits cannot be enforced
	status  model.DriverStatus

	stopFollowing context.CancelFunc
	followers     sync.WaitGroup // one for each run of an earlier plugin that is still alive
	supervisors   sync.WaitGroup // one for each run that this driver must see to its end

	mu   sync.Mutex
	runs map[drivers.TaskID]*run
	busy map[drivers.TaskID]chan struct{} // tasks that are being started or destroyed
}

// New returns a supervisor that keeps its records and FIFOs in dir, and its cgroups in a tree that no other driver uses.
func New(dir, treeName string, launcher Launcher, log *slog.Logger) (*Supervisor, error) {
	boot, err := process.BootID()
	if err != nil {
		return nil, err
	}
	self, err := process.Inspect(os.Getpid())
	if err != nil {
		return nil, err
	}
	return &Supervisor{
		dir: dir, treeName: treeName, launcher: launcher, log: log, boot: boot, self: self.Identity,
		launching: make(chan struct{}, launchesAtOnce), ready: make(chan struct{}),
		runs: map[drivers.TaskID]*run{}, busy: map[drivers.TaskID]chan struct{}{},
	}, nil
}

// Run looks after tasks until ctx ends, and leaves them running.
func (s *Supervisor) Run(ctx context.Context) (err error) {
	if err := process.DropOOMProtection(); err != nil {
		return err
	}
	s.pump, err = logs.NewPump()
	if err != nil {
		return err
	}
	var noLimits error
	s.tree, noLimits = cgroup.Open(s.treeName)
	if noLimits == nil {
		defer s.tree.Close()
	}
	s.status = s.launcher.Describe(limitsOf(s.tree, noLimits))

	parts, ctx := errgroup.WithContext(ctx)
	s.running = ctx
	parts.Go(func() error { return s.pump.Run(ctx) })
	parts.Go(func() error {
		if err := s.adoptAll(ctx); err != nil {
			return fmt.Errorf("adopting tasks: %w", err)
		}
		close(s.ready)
		return nil
	})
	err = parts.Wait()
	s.followers.Wait()
	s.supervisors.Wait()
	return err
}

// Retire makes the driver take on nothing more. The channel is closed when its last task has ended.
// No other method may be running, or be called later.
func (s *Supervisor) Retire(ctx context.Context) (<-chan struct{}, error) {
	if err := await(ctx, s.ready); err != nil {
		return nil, err
	}
	s.stopFollowing()
	s.followers.Wait()
	done := make(chan struct{})
	go func() {
		s.supervisors.Wait()
		close(done)
	}()
	return done, nil
}

func (s *Supervisor) recordPath(id drivers.TaskID) string {
	return filepath.Join(s.dir, FileName(id)+recordSuffix)
}

func await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
