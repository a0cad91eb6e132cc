package alloc

import (
	"context"
	"errors"
	"io/fs"
	"syscall"

	"caravan/drivers"
	"caravan/model"
)

// starter starts the tasks whose turn has come. The slow part of each start is a launch.
type starter struct {
	*state

	supervisor *supervisor
	changes    changeHandler
	sandbox    *sandbox // nil if the group uses the host's network
	storage    *storage // nil if the group names none

	accepted  bool  // the alloc's acceptance is on disk
	folderErr error // why its folder could not be made
}

// storeAcceptance lets tasks start once what has been published is on disk.
func (s *starter) storeAcceptance() {
	s.workers.spawn(func(ctx context.Context) {
		err := keepTrying(ctx, forever, func() error {
			err := s.host.Sync(ctx, s.id)
			if err != nil && ctx.Err() == nil {
				s.workers.post(s.waitForDisk)
			}
			return err
		})
		s.workers.post(func() { s.accepted = err == nil })
	})
}

func (s *starter) waitForDisk() {
	for _, t := range s.tasks {
		if t.stage == waiting && t.spec.Hook != model.Poststop {
			s.addEvent(t, EventTaskSetup, "Waiting until the node can write to its disk")
		}
	}
}

// makeFolder makes the alloc's folder, and reports whether it is new. Every task's secrets folder is put in memory
// before any task starts, since a prestart task may write into another's.
func (s *starter) makeFolder(rebooted bool) (isNew bool) {
	s.node.queued.Add(1)
	defer s.node.queued.Add(-1)
	s.folderErr = s.node.inTurn(s.workers.ctx, func() (err error) {
		isNew, err = s.dir.Make(s.alloc.GroupSpec().Tasks)
		for _, t := range s.tasks {
			// A task that has run since the boot may have files there, which a new mount would hide.
			if err == nil && (t.state.Run == 0 || rebooted) {
				err = s.mountSecrets(t.spec)
			}
		}
		return err
	})
	return isNew
}

func (s *starter) mountSecrets(task *model.Task) error {
	if !s.node.mayMount.Load() {
		return nil
	}
	err := s.dir.MountSecrets(task.Name, task.Resources.SecretsMB)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	// Root in a container may lack the right to mount, and is then no better off than any other user.
	if s.node.mayMount.Swap(false) {
		s.node.config.Log.Warn("this agent may not mount, so tasks' secrets folders are on disk", "error", err)
	}
	return nil
}

// startDue starts the tasks whose turn or time has come.
func (s *starter) startDue() {
	for _, t := range s.tasks {
		if s.halting || !s.isWanted(t) {
			continue
		}
		ready := t.stage == waiting && mayStart(t, s.tasks) || t.stage == backingOff && s.due(t.state.NextStart)
		if ready && s.accepted {
			s.start(t)
		}
	}
}

func (s *starter) newLaunch(t *task) *launch {
	return &launch{
		runner: s.state, sandbox: s.sandbox, storage: s.storage,
		task: t, scope: s.scopeOf(t), number: t.state.Run + 1, setup: t.setup,
	}
}

func (s *starter) start(t *task) {
	if t.spec.Restart.RenderTemplates {
		t.setup.drop()
	}
	if !t.setup.isKept() {
		t.clearWaits()
	}
	t.pending = pendingChanges{} // the new run reads its files afresh
	s.changes.clearIfApplied(t)
	s.note.save()
	t.enter(starting)
	l, err := s.newLaunch(t), s.folderErr
	t.interrupt = s.workers.spawnUntil(func(ctx context.Context) {
		var run drivers.Run
		if err == nil {
			run, err = l.do(ctx)
		}
		if !s.workers.post(func() { s.launched(l, run, err) }) {
			l.setup.discard()
		}
	})
}

// launched takes in the result of a launch.
func (s *starter) launched(l *launch, run drivers.Run, err error) {
	t := l.task
	t.mayRun = t.mayRun || l.mayRun
	s.report.Address = l.scope.Address
	if l.setup != t.setup {
		s.keepSetup(t, l.setup)
	}
	if err == nil {
		s.supervisor.started(t, run)
		s.supervisor.watch(t)
		s.changes.queueFirstScripts(t)
		return
	}

	t.inDriver = t.driver != nil
	if !t.setup.isKept() {
		t.clearWaits()
	}
	if s.halting || !s.isWanted(t) {
		t.enter(waiting) // the launch was interrupted, which is no fault of the task's
		return
	}
	failure, ok := errors.AsType[*startFailure](err)
	if !ok {
		failure = &startFailure{kind: EventSetupFailure, err: err}
	}
	diskFull := errors.Is(s.folderErr, syscall.ENOSPC)
	s.record(t, model.TaskEvent{Type: failure.kind, Message: l.redact(failure.Error()), Unrecoverable: !failure.retry && !diskFull})
	switch {
	case diskFull:
		// The disk filled up before the node could notice and refuse the alloc, which is no fault of the task's.
		s.end(model.CauseInterrupted)
		t.markDead(s.now)
	case failure.retry:
		s.supervisor.failed(t, model.CauseTaskFailed)
	default:
		s.supervisor.giveUp(t, model.CauseTaskFailed, "Trying again would not help")
	}
}

// keepSetup serves a task's socket and follows its tokens and templates, until the setup is dropped.
func (s *starter) keepSetup(t *task, setup *taskSetup) {
	t.setup = setup
	setup.ctx, setup.cancel = context.WithCancel(s.workers.ctx)
	keep := func(work func()) {
		setup.workers.Add(1)
		s.workers.spawn(func(context.Context) {
			defer setup.workers.Done()
			work()
		})
	}
	if setup.listener != nil {
		keep(func() {
			defer setup.listener.Close()
			s.host.ServeTaskAPI(setup.ctx, setup.listener)
		})
	}
	if setup.credentials != nil {
		t.state.SigningKeys = setup.credentials.SigningKeys()
		keep(func() { s.changes.followCredentials(t, setup) })
	}
	if setup.templates != nil {
		keep(func() { s.changes.follow(t, setup) })
	}
}

// resume takes up what an earlier runner prepared for a task that is still running.
func (s *starter) resume(t *task) {
	l, ctx := s.newLaunch(t), s.workers.ctx
	if !s.report.Address.IsValid() && s.alloc.GroupSpec().Network.Mode == model.BridgeNetworking {
		if err := l.enterSandbox(ctx); err != nil {
			s.node.warn(s.id, "cannot find the alloc's network namespace", err)
		}
		s.report.Address = l.scope.Address
	}
	// A task that starts over is set up anew: it may have lost its secrets in a reboot that its driver has yet to notice.
	if !needsSetup(t.spec) || !s.isWanted(t) || t.kill.reason == killedToStartOver {
		return
	}
	l.setup = new(taskSetup)
	if err := errors.Join(l.resumeCredentials(), l.loadTemplates(ctx), l.listen(ctx)); err != nil {
		s.node.warn(s.id, "cannot restore all that a running task was given", err)
	}
	err := s.changes.catchUp(t, l.setup)
	s.keepSetup(t, l.setup)
	if ctx.Err() == nil {
		// The task is owed what changed while no runner was there, and what the last one did not get to tell it.
		possible := templateChanges(l.templates)
		if set := l.setup.credentials; set != nil {
			possible = append(possible, tokenChanges(set.Changes())...)
		}
		s.changes.changed(t, s.note.pendingOf(t, possible), err)
	}
}
