package agent

import (
	"context"
	"errors"
	"slices"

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
			if awaited(v, v.Alloc(id)) {
				found.Standing = gc.Awaited
			}
		case report == nil && v.Alloc(id) == nil && !g.agent.admission.MayRun(id):
			found.Standing = gc.Orphan
		}
	})
	return found
}

// awaited reports whether an ended alloc holds data that a successor, present or yet to be placed, is to take.
func awaited(v *store.View, ended *model.Alloc) bool {
	if ended == nil || !ended.Report.HoldsData() {
		return false
	}
	job := v.Job(ended.Job)
	if job == nil || job.Stopped {
		return false
	}
	if group := job.Group(ended.Group); group == nil || !group.Disk.Sticky && !group.Disk.Migrate {
		return false
	}
	heirs := slices.DeleteFunc(v.Allocs(ended.Job), func(a *model.Alloc) bool {
		holder := dataHolder(v, a)
		return holder == nil || holder.ID != ended.ID
	})
	if slices.ContainsFunc(heirs, func(a *model.Alloc) bool { return a.Report != nil && a.Report.HoldsData() }) {
		return false
	}
	switch ended.Cause() {
	case model.CauseFinished, model.CauseScaledDown, model.CauseDuplicate, model.CauseJobStopped:
		// Its slot has closed, unless something has been placed there since.
		return slices.ContainsFunc(heirs, func(a *model.Alloc) bool { return a.Listed() && !a.Ended() })
	default:
		return true
	}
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
