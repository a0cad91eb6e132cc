package alloc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"caravan/alloc/taskenv"
	"caravan/drivers"
	"caravan/model"
)

// startTries is how often a driver that gives no clear answer, as when its process dies, is asked for the same run.
const startTries = 5

// launch is one try at starting a task. It is done by a helper, so it holds a copy of all that it reads.
type launch struct {
	runner *Runner
	task   *task
	scope  taskenv.Scope
	number int
	kit    *kit

	// unsure is set if the driver may have begun the run though it did not say so.
	unsure bool
}

// setback is a failure to start a task.
type setback struct {
	kind  model.EventType
	err   error
	retry bool // the cause may pass, so the restart policy applies
}

func (s *setback) Error() string { return s.err.Error() }

// startTasks starts the tasks whose turn or time has come.
func (r *Runner) startTasks() {
	for _, t := range r.tasks {
		if r.halting || !r.isWanted(t) {
			continue
		}
		ready := t.stage == waiting && mayStart(t, r.tasks) || t.stage == resting && r.due(t.state.NextStart)
		if ready && r.ground.stored {
			r.start(t)
		}
	}
}

func (r *Runner) scopeOf(t *task) taskenv.Scope {
	scope := taskenv.Scope{Alloc: r.alloc, Node: r.host.State(), AllocDir: r.dir.Path(), Address: r.report.Address}
	if t != nil {
		scope.Task, scope.Rendered = t.spec, t.kit.env()
		if driver, ok := t.driver.(drivers.Inheritor); ok {
			scope.Inherited = driver.Inherited
		}
		if t.spec.Identity != (model.Identity{}) {
			scope.Token = r.host.TaskToken(r.alloc, t.id.Name)
		}
	}
	return scope
}

func (r *Runner) newLaunch(t *task) *launch {
	return &launch{runner: r, task: t, scope: r.scopeOf(t), number: t.state.Run + 1, kit: t.kit}
}

func (r *Runner) start(t *task) {
	if t.spec.Restart.RenderTemplates {
		t.kit.drop()
	}
	t.stale = staleness{} // the new run reads its files afresh
	r.settleChanges(t)
	r.saveNote()
	t.enter(starting)
	l, broken := r.newLaunch(t), r.ground.broken
	t.interrupt = r.crew.spawnUntil(func(ctx context.Context) {
		var run drivers.Run
		err := broken
		if err == nil {
			run, err = l.do(ctx)
		}
		if !r.crew.post(func() { r.launched(l, run, err) }) {
			l.kit.discard()
		}
	})
}

// launched takes in the result of a launch.
func (r *Runner) launched(l *launch, run drivers.Run, err error) {
	t := l.task
	t.unsure = t.unsure || l.unsure
	r.report.Address = l.scope.Address
	if l.kit != t.kit {
		t.kit = l.kit
		r.keepKit(t)
	}
	if err == nil {
		r.started(t, run)
		r.watch(t)
		r.runFirstScripts(t)
		return
	}

	t.known = t.driver != nil
	if r.halting || !r.isWanted(t) {
		t.enter(waiting) // the launch was interrupted, which is no fault of the task's
		return
	}
	back, ok := errors.AsType[*setback](err)
	if !ok {
		back = &setback{kind: EventSetupFailure, err: err}
	}
	r.tell(t, back.kind, "%v", back.err)
	switch {
	case errors.Is(r.ground.broken, syscall.ENOSPC):
		// The disk filled up before the node could notice and refuse the alloc, which is no fault of the task's.
		r.end(model.CauseInterrupted)
		r.bury(t)
	case back.retry:
		r.failed(t, model.CauseTaskFailed)
	default:
		r.giveUp(t, model.CauseTaskFailed, "Trying again would not help")
	}
}

func (l *launch) do(ctx context.Context) (drivers.Run, error) {
	if l.task.driver == nil {
		return drivers.Run{}, fmt.Errorf("this node does not have the driver %q", l.scope.Task.Driver)
	}
	volumes, err := l.runner.openStorage(ctx, l.scope.Alloc, l.scope.Task.Hook != model.Poststop)
	if err != nil {
		return drivers.Run{}, err
	}
	sandbox, err := l.enterSandbox(ctx)
	if err != nil {
		return drivers.Run{}, driverSetback(EventSetupFailure, fmt.Errorf("making the alloc's network: %w", err))
	}
	if needsKit(l.scope.Task) && !l.kit.isKept() {
		if err := l.makeKit(ctx); err != nil {
			return drivers.Run{}, err
		}
	}
	l.scope.Rendered = l.kit.env()
	spec, err := l.taskSpec(sandbox, volumes)
	if err != nil {
		return drivers.Run{}, err
	}
	return l.ask(ctx, spec)
}

// ask has the driver start the run. Asking again for the same run is harmless.
func (l *launch) ask(ctx context.Context, spec drivers.TaskSpec) (run drivers.Run, err error) {
	if err := ctx.Err(); err != nil {
		return run, err
	}
	driver, unclear := l.task.driver, false
	_ = retry(ctx, startTries, func() error { // err has the last answer
		run, err = driver.Start(ctx, spec, func(message string) { l.tell(EventDriver, message) })
		if _, refused := errors.AsType[*drivers.StartError](err); refused || err == nil {
			return nil
		}
		unclear = true
		return err
	})
	if unclear && err != nil {
		// If the run began after all, it is owed a graceful stop and its exit counts.
		ctx, cancel := context.WithTimeout(l.runner.crew.ctx, 10*time.Second)
		defer cancel()
		if latest, err := driver.Inspect(ctx, spec.ID); err == nil && latest.Number >= spec.Run {
			return latest, nil
		}
		l.unsure = true
	}
	if err != nil {
		return run, driverSetback(EventDriverFailure, err)
	}
	return run, nil
}

func driverSetback(kind model.EventType, err error) *setback {
	refusal, refused := errors.AsType[*drivers.StartError](err)
	return &setback{kind: kind, err: err, retry: !refused || refusal.Retry}
}

// tell adds an event to the task.
func (l *launch) tell(kind model.EventType, message string) {
	l.runner.crew.post(func() { l.runner.tell(l.task, kind, "%s", message) })
}

// enterSandbox returns the alloc's network namespace, or nil if it uses the host's.
func (l *launch) enterSandbox(ctx context.Context) (*drivers.Sandbox, error) {
	if l.runner.sandbox == nil {
		return nil, nil
	}
	a, groupScope := l.scope.Alloc, l.scope
	groupScope.Task = nil
	network, env := a.GroupSpec().Network, taskenv.New(groupScope)
	sandbox, err := l.runner.sandbox.ensure(ctx, drivers.SandboxSpec{
		Alloc:    a.ID,
		Mode:     network.Mode,
		Hostname: env.Expand(network.Hostname),
		DNS:      expandDNS(env, network.DNS),
		Ports:    a.Report.Grant.Ports,
	})
	if err != nil {
		return nil, err
	}
	l.scope.Address = sandbox.Address
	return &sandbox, nil
}

func (l *launch) taskSpec(sandbox *drivers.Sandbox, volumes map[string]model.HostVolume) (drivers.TaskSpec, error) {
	a, task, env := l.scope.Alloc, l.scope.Task, taskenv.New(l.scope)
	mounts, err := mountsOf(l.scope, env, volumes)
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
		Sandbox:  sandbox,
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
