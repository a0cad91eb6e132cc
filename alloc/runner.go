package alloc

import (
	"cmp"
	"context"
	"reflect"
	"sync"
	"time"

	"caravan/internal/bell"
	"caravan/model"
)

// Runner runs one alloc. Its methods may be called from any goroutine, and before Run.
type Runner struct {
	*state

	orders    orders
	published model.Report

	// Each part has one job, and uses only parts that are above it here.
	killer     killer
	supervisor *supervisor
	changes    changeHandler
	services   serviceRegistry
	starter    starter
}

// orders is what the agent has asked for. Only the latest counts, so asking never blocks.
type orders struct {
	mu     sync.Mutex
	latest order
	given  bell.Bell
}

type order struct {
	alloc *model.Alloc
	stop  model.Stop
	halt  bool
	turn  int
}

// NewRunner returns the runner of an alloc that has been accepted and has not ended. Its Report is the first,
// or the last that is known from before the agent restarted. Its Stop is not acted on; call Stop for that.
func (n *Node) NewRunner(a *model.Alloc) *Runner {
	s := &state{
		node: n, host: n.config.Host, dir: n.Dir(a.ID), id: a.ID, workers: newWorkers(),
		alloc: a, report: *a.Report, note: note{node: n, alloc: a.ID},
	}
	s.report.BootID = cmp.Or(s.report.BootID, n.config.BootID)
	for _, spec := range a.GroupSpec().Tasks {
		s.tasks = append(s.tasks, newTask(a, spec, n.config.Drivers[spec.Driver]))
	}
	r := &Runner{
		state: s, orders: orders{latest: order{alloc: a}, given: bell.New()}, published: *a.Report,
		killer: killer{s}, supervisor: &supervisor{state: s},
	}
	r.changes = changeHandler{state: s, killer: r.killer}
	r.services = serviceRegistry{state: s, killer: r.killer}
	r.starter = starter{state: s, supervisor: r.supervisor, changes: r.changes, sandbox: n.newSandbox(a), storage: newStorage(s)}
	return r
}

// Update gives the alloc a new version, deployment or canary flag, without disturbing its tasks.
func (r *Runner) Update(a *model.Alloc) { r.orders.give(func(o *order) { o.alloc = a }) }

// Stop ends the alloc. The first cause stands, but a later call can still skip the delays.
func (r *Runner) Stop(stop model.Stop) {
	r.orders.give(func(o *order) {
		o.stop = model.Stop{Cause: cmp.Or(o.stop.Cause, stop.Cause), NoDelay: o.stop.NoDelay || stop.NoDelay}
	})
}

// Halt stops the tasks gracefully because the machine is going off, after which Run returns. An unfinished
// batch alloc ends as interrupted. A service or system alloc does not end: its next runner starts it again.
func (r *Runner) Halt() { r.orders.give(func(o *order) { o.halt = true }) }

// GiveTurn lets the alloc go ahead with the restart that its report asks for under that number.
func (r *Runner) GiveTurn(turn int) { r.orders.give(func(o *order) { o.turn = turn }) }

// HasWatched reports whether a task of the alloc has been running under this runner.
func (r *Runner) HasWatched() bool { return r.supervisor.hasWatched.Load() }

func (o *orders) give(change func(*order)) {
	o.mu.Lock()
	change(&o.latest)
	o.mu.Unlock()
	o.given.Ring()
}

func (o *orders) read() order {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.latest
}

// Run returns nil once the alloc has ended or halted. If ctx ends first, it returns ctx's error and leaves the
// tasks as they are, for a later runner to adopt.
func (r *Runner) Run(ctx context.Context) error {
	r.workers.ctx, r.workers.cancel = context.WithCancel(ctx)
	r.begin()
	r.loop()
	r.workers.stop()
	if err := ctx.Err(); err != nil {
		return err
	}
	return r.finish(ctx)
}

