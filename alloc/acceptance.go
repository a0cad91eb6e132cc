package alloc

import (
	"context"

	"caravan/model"
)

// ground is what all of an alloc's tasks need before they can start.
type ground struct {
	stored bool  // the alloc's acceptance is on disk
	broken error // why its folder could not be made
}

// storeAcceptance waits until what has been published is on disk.
func (r *Runner) storeAcceptance() {
	r.crew.spawn(func(ctx context.Context) {
		err := retry(ctx, forever, func() error {
			err := r.host.Sync(ctx, r.id)
			if err != nil && ctx.Err() == nil {
				r.crew.post(func() { r.tellWaiting(EventTaskSetup, "Waiting until the node can write to its disk") })
			}
			return err
		})
		r.crew.post(func() { r.ground.stored = err == nil })
	})
}

// tellWaiting adds an event to the tasks that are about to start.
func (r *Runner) tellWaiting(kind model.EventType, message string) {
	for _, t := range r.tasks {
		if t.stage == waiting && t.spec.Hook != model.Poststop {
			r.tell(t, kind, "%s", message)
		}
	}
}
