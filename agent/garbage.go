package agent

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"caravan/alloc/allocdir"
	"caravan/alloc/taskenv"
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
		found, failure := collector.Garbage(ctx, g.wantedConfigs(name))
		err = errors.Join(err, failure)
		for _, item := range found {
			all = append(all, gc.Garbage{Driver: name, ID: item.ID, Description: item.Description, Bytes: item.Bytes, Due: item.Due})
		}
	}
	return all, err
}

// wantedConfigs returns the configs of a driver's tasks in the current and the last stable version of each job that is
// not stopped. A restart or a revert then needs no registry.
func (g garbage) wantedConfigs(driver model.DriverName) (configs []json.RawMessage) {
	var versions []*model.Job
	g.agent.store.Read(func(v *store.View) {
		for _, job := range v.Jobs() {
			if job.Stopped || job.Parent != "" { // a child needs what its parent does
				continue
			}
			versions = append(versions, job)
			if job.Stable {
				continue
			}
			history := v.Versions(job.Key)
			if at := slices.IndexFunc(history, func(version *model.Job) bool { return version.Stable }); at >= 0 {
				versions = append(versions, history[at])
			}
		}
	})
	node := g.agent.state()
	for _, job := range versions {
		for _, group := range job.Groups {
			for _, task := range group.Tasks {
				if task.Driver == driver {
					configs = append(configs, taskenv.ConfigOn(node, job, group, task))
				}
			}
		}
	}
	return configs
}

func (g garbage) Collect(ctx context.Context, item gc.Garbage) error {
	return g.agent.parts.Drivers[item.Driver].(drivers.Collector).Collect(ctx, item.ID)
}
