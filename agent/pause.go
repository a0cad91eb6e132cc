package agent

import (
	"context"

	"caravan/model"
)

// Pause freezes the tasks of an alloc on this node, as [alloc.Runner.Pause] does.
func (a *Agent) Pause(ctx context.Context, id model.AllocID) (paused context.Context, resume func(), err error) {
	runner := a.Runner(ctx, id)
	if runner == nil {
		return nil, nil, model.Conflict.Errorf("alloc %s is starting or ending; try again in a moment", model.Short(id))
	}
	return runner.Pause(ctx)
}
