package alloc

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"caravan/alloc/allocdir"
	"caravan/alloc/taskenv"
	"caravan/drivers"
	"caravan/model"
)

// state is what the parts of a runner share.
type state struct {
	// These never change, so workers may use them too.
	node    *Node
	host    Host
	dir     allocdir.Dir
	id      model.AllocID
	workers *workers

	// The rest belongs to the runner's goroutine.
	timer
	alloc   *model.Alloc // its Report is the one that the runner began with
	tasks   []*task
	report  model.Report
	note    note
	noDelay bool
	halting bool
	// judgedSince is when the wait for the present verdict on the alloc's health began.
	judgedSince time.Time
	// turnGiven is the latest turn to restart that the alloc has been given.
	turnGiven int
	// endPause is set while the tasks are paused.
	endPause context.CancelCauseFunc
}

// task returns the task of that name, or nil.
func (s *state) task(name string) *task {
	if at := slices.IndexFunc(s.tasks, func(t *task) bool { return t.id.Name == name }); at >= 0 {
		return s.tasks[at]
	}
	return nil
}

func (s *state) hasBegun() bool { return !s.report.Began.IsZero() }

// isWindingDown reports whether no task but the poststop ones is wanted any more.
func (s *state) isWindingDown() bool { return s.report.Cause != "" || workIsDone(s.tasks) }

// isWanted reports whether the task still has a part to play.
func (s *state) isWanted(t *task) bool {
	if t.spec.Hook == model.Poststop && s.isWindingDown() {
		// Once the alloc is bound to end, it waits for one try but for no restart.
		return s.hasBegun() && !s.halting && (s.report.Cause == "" || t.stage != backingOff)
	}
	return !s.isWindingDown()
}

// end binds the alloc to end. Only the first cause counts, and work that is done stays done.
func (s *state) end(cause model.Cause) {
	if s.report.Cause != "" {
		return
	}
	if !cause.Failure() && workIsDone(s.tasks) {
		cause = model.CauseFinished
	}
	s.report.Cause = cause
	s.note.edit().Cause = cause
}

// fail fails a task and with it the alloc, which then kills whatever still runs.
func (s *state) fail(t *task, cause model.Cause, kind model.EventType, why string) {
	s.record(t, model.TaskEvent{Type: kind, Message: why, FailsTask: true})
	t.state.Failed = true
	s.end(cause)
}

// scopeOf returns what the references of a task resolve against or, for nil, those of the group.
func (s *state) scopeOf(t *task) taskenv.Scope {
	scope := taskenv.Scope{Alloc: s.alloc, Node: s.host.State(), AllocDir: s.dir.Path(), Address: s.report.Address}
	if t != nil {
		scope.Task, scope.Rendered = t.spec, t.setup.env()
		if driver, ok := t.driver.(drivers.Inheritor); ok {
			scope.Inherited = driver.Inherited
		}
		t.setup.addTo(&scope)
	}
	return scope
}

// argvIn resolves the references of a script that is to run in a task. That is done only as the script runs, so
// that it has the task's own variables, and among them those that the task's templates define.
func (s *state) argvIn(t *task, argv []string) []string {
	return taskenv.New(s.scopeOf(t)).ExpandAll(argv)
}

// ask has the runner's goroutine call a function, once it has adopted its tasks.
func (s *state) ask(ctx context.Context, question func() error) error {
	answer := make(chan error, 1)
	select {
	case s.workers.inbox <- func() { answer <- question() }:
		return <-answer
	case <-s.workers.unread:
		return model.Conflict.Errorf("alloc %s is not running", model.Short(s.id))
	case <-ctx.Done():
		return ctx.Err()
	}
}

// runningTasks returns the task of that name or, for an empty name, all that run. There is at least one.
func (s *state) runningTasks(name string) ([]*task, error) {
	if name != "" && s.task(name) == nil {
		return nil, s.noSuchTask(name)
	}
	tasks := slices.DeleteFunc(slices.Clone(s.tasks), func(t *task) bool {
		return t.stage != running || name != "" && t.id.Name != name
	})
	switch {
	case len(tasks) > 0:
		return tasks, nil
	case name == "":
		return nil, model.Conflict.Errorf("no task of alloc %s is running", model.Short(s.id))
	default:
		return nil, model.Conflict.Errorf("task %q of alloc %s is not running", name, model.Short(s.id))
	}
}

// runningTask is runningTasks for one task. The name may be empty if only one is running.
func (s *state) runningTask(name string) (*task, error) {
	tasks, err := s.runningTasks(name)
	switch {
	case err != nil:
		return nil, err
	case len(tasks) > 1:
		return nil, model.Invalid.Errorf("alloc %s runs several tasks; name one", model.Short(s.id))
	}
	return tasks[0], nil
}

func (s *state) noSuchTask(name string) error {
	return model.NotFound.Errorf("alloc %s has no task %q", model.Short(s.id), name)
}

// warn logs a fault that an alloc can live with.
func (n *Node) warn(id model.AllocID, what string, err error) {
	n.config.Log.Warn(what, slog.String("alloc", model.Short(id)), slog.Any("error", err))
}
