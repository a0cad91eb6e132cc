package api

import (
	"slices"
	"strconv"

	"caravan/agent/steward"
	"caravan/api/internal/render"
	"caravan/api/wire"
	"caravan/model"
	"caravan/store"
)

// forecast plans a change to a job, as plan does a submit. The change is "stop", or the version to revert to.
func (h browseHandlers) forecast(key model.JobKey, change string) (*wire.Forecast, error) {
	stop := change == "stop"
	number, err := strconv.ParseUint(change, 10, 64)
	if !stop && err != nil {
		return nil, model.Invalid.Errorf("the parameter forecast must be stop or a version, not %q", change)
	}
	version := store.Get(h.store, func(v *store.View) *model.Job {
		if stop {
			return v.Job(key)
		}
		versions := v.Versions(key)
		if at := slices.IndexFunc(versions, func(j *model.Job) bool { return j.Version == number }); at >= 0 {
			return versions[at]
		}
		return nil
	})
	if version == nil {
		return nil, model.NotFound.Errorf("job %s has no such version", key)
	}
	next := *version
	next.Stopped = stop
	preview, err := h.agent.Jobs().Plan(&steward.Submit{Job: &next, PreserveCounts: stop})
	if err != nil {
		return nil, err
	}
	forecast := &wire.Forecast{Steps: map[wire.Action]int{}, Counts: map[string]int{}}
	for _, step := range preview.Steps {
		forecast.Steps[render.StepAction(step)]++
	}
	for _, group := range preview.Job.Groups {
		forecast.Counts[group.Name] = group.Count
	}
	for _, short := range preview.Waiting {
		forecast.Unplaced += short.Count
	}
	return forecast, nil
}
