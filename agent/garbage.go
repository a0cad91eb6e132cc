package agent

import (
	"context"
	"errors"

	"caravan/alloc/allocdir"
	"caravan/drivers"
	"caravan/gc"
	"caravan/model"
	"caravan/store"
)

// garbage is the node as its collector needs it.
type garbage struct{ agent *Agent }

func (g garbage) Alloc(id model.AllocID) (found gc.Alloc) {
	g.agent.store.Read(func(v *store.View) {
		switch report := v.Report(id); {
		case report != nil && !report.Ended.IsZero():
			found = gc.Alloc{Standing: gc.Ended, Job: report.Job, Cause: report.Cause, Ended: report.Ended}
		case report == nil && v.Alloc(id) == nil && !g.agent.admission.MayRun(v, id):
			found.Standing = gc.Orphan
		}
	})
	if found.Standing != gc.Live && g.agent.data.Holds(id) {
		found.Standing = gc.HoldsData
	}
	// While the store takes no writes, the runner's note may be all that a crash would leave of the alloc's end.
	if found.Standing != gc.Live && g.agent.store.Failure() != nil {
		found.Keep = allocdir.NoteFile
	}
	return found
}

func (g garbage) Garbage(ctx context.Context) (all []gc.Garbage, err error) {
	for name, driver := range g.agent.parts.Drivers {
		collector, ok := driver.(drivers.Collector)
		if !ok {
			continue
		}
		found, failure := collector.Garbage(ctx)
		err = errors.Join(err, failure)
		for _, item := range found {
			all = append(all, gc.Garbage{Driver: name, ID: item.ID, Description: item.Description, Bytes: item.Bytes, Due: item.Due})
		}
	}
	return all, err
}

func (g garbage) Collect(ctx context.Context, item gc.Garbage) error {
	return g.agent.parts.Drivers[item.Driver].(drivers.Collector).Collect(ctx, item.ID)
}