// begin makes the alloc's folder while its acceptance goes to disk, and finds out what has happened so far.
func (r *Runner) begin() {
	r.now, r.judgedSince = time.Now(), time.Now()
	rebooted := r.report.BootID != r.node.config.BootID
	if rebooted {
		r.report.Services = nil
	}
	if !r.hasBegun() {
		r.services.reportUnlisted()
	}
	r.publish()
	r.starter.accepted = r.hasBegun() && !rebooted
	if !r.hasBegun() && !rebooted {
		r.starter.storeAcceptance()
	}

	isNew := r.starter.makeFolder(rebooted)
	if isNew && !r.hasBegun() && !rebooted || r.workers.ctx.Err() != nil {
		return
	}
	adoption{r.state, r.supervisor, r.killer, &r.starter, rebooted}.adopt()
	if rebooted && r.workers.ctx.Err() == nil {
		// Until the new boot is on disk, a later runner would take tasks that this one started for strays.
		r.report.BootID = r.node.config.BootID
		r.note.save()
		r.publish()
		r.starter.storeAcceptance()
	}
}

func (r *Runner) loop() {
	for r.workers.ctx.Err() == nil {
		r.advance()
		r.endPauseIfBusy()
		// It is over when nothing runs, and nothing more will start under this runner.
		if every(r.tasks, func(t *task) bool { return t.stage == dead || r.halting && !t.isActive() }) {
			return
		}
		var alarm <-chan time.Time
		if !r.next.IsZero() {
			alarm = time.After(time.Until(r.next))
		}
		select {
		case result := <-r.workers.inbox:
			r.now = time.Now()
			result()
		case <-r.orders.given:
		case <-alarm:
		case <-r.workers.ctx.Done():
		}
	}
}

// advance does all that is due. The order matters: a service leaves the catalog, and the reason for a kill is
// written down, before any signal is sent.
func (r *Runner) advance() {
	r.timer = timer{now: time.Now()}
	r.obey(r.orders.read())
	r.killer.limitRunTime()
	r.changes.applyDue()
	r.services.listNew()
	r.killer.windDown()
	r.starter.startDue()
	r.services.unlistOld()
	judgeHealth(r.state)
	judgeRestart(r.state, r.services.listed)
	signals := r.killer.dueSignals()
	r.note.save()
	r.publish()
	for _, send := range signals {
		r.workers.spawn(send)
	}
}

func (r *Runner) obey(o order) {
	if a := o.alloc; a.Placement != r.alloc.Placement || a.Spec != r.alloc.Spec {
		if a.Deployment != r.alloc.Deployment {
			r.judgedSince = r.now
		}
		r.alloc = &model.Alloc{Placement: a.Placement, Spec: a.Spec, Report: r.alloc.Report}
		for _, t := range r.tasks {
			t.spec = cmp.Or(a.GroupSpec().Task(t.id.Name), t.spec)
		}
	}
	r.noDelay, r.turnGiven = o.stop.NoDelay, o.turn
	if o.stop.Cause != "" {
		r.end(o.stop.Cause)
	}
	r.halting = o.halt
	if r.halting && r.alloc.Spec.Type.Finishes() {
		r.end(model.CauseInterrupted)
	}
}

// publish tells the host about the alloc if anything has changed.
func (r *Runner) publish() {
	r.report.Tasks = make([]model.TaskState, len(r.tasks))
	for i, t := range r.tasks {
		r.report.Tasks[i] = t.state
	}
	if reflect.DeepEqual(&r.report, &r.published) {
		return
	}
	r.report.Updated = r.now
	r.published = r.report
	r.host.Publish(new(r.report))
}

// finish stores the outcome, frees all that the alloc holds but its files, and only then says that it has ended.
func (r *Runner) finish(ctx context.Context) error {
	// If this fails, the note has the cause.
	if err := r.host.Sync(ctx, r.id); err != nil && ctx.Err() == nil {
		r.node.warn(r.id, "cannot store the alloc's outcome", err)
	}
	if r.report.Cause == "" || ctx.Err() != nil {
		return ctx.Err() // halted
	}
	var tasks []driverTask
	for _, t := range r.tasks {
		if t.inDriver {
			tasks = append(tasks, driverTask{t.id, t.driver, t.mayRun})
		}
	}
	_ = r.node.tearDown(ctx, r.id, tasks, r.starter.sandbox.makers()) // the alloc ends all the same
	if err := ctx.Err(); err != nil {
		return err
	}
	if r.starter.storage != nil {
		r.host.CloseStorage(r.id, r.report.Cause)
	}
	r.now = time.Now()
	r.report.Ended = r.now
	r.publish()
	return nil
}
