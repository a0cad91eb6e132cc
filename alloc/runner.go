package alloc

import (
	"cmp"
	"context"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"caravan/alloc/allocdir"
	"caravan/drivers/builtin"
	"caravan/internal/bell"
	"caravan/model"
)

// Runner runs one alloc. Its methods may be called from any goroutine, and before Run.
type Runner struct {
	node *Node
	host Host
	dir  allocdir.Dir
	id   model.AllocID

	orders  orders
	crew    crew
	sandbox *sandbox      // nil if the group uses the host's network
	storage *storage      // nil if the group names none
	over    chan struct{} // closed once nothing reads the crew's inbox
	watched atomic.Bool

	// The rest belongs to the goroutine of Run.
	agenda
	alloc     *model.Alloc // its Report is the one that the runner began with
	tasks     []*task
	services  []*service // those that are in the catalog
	report    model.Report
	published model.Report
	note      note
	ground    ground
	judging   time.Time // since when the present verdict has been awaited
	noDelay   bool
	halting   bool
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
}

// NewRunner returns the runner of an alloc that has been accepted and has not ended. Its Report is the first,
// or the last that is known from before the agent restarted. Its Stop is not acted on; call Stop for that.
func (n *Node) NewRunner(a *model.Alloc) *Runner {
	r := &Runner{
		node:      n,
		host:      n.config.Host,
		dir:       n.Dir(a.ID),
		id:        a.ID,
		orders:    orders{latest: order{alloc: a}, given: bell.New()},
		crew:      crew{inbox: make(chan func())},
		sandbox:   n.newSandbox(a),
		storage:   newStorage(a),
		over:      make(chan struct{}),
		alloc:     a,
		report:    *a.Report,
		published: *a.Report,
	}
	r.report.BootID = cmp.Or(r.report.BootID, n.config.BootID)
	r.report.Readers = a.GroupSpec().RawExecReaders(builtin.Traits) // the report may be from a release that had none
	for _, spec := range a.GroupSpec().Tasks {
		r.tasks = append(r.tasks, newTask(a, spec, n.config.Drivers[spec.Driver]))
	}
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

// HasWatched reports whether a task of the alloc has been running under this runner.
func (r *Runner) HasWatched() bool { return r.watched.Load() }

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
	r.crew.ctx, r.crew.dismiss = context.WithCancel(ctx)
	r.begin()
	r.loop()
	close(r.over)
	r.crew.disband()
	if err := ctx.Err(); err != nil {
		return err
	}
	return r.finish(ctx)
}

func (r *Runner) loop() {
	for r.crew.ctx.Err() == nil {
		r.advance()
		if r.isAtRest() {
			return
		}
		var alarm <-chan time.Time
		if !r.next.IsZero() {
			alarm = time.After(time.Until(r.next))
		}
		select {
		case report := <-r.crew.inbox:
			r.now = time.Now()
			report()
		case <-r.orders.given:
		case <-alarm:
		case <-r.crew.ctx.Done():
		}
	}
}

// advance does all that is due. The order matters: a service leaves the catalog, and the reason for a kill is
// written down, before any signal is sent.
func (r *Runner) advance() {
	r.agenda = agenda{now: time.Now()}
	r.obey(r.orders.read())
	r.limitRunTime()
	r.reactToTemplates()
	r.listServices()
	r.windDown()
	r.startTasks()
	r.unlistServices()
	r.judgeHealth()
	signals := r.dueSignals()
	r.saveNote()
	r.publish()
	for _, send := range signals {
		r.crew.spawn(send)
	}
}

func (r *Runner) obey(o order) {
	if o.alloc.Placement != r.alloc.Placement || o.alloc.Spec != r.alloc.Spec {
		r.update(o.alloc)
	}
	r.noDelay = o.stop.NoDelay
	if o.stop.Cause != "" {
		r.end(o.stop.Cause)
	}
	r.halting = o.halt
	if r.halting && r.alloc.Spec.Type.Finishes() {
		r.end(model.CauseInterrupted)
	}
}

func (r *Runner) update(a *model.Alloc) {
	if a.Deployment != r.alloc.Deployment {
		r.judging = r.now
	}
	r.alloc = &model.Alloc{Placement: a.Placement, Spec: a.Spec, Report: r.alloc.Report}
	for _, t := range r.tasks {
		t.spec = cmp.Or(a.GroupSpec().Task(t.id.Name), t.spec)
	}
}

func (r *Runner) limitRunTime() {
	limit := r.alloc.GroupSpec().MaxRunDuration
	if limit > 0 && r.hasBegun() && !r.isWindingDown() && r.due(r.report.Began.Add(limit)) {
		r.end(model.CauseTimedOut)
	}
}

// end binds the alloc to end. Only the first cause counts, and work that is done stays done.
func (r *Runner) end(cause model.Cause) {
	if r.report.Cause != "" {
		return
	}
	if !cause.Failure() && workIsDone(r.tasks) {
		cause = model.CauseFinished
	}
	r.report.Cause = cause
	r.note.edit().Cause = cause
}

func (r *Runner) hasBegun() bool { return !r.report.Began.IsZero() }

// isWindingDown reports whether no task but the poststop ones is wanted any more.
func (r *Runner) isWindingDown() bool { return r.report.Cause != "" || workIsDone(r.tasks) }

// isAtRest reports whether nothing runs, and nothing more will start under this runner.
func (r *Runner) isAtRest() bool {
	return every(r.tasks, func(t *task) bool {
		return t.stage == dead || r.halting && !t.isActive()
	})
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

// warn logs a fault that the alloc can live with.
func (r *Runner) warn(what string, err error) {
	r.node.config.Log.Warn(what, slog.String("alloc", model.Short(r.id)), slog.Any("error", err))
}
