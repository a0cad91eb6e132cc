package alloc

import (
	"context"
	"fmt"

	"caravan/model"
)

// fetchTries is how often the data of a previous alloc is asked for, before the new one starts without it.
const fetchTries = 8

// ground is what all of an alloc's tasks need before they can start.
type ground struct {
	stored     bool               // the alloc's acceptance is on disk
	broken     error              // why its folder could not be made
	inheriting context.CancelFunc // set while the previous alloc's data is awaited
}

// abandon stops waiting for the previous alloc's data.
func (g *ground) abandon() {
	if g.inheriting != nil {
		g.inheriting()
	}
}

// isGroundReady reports whether tasks may start, and sets about what is lacking.
func (r *Runner) isGroundReady() bool {
	disk := r.alloc.GroupSpec().Disk
	inherits := (disk.Sticky || disk.Migrate) && r.alloc.Previous != ""
	if !inherits || r.report.HoldsData() || r.ground.broken != nil {
		return r.ground.stored
	}
	if r.ground.stored && r.ground.inheriting == nil {
		r.inherit()
	}
	return false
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

// inherit takes over the data of the alloc that this one replaces. As in Nomad, that is a best effort.
func (r *Runner) inherit() {
	a := r.alloc
	r.tellWaiting(EventTaskSetup, fmt.Sprintf("Waiting for alloc %s to end and hand over its data", model.Short(a.Previous)))
	r.ground.inheriting = r.crew.spawnUntil(func(ctx context.Context) {
		err := r.takeData(ctx, a)
		abandoned := ctx.Err() != nil
		r.crew.post(func() {
			r.ground.abandon()
			r.ground.inheriting = nil
			if abandoned && err != nil {
				return
			}
			r.note.edit().Inherited, r.report.Inherited = true, true
			if err != nil {
				r.tellWaiting(EventTaskSetup, "Starting without the previous alloc's data: "+err.Error())
			}
		})
	})
}

func (r *Runner) takeData(ctx context.Context, a *model.Alloc) error {
	group := a.GroupSpec()
	previous, err := r.host.Previous(ctx, a)
	switch {
	case err != nil || previous == nil:
		return err
	case previous.Node == a.Node:
		return r.dir.TakeOver(r.node.Dir(previous.ID), group.Tasks)
	case !group.Disk.Migrate:
		return nil
	}
	return retry(ctx, fetchTries, func() error { return r.fetchData(ctx, previous, group.Tasks) })
}

func (r *Runner) fetchData(ctx context.Context, previous *model.Alloc, tasks []*model.Task) error {
	stream, err := r.host.FetchData(ctx, previous)
	if err != nil {
		return err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { stream.Close() })()
	return r.dir.Import(stream, tasks)
}
