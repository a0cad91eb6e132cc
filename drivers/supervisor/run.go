package supervisor

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"caravan/drivers"
	"caravan/drivers/cgroup"
	"caravan/drivers/logs"
	"caravan/drivers/process"
	"caravan/model"
)

// errEnded answers a request that needs a running task.
var errEnded = model.Conflict.Errorf("the task is not running")

// run is one start of a task. Once it is shared, only its supervisor touches pipes and final.
type run struct {
	record Record
	env    []string        // nil if the run was adopted
	main   *process.Handle // nil if it was gone by the time of adoption
	cgroup *cgroup.Group   // nil if a process group is all that holds its processes
	pipes  []*logs.Pipe
	// entry is held to read while a command is being started in the run, and shuts when the run ends.
	entry sync.RWMutex
	// killedFor is the signal that SIGKILL has stood in for, if any. See [process.Handle.EscapesSignal].
	killedFor atomic.Int32

	done  chan struct{}
	final drivers.Run // set before done is closed
}

func (s *Supervisor) newRun(rec Record) *run {
	r := &run{record: rec, done: make(chan struct{})}
	if rec.Cgroup != nil && s.tree != nil {
		r.cgroup = s.tree.Group(*rec.Cgroup)
	}
	return r
}

func (r *run) running() bool {
	select {
	case <-r.done:
		return false
	default:
		return r.main != nil
	}
}

// current never reports as running a run whose process is known to be gone.
func (r *run) current(ctx context.Context) (drivers.Run, error) {
	if r.running() {
		return drivers.Run{Number: r.record.Number, Started: r.record.Started}, nil
	}
	return r.wait(ctx)
}

func (r *run) wait(ctx context.Context) (drivers.Run, error) {
	if err := await(ctx, r.done); err != nil {
		return drivers.Run{}, err
	}
	return r.final, nil
}

func (r *run) signal(signal syscall.Signal) error {
	if r.main == nil {
		return nil
	}
	escapes, err := r.main.EscapesSignal(signal)
	if escapes {
		r.killedFor.CompareAndSwap(0, int32(signal))
		signal = syscall.SIGKILL
	}
	return errors.Join(err, r.main.Signal(signal))
}

// asSignalled returns the exit that a process would have had, had it not been killed in place of being signalled.
func (r *run) asSignalled(exit model.Exit) model.Exit {
	if signal := int(r.killedFor.Load()); signal != 0 && exit == (model.Exit{Code: 128 + int(syscall.SIGKILL), Signal: int(syscall.SIGKILL)}) {
		return model.Exit{Code: 128 + signal, Signal: signal}
	}
	return exit
}

func (r *run) kill(ctx context.Context) error {
	if err := r.signal(syscall.SIGKILL); err != nil {
		return err
	}
	return await(ctx, r.done)
}

func (r *run) finish(rec Record) {
	rec.Exit = new(r.asSignalled(*rec.Exit)) // an earlier plugin may have collected it
	r.final = rec.public()
	close(r.done)
}

// letGo closes what this process holds of the run.
func (r *run) letGo() {
	for _, pipe := range r.pipes {
		pipe.Detach()
	}
	r.pipes = nil
	if r.main != nil {
		r.main.Close()
	}
}

// supervise sees a run to its end, unless the driver stops first. rec is what is on disk of it.
func (s *Supervisor) supervise(r *run, rec Record) {
	defer r.letGo()
	if r.main != nil && r.main.Wait(s.running) != nil {
		return
	}
	if rec.Exit == nil {
		// This goes to disk before anything slow, since nobody can collect the status again.
		rec.Exit, rec.Ended = new(r.asSignalled(r.collect())), time.Now()
		if rec.Exit.OOMKilled {
			usage, _ := r.cgroup.Usage() // a kernel that keeps no peak gives zero
			rec.PeakMemory = usage.PeakMemory
		}
		s.save(rec)
	}
	r.entry.Lock() // for good
	err := s.clear(r)
	if s.running.Err() != nil {
		return
	} else if err != nil {
		s.log.Error("a task's processes or cgroup could not be removed", "task", FileName(rec.ID), "error", err)
	}
	rec.Settled = true
	s.save(rec)
	r.finish(rec)
}

func (s *Supervisor) save(rec Record) {
	if err := rec.Write(s.recordPath(rec.ID)); err != nil {
		s.log.Error("a task's record could not be written", "task", FileName(rec.ID), "error", err)
	}
}

func (r *run) collect() model.Exit {
	if r.main == nil {
		return model.Exit{Unknown: true}
	}
	r.main.KillGroup()
	exit := r.main.Collect()
	// The code also stands for a shell that passes on the fate of its child.
	if exit.Code == 128+int(syscall.SIGKILL) && r.cgroup != nil {
		exit.OOMKilled = r.cgroup.OOMKilled()
	}
	return exit
}

// clear ends what is left of a run's processes, stores the last of their output, and removes its FIFOs.
func (s *Supervisor) clear(r *run) (err error) {
	if r.cgroup != nil {
		err = r.cgroup.Destroy(s.running)
	} else {
		err = process.KillAll(s.running, r.memberPIDs)
	}
	if s.running.Err() == nil {
		s.closeOutput(r)
	}
	return err
}

// members finds the processes of a run that has no cgroup, by their process group or their environment. A daemon
// leaves the group. And without a handle on the main process, the group's number may have passed to a stranger.
func (r *run) members() ([]process.Info, error) {
	return process.Find(func(p process.Info) bool {
		if r.main != nil && p.Group == r.main.PID {
			return true
		}
		if p.Start < r.record.Main.Start {
			return false
		}
		env, _ := process.Environ(p.PID) // one that we cannot read is not one that we can kill
		return slices.Contains(env, r.record.Marker())
	})
}

func (r *run) memberPIDs() (pids []int, err error) {
	members, err := r.members()
	for _, member := range members {
		pids = append(pids, member.PID)
	}
	return pids, err
}
