// Package drivers says what it takes to run tasks, and hosts each way of doing so in a plugin process that
// outlives the agent.
package drivers

import (
	"context"
	"errors"
	"io"
	"syscall"

	"caravan/model"
)

// ErrUnknownTask means that the driver has no record of a task: it was never started, or has been destroyed.
var ErrUnknownTask = errors.New("the driver does not know this task")

// Driver runs tasks. Its records outlive the agent and the driver's own process, so every method accepts
// being called again for work that is already done.
type Driver interface {
	// Status returns the driver's status as soon as it differs from the given one.
	Status(ctx context.Context, known model.DriverStatus) (model.DriverStatus, error)

	// Start begins run number spec.Run of a task, and describes slow steps to progress. If that run has
	// already begun, Start returns it as it is now. A *StartError says whether trying again can help.
	Start(ctx context.Context, spec TaskSpec, progress func(message string)) (Run, error)
	// Inspect returns the latest run of a task, counting one that is being started, or ErrUnknownTask.
	Inspect(ctx context.Context, id TaskID) (Run, error)
	// Wait returns the latest run once it has ended, none of its processes is left, and its output is in the
	// log files. It rides out the death of the driver's process.
	Wait(ctx context.Context, id TaskID) (Run, error)
	// Signal sends a signal to the task's main process. Zero stands for the driver's signal for stopping.
	Signal(ctx context.Context, id TaskID, signal syscall.Signal) error
	// Kill ends all of the task's processes at once.
	Kill(ctx context.Context, id TaskID) error
	// Destroy kills the task if need be, and frees and forgets all that the driver holds for it.
	Destroy(ctx context.Context, id TaskID) error
	// Tasks lists the tasks that have been started and not destroyed.
	Tasks(ctx context.Context) ([]TaskID, error)

	// Stats reads what a running task uses now.
	Stats(ctx context.Context, id TaskID) (Stats, error)
	// Exec runs a command inside a running task until it ends or ctx does.
	Exec(ctx context.Context, id TaskID, command Command) (model.Exit, error)
}

// Preparer is a driver that has slow or fallible work to do before a start, such as pulling an image, which it can do
// while the task's predecessor still runs.
type Preparer interface {
	// Prepare does that work and starts nothing. It reports progress and fails as Start does, also for a setting that the
	// node refuses. It holds nothing that would have to be freed, and can be called again. The task's Start then needs
	// no network, unless the driver's process has been replaced in between.
	//
	// The spec needs only its Config. Without an AllocDir, whatever rests on a file of the alloc is left to Start.
	Prepare(ctx context.Context, spec TaskSpec, progress func(message string)) error
}

// StartError is a failure to start a task.
type StartError struct {
	Message string
	// Retry is set if the cause may pass, so that the task's restart policy applies.
	Retry bool
}

// Error returns the message.
func (e *StartError) Error() string { return e.Message }

// Command is a program to run inside a task, and its streams. Nil streams are empty or discarded.
type Command struct {
	Argv   []string
	TTY    bool // output then all goes to Stdout
	Stdin  io.Reader
	Stdout io.Writer
	Stderr io.Writer
	Resize <-chan TerminalSize
}

// TerminalSize is a terminal's size in characters.
type TerminalSize struct{ Width, Height uint16 }

// Inheritor is a driver whose tasks have variables besides those of TaskSpec.Env, such as the agent's own HOME.
type Inheritor interface {
	// Inherited returns those variables as NAME=value, so that the task's settings and templates can refer to them.
	Inherited(task *model.Task) []string
}
