package drivers

import (
	"context"
	"errors"
)

// ErrCannotFreeze means that a driver has no way to hold its tasks still.
var ErrCannotFreeze = errors.New("its driver cannot freeze tasks")

// Freezer is a driver that can hold a task still. Both methods accept a task that is in that state already, or has ended.
type Freezer interface {
	// Freeze returns once none of the task's processes runs.
	Freeze(ctx context.Context, id TaskID) error
	Thaw(ctx context.Context, id TaskID) error
}

// Pauser is what the agent gets in place of a [Freezer]. An agent that dies could never call Thaw.
type Pauser interface {
	// Pause freezes a task, calls frozen, and thaws the task when ctx ends or its caller dies. It returns why it ended.
	Pause(ctx context.Context, id TaskID, frozen func()) error
}
