package alloc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"caravan/alloc/taskenv"
	"caravan/drivers"
	"caravan/internal/redact"
	"caravan/model"
)

// startTries is how often a driver that gives no clear answer, as when its process dies, is asked for the same run.
const startTries = 5

// launch is one try at starting a task. It is done by a worker, so it holds a copy of all that it reads.
type launch struct {
	runner  *state // only for what never changes
	sandbox *sandbox
	storage *storage
	task    *task
	scope   taskenv.Scope
	number  int // of the run

	// The steps of preparation fill these in.
	volumes   map[string]model.HostVolume
	namespace *drivers.Sandbox // nil for the host's network
	templates []model.Template // with their paths resolved
	setup     *taskSetup

	// mayRun is set if the driver may have begun the run though it did not say so.
	mayRun bool
}

// startFailure is a failure to start a task.
type startFailure struct {
	kind  model.EventType
	err   error
	retry bool // the cause may pass, so the restart policy applies
}

func (f *startFailure) Error() string { return f.err.Error() }

func (l *launch) do(ctx context.Context) (drivers.Run, error) {
	if l.task.driver == nil {
		return drivers.Run{}, fmt.Errorf("this node does not have the driver %q", l.scope.Task.Driver)
	}
	if err := l.prepare(ctx); err != nil {
		return drivers.Run{}, err
	}
	spec, err := l.taskSpec()
	if err != nil {
		return drivers.Run{}, err
	}
	return l.callDriver(ctx, spec)
}

// callDriver has the driver start the run. Asking again for the same run is harmless.
func (l *launch) callDriver(ctx context.Context, spec drivers.TaskSpec) (run drivers.Run, err error) {
	if err := ctx.Err(); err != nil {
		return run, err
	}
	driver, unclear := l.task.driver, false
	_ = keepTrying(ctx, startTries, func() error { // err has the last answer
		run, err = driver.Start(ctx, spec, func(message string) { l.addEvent(EventDriver, message) })
		if _, refused := errors.AsType[*drivers.StartError](err); refused || err == nil {
			return nil
		}
		unclear = true
		return err
	})
	if unclear && err != nil {
		// If the run began after all, it is owed a graceful stop and its exit counts.
		ctx, cancel := context.WithTimeout(l.runner.workers.ctx, 10*time.Second)
		defer cancel()
		if latest, err := driver.Inspect(ctx, spec.ID); err == nil && latest.Number >= spec.Run {
			return latest, nil
		}
		l.mayRun = true
	}
	if err != nil {
		return run, driverFailure(EventDriverFailure, err)
	}
	return run, nil
}

func driverFailure(kind model.EventType, err error) *startFailure {
	refusal, refused := errors.AsType[*drivers.StartError](err)
	return &startFailure{kind: kind, err: err, retry: !refused || refusal.Retry}
}

// addEvent adds an event to the task.
func (l *launch) addEvent(kind model.EventType, message string) {
	message = l.redact(message)
	l.runner.workers.post(func() { l.runner.addEvent(l.task, kind, "%s", message) })
}

// redact hides the task's secrets in what a driver or a download has to say, which may quote settings made from them.
func (l *launch) redact(message string) string { return redact.Values(message, sensitive(l.scope)) }

func (l *launch) taskSpec() (drivers.TaskSpec, error) {
	a, task, env := l.scope.Alloc, l.scope.Task, taskenv.New(l.scope)
	mounts, err := mountsOf(l.scope, env, l.volumes)
	return drivers.TaskSpec{
		ID:        l.task.id,
		Run:       l.number,
		Job:       a.Job,
		Group:     a.Group,
		NodeName:  l.scope.Node.Name,
		Config:    env.ExpandConfig(task.Config),
		User:      task.User,
		Env:       env.List(),
		Resources: task.Resources,
		CoreIDs:   taskenv.Cores(a, task),
		Ports: slices.DeleteFunc(slices.Clone(a.Report.Grant.Ports), func(p model.PortBinding) bool {
			return p.Task != "" && p.Task != task.Name
		}),
		DNS:      expandDNS(env, a.GroupSpec().Network.DNS),
		Mounts:   mounts,
		Sandbox:  l.namespace,
		AllocDir: l.scope.AllocDir,
		Logs:     task.Logs,
	}, errors.Join(env.Err(), err)
}

func expandDNS(env taskenv.Env, dns *model.DNS) *model.DNS {
	if dns == nil {
		return nil
	}
	return &model.DNS{Servers: env.ExpandAll(dns.Servers), Searches: env.ExpandAll(dns.Searches), Options: env.ExpandAll(dns.Options)}
}
