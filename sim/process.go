package sim

import (
	"syscall"
	"time"

	"caravan/drivers"
	"caravan/model"
)

// Process is one run of a task, as it really went. The world's mutex guards what changes.
type Process struct {
	Node    *Node
	Job     model.JobKey
	Alloc   model.AllocID
	Index   int
	Started time.Time

	offer   *offer
	spec    drivers.TaskSpec
	program program
	boot    int
	done    chan struct{}
	// file holds the rows of its table, if it has storage.
	file  string
	table *table

	signalled, ended time.Time
	warned           bool // its pre-stop action has begun
	stoppedFor       model.Cause
	// restartedInTurn is set if it was stopped for a changed template.
	restartedInTurn bool
	fate            fate
	exit            model.Exit
	// orphaned is set once the plugin that could have collected its exit status has died.
	orphaned bool
}

// program is the config block of a simulated task.
type program struct {
	Edition int `json:"edition"`
	// RunsMS is how long it takes to finish, or zero if it never does.
	RunsMS int `json:"runs_ms"`
	// LingersMS is how long it takes to die of a signal.
	LingersMS int     `json:"lingers_ms"`
	Storage   Storage `json:"storage"`
}

// fate is how a process ended.
type fate string

const (
	running    fate = ""
	finished   fate = "finishes"
	failed     fate = "fails"
	killed     fate = "dies of the signal"
	poweredOff fate = "goes down with its machine"
)

// serving reports whether the process runs and has not been told to stop.
func (p *Process) serving() bool { return p.fate == running && p.signalled.IsZero() }

// String names the process by its alloc.
func (p *Process) String() string { return p.offer.String() }

// Spec returns what the driver was asked to start.
func (p *Process) Spec() drivers.TaskSpec { return p.spec }

// endIn has the process meet its fate after a while, unless it has met another by then.
func (p *Process) endIn(milliseconds int, how fate) {
	time.AfterFunc(time.Duration(milliseconds)*time.Millisecond, func() {
		p.Node.world.mu.Lock()
		defer p.Node.world.mu.Unlock()
		p.end(how)
	})
}

func (p *Process) end(how fate) {
	if p.fate != running {
		return
	}
	p.fate, p.ended = how, time.Now()
	p.writeRow(string(how))
	switch {
	case p.orphaned || how == poweredOff:
		p.exit.Unknown = true
	case how == failed:
		p.exit.Code = 1
	case how == killed:
		p.exit.Signal = int(syscall.SIGTERM)
	}
	close(p.done)
	p.Node.say("task %v %s", p, how)
}

// Fail has the process exit with an error, if it is still running.
func (p *Process) Fail() {
	p.Node.world.mu.Lock()
	defer p.Node.world.mu.Unlock()
	p.end(failed)
}

func (p *Process) run() drivers.Run {
	run := drivers.Run{Number: p.spec.Run, Started: p.Started}
	if p.fate != running {
		run.Exit, run.Ended = new(p.exit), p.ended
	}
	return run
}

// KillPlugin has the node's tasks outlive their parent, so that their exit statuses cannot be known.
func (n *Node) KillPlugin() {
	n.say("FAULT: its driver's process dies")
	n.world.mu.Lock()
	defer n.world.mu.Unlock()
	for _, p := range n.tasks {
		p.orphaned = p.orphaned || p.fate == running
	}
}

// Started lists every process that a job and its children have had, the oldest first.
func (w *World) Started(job string) []*Process {
	w.mu.Lock()
	defer w.mu.Unlock()
	return append([]*Process(nil), w.processes[keyOf(job)]...)
}

// Running lists the processes of a job and its children that run now, and have not been told to stop.
func (w *World) Running(job string) []*Process {
	w.mu.Lock()
	defer w.mu.Unlock()
	return filter(w.processes[keyOf(job)], (*Process).serving)
}

func filter[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
