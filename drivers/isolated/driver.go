// Package isolated is the exec driver. It runs a task as a process of the host that has its own view of files, processes
// and IPC objects, and no more privileges than its user.
//
// No helper stands beside a task. A thread of the plugin builds the task's mounts in a new namespace, forks the task, and
// ends. The task is then PID 1 of its own PID namespace, and its mounts go when its last process does.
package isolated

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"caravan/drivers"
	"caravan/drivers/process"
	"caravan/drivers/supervisor"
	"caravan/internal/servicedns"
	"caravan/model"
)

// Options is what a driver is made from.
type Options struct {
	Node     model.NodeID
	Settings Settings
	// SystemFolders maps the host's paths to where tasks see them. If it is empty they see the usual ones.
	SystemFolders map[string]string
	// Private lists the absolute paths that no task may see, whatever it is shown.
	Private []string
}

// Driver is the exec driver.
type Driver struct {
	*supervisor.Supervisor
	resolvers *resolvers
	resumed   chan struct{} // closed once adopted tasks have their resolvers again
}

// New returns a driver that keeps its records and FIFOs in dir.
func New(dir string, options Options, log *slog.Logger) (*Driver, error) {
	policy, err := options.Settings.compile()
	if err != nil {
		return nil, err
	}
	d := &Driver{resolvers: newResolvers(options.Node, log), resumed: make(chan struct{})}
	l := &launcher{options: options, policy: policy, scratch: dir, resolvers: d.resolvers}
	d.Supervisor, err = supervisor.New(dir, options.treeName(), l, log)
	return d, err
}

func (o Options) treeName() string { return string(o.Node) + "-exec" }

// Run looks after tasks until ctx ends, and leaves them running.
func (d *Driver) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer close(d.resumed)
		for _, rec := range d.Running(ctx) {
			d.resolvers.resume(rec)
		}
	}()
	err := d.Supervisor.Run(ctx)
	cancel()
	<-d.resumed
	d.resolvers.close()
	return err
}

// Retire implements [plugin.Parent]. Lookups pass to the successor, since only that is told of changes to the catalog.
func (d *Driver) Retire(ctx context.Context) (<-chan struct{}, error) {
	<-d.resumed
	d.resolvers.close()
	return d.Supervisor.Retire(ctx)
}

// Destroy implements [drivers.Driver].
func (d *Driver) Destroy(ctx context.Context, id drivers.TaskID) error {
	if err := d.Supervisor.Destroy(ctx, id); err != nil {
		return err
	}
	<-d.resumed
	d.resolvers.release(id)
	return nil
}

// UpdateCatalog implements [plugin.Resolver].
func (d *Driver) UpdateCatalog(update servicedns.Update) { d.resolvers.catalog.Apply(update) }

// Status returns the status that a driver with these options would have, without making one.
func (o Options) Status() model.DriverStatus { return o.describe(supervisor.TryLimits(o.treeName())) }

func (o Options) describe(limits supervisor.Limits) model.DriverStatus {
	if err := o.obstacle(limits); err != nil {
		return model.DriverStatus{Description: err.Error()}
	}
	return model.DriverStatus{Detected: true, Healthy: true, Description: "Healthy", Attributes: map[string]string{
		"driver.exec": "1", "driver.exec.limits": limits.Kind,
	}}
}

// obstacle returns the reason why this node cannot run exec tasks, if there is one.
func (o Options) obstacle(limits supervisor.Limits) error {
	switch {
	case o.Settings.Enabled != nil && !*o.Settings.Enabled:
		return errors.New("disabled in the agent's config")
	case os.Geteuid() != 0:
		return errors.New("needs an agent that runs as root; raw_exec does not")
	case limits.Missing != nil:
		return fmt.Errorf("needs cgroups: %w", limits.Missing)
	case errors.Is(unix.MountSetattr(-1, "", 0, &unix.MountAttr{}), unix.ENOSYS):
		return errors.New("needs Linux 5.12 or later")
	case inUserNamespace():
		return errors.New("needs to be root of the whole machine, which it is not in an unprivileged container")
	}
	overlay, err := unix.Fsopen("overlay", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return fmt.Errorf("needs the right to mount, and the kernel's overlay filesystem: %w", err)
	}
	return unix.Close(overlay)
}

func inUserNamespace() bool {
	const everyUser = "0 0 4294967295"
	mapping, err := process.ReadKernelFile("/proc/self/uid_map") // a kernel without user namespaces lacks the file
	return err == nil && strings.Join(strings.Fields(mapping), " ") != everyUser
}
