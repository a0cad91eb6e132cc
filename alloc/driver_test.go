package alloc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"time"

	"caravan/drivers"
	"caravan/model"
)

// act is how a scripted task behaves in one run.
type act struct {
	lasts    time.Duration // zero for until it is killed
	exit     model.Exit
	stubborn bool          // it ignores the signal to stop; otherwise it exits with 0
	pulls    time.Duration // how long Start takes
	fails    error         // what Start returns
	begins   bool          // the run begins although Start fails
}

// scripted is a driver whose tasks are timers. It writes what happens to them in the world's diary.
type scripted struct {
	world *world

	mu        sync.Mutex
	acts      map[string][]act // by task; the last one repeats
	processes map[drivers.TaskID]*process
	specs     map[string]drivers.TaskSpec
	sandboxed bool
	down      bool
	execExit  model.Exit
}

type process struct {
	drivers.Run
	act   act
	ended chan struct{}
	timer *time.Timer
}

var errDriverDown = errors.New("the driver is down")

func (d *scripted) locked(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

func (d *scripted) Start(ctx context.Context, spec drivers.TaskSpec, progress func(string)) (drivers.Run, error) {
	d.world.checkMayStart(spec)
	var next act
	d.locked(func() {
		if acts := d.acts[spec.ID.Name]; len(acts) > 0 {
			next, d.acts[spec.ID.Name] = acts[0], acts[min(1, len(acts)-1):]
		}
	})
	if next.pulls > 0 {
		progress("Pulling")
		select {
		case <-time.After(next.pulls):
		case <-ctx.Done():
			return drivers.Run{}, ctx.Err()
		}
	}
	if next.fails != nil && !next.begins {
		return drivers.Run{}, next.fails
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if p := d.processes[spec.ID]; p != nil && p.Number >= spec.Run {
		return p.Run, next.fails
	} else if p != nil && p.Exit == nil {
		d.world.t.Errorf("run %d of %s starts beside run %d", spec.Run, spec.ID.Name, p.Number)
	}
	p := &process{Run: drivers.Run{Number: spec.Run, Started: time.Now()}, act: next, ended: make(chan struct{})}
	d.processes[spec.ID], d.specs[spec.ID.Name] = p, spec
	d.world.log("start %s", spec.ID.Name)
	if next.lasts > 0 {
		p.timer = time.AfterFunc(next.lasts, func() { d.locked(func() { p.end(next.exit) }) })
	}
	return p.Run, next.fails
}

func (p *process) end(exit model.Exit) {
	if p.Exit == nil {
		p.Exit, p.Ended = &exit, time.Now()
		close(p.ended)
	}
	if p.timer != nil {
		p.timer.Stop()
	}
}

func (d *scripted) with(id drivers.TaskID, use func(*process)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch p := d.processes[id]; {
	case d.down:
		return errDriverDown
	case p == nil:
		return drivers.ErrUnknownTask
	default:
		use(p)
		return nil
	}
}

func (d *scripted) Inspect(_ context.Context, id drivers.TaskID) (run drivers.Run, err error) {
	err = d.with(id, func(p *process) { run = p.Run })
	return run, err
}

func (d *scripted) Wait(ctx context.Context, id drivers.TaskID) (drivers.Run, error) {
	var ended chan struct{}
	if err := d.with(id, func(p *process) { ended = p.ended }); err != nil {
		return drivers.Run{}, err
	}
	select {
	case <-ended:
		return d.Inspect(ctx, id)
	case <-ctx.Done():
		return drivers.Run{}, ctx.Err()
	}
}

func (d *scripted) Signal(_ context.Context, id drivers.TaskID, signal syscall.Signal) error {
	return d.with(id, func(p *process) {
		if signal != 0 {
			d.world.log("%v %s", signal, id.Name)
			return
		}
		d.world.checkMayKill(id, p.Number)
		d.world.log("signal %s", id.Name)
		if !p.act.stubborn {
			p.end(model.Exit{})
		}
	})
}

func (d *scripted) Kill(_ context.Context, id drivers.TaskID) error {
	return d.with(id, func(p *process) {
		d.world.checkMayKill(id, p.Number)
		d.world.log("kill %s", id.Name)
		p.end(model.Exit{Code: 137, Signal: 9})
	})
}

func (d *scripted) Destroy(_ context.Context, id drivers.TaskID) error {
	return d.with(id, func(p *process) {
		d.world.checkMayForget(id)
		p.end(model.Exit{Code: 137, Signal: 9})
		delete(d.processes, id)
	})
}

func (d *scripted) Exec(_ context.Context, id drivers.TaskID, command drivers.Command) (exit model.Exit, err error) {
	err = d.with(id, func(*process) {
		d.world.log("exec %s", strings.Join(command.Argv, " "))
		exit = d.execExit
		if command.Stdout != nil {
			fmt.Fprint(command.Stdout, "output")
		}
	})
	return exit, err
}

func (d *scripted) Stats(_ context.Context, id drivers.TaskID) (stats drivers.Stats, err error) {
	err = d.with(id, func(p *process) { stats.UserCPU = time.Since(p.Started) })
	return stats, err
}

func (d *scripted) Status(context.Context, model.DriverStatus) (model.DriverStatus, error) {
	return model.DriverStatus{}, errors.ErrUnsupported
}

func (d *scripted) Tasks(context.Context) (ids []drivers.TaskID, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.down {
		return nil, errDriverDown
	}
	for id := range d.processes {
		ids = append(ids, id)
	}
	return ids, nil
}

func (d *scripted) CreateSandbox(context.Context, drivers.SandboxSpec) (drivers.Sandbox, error) {
	d.locked(func() { d.sandboxed = true })
	return drivers.Sandbox{NetNS: "/run/netns/test", Address: netip.MustParseAddr("172.26.64.2")}, nil
}

func (d *scripted) DestroySandbox(context.Context, model.AllocID) error {
	d.locked(func() { d.sandboxed = false })
	return nil
}

// endAll ends the tasks that have one of the names, or all of them.
func (d *scripted) endAll(exit model.Exit, name string) {
	d.locked(func() {
		for id, p := range d.processes {
			if cmp.Or(name, id.Name) == id.Name {
				p.end(exit)
			}
		}
	})
}

// spec returns what a task was last started with.
func (d *scripted) spec(name string) (spec drivers.TaskSpec) {
	d.locked(func() { spec = d.specs[name] })
	return spec
}
