package api

import (
	"cmp"
	"slices"
	"strings"

	"caravan/api/internal/call"
	"caravan/api/internal/overview"
	"caravan/api/wire"
	"caravan/model"
	"caravan/store"
)

// browseHandlers serve the dashboard's compact lists.
type browseHandlers struct{ *backend }

func (h browseHandlers) browseAllocs(c *call.Call) error {
	window, windowErr := windowOf(c)
	wanted, stateErr := wantedStates(c.Text("state"))
	key, keyErr := tallyKey(c.Text("by"))
	if err := cmp.Or(windowErr, stateErr, keyErr); err != nil {
		return err
	}
	replicas, err := call.Query(c, h.store, allocTopics(), func(v *store.View) []overview.Replica {
		if job := c.Text("job"); job != "" {
			return overview.Replicas(v, v.Allocs(model.JobKey{Namespace: c.Namespace(), ID: job}), h.agent.Now())
		}
		return overview.Replicas(v, v.AllAllocs(), h.agent.Now())
	})
	if err != nil {
		return err
	}
	node, search := model.NodeID(c.Text("node")), strings.ToLower(c.Text("search"))
	replicas = slices.DeleteFunc(replicas, func(r overview.Replica) bool {
		found := search == "" || strings.HasPrefix(string(r.ID), search) || mentions(r.Name(), search) || mentions(r.NodeName, search)
		return !found || !c.Covers(r.Job.Namespace) || !c.HasPrefix(string(r.ID)) || node != "" && r.Node != node
	})
	return c.Reply(overview.AllocPage(replicas, wanted, key, window))
}

func (h browseHandlers) browseJobs(c *call.Call) error {
	window, windowErr := windowOf(c)
	outcome, outcomeErr := wantedOutcome(c.Text("outcome"))
	if err := cmp.Or(windowErr, outcomeErr); err != nil {
		return err
	}
	id, parent, search := c.Text("job"), c.Text("parent"), strings.ToLower(c.Text("search"))
	jobs, err := call.Query(c, h.store, append(jobsTopics(), store.KindDeployment.Topic()), func(v *store.View) []overview.JobHealth {
		return overview.GatherHealth(v, slices.DeleteFunc(v.Jobs(), func(job *model.Job) bool {
			named := job.Key.ID == id || id == "" && (job.Parent == parent || parent == "" && overview.Orphan(v, job))
			return !named || !c.Covers(job.Key.Namespace) || !mentions(job.Key.ID, search)
		}), h.agent.Now())
	})
	if err != nil {
		return err
	}
	if id == "" && parent == "" {
		jobs = slices.DeleteFunc(jobs, overview.JobHealth.Folded)
	}
	page := overview.JobPage(jobs, outcome, parent != "", window)
	if change := c.Text("forecast"); change != "" {
		if id == "" || len(jobs) != 1 {
			return model.Invalid.Errorf("a forecast is of one job, but the parameters job and namespace name %d", len(jobs))
		}
		page.Forecast, err = h.forecast(jobs[0].Key, change)
		if err != nil {
			return err
		}
	}
	return c.Reply(page)
}

func mentions(name, lowerCase string) bool { return strings.Contains(strings.ToLower(name), lowerCase) }

func windowOf(c *call.Call) (overview.Window, error) {
	window := overview.Window{Offset: int(c.Number("offset")), Limit: int(cmp.Or(c.Number("limit"), wire.MaxRows))}
	if window.Limit > wire.MaxRows {
		return window, model.Invalid.Errorf("the parameter limit must be at most %d, not %d", wire.MaxRows, window.Limit)
	}
	return window, c.Err()
}

func wantedStates(name string) (func(wire.AllocState) bool, error) {
	switch state := wire.AllocState(name); state {
	case "":
		return func(wire.AllocState) bool { return true }, nil
	case "live":
		return wire.AllocState.Live, nil
	case wire.Starting, wire.Healthy, wire.Failing, wire.Stopping, wire.Unknown, wire.Lost, wire.Failed, wire.Complete:
		return func(other wire.AllocState) bool { return other == state }, nil
	default:
		return nil, model.Invalid.Errorf(
			"there is no state %q: use live, starting, healthy, failing, stopping, unknown, lost, failed or complete", name)
	}
}

func wantedOutcome(name string) (wire.Outcome, error) {
	switch outcome := wire.Outcome(name); outcome {
	case "", wire.OutcomeLive, wire.OutcomeFailed, wire.OutcomeTimedOut, wire.OutcomeCutShort, wire.OutcomeStopped, wire.OutcomeSucceeded:
		return outcome, nil
	default:
		return "", model.Invalid.Errorf("there is no outcome %q: use live, failed, timed out, cut short, stopped or succeeded", name)
	}
}

func tallyKey(by string) (func(overview.Replica) string, error) {
	switch by {
	case "":
		return nil, nil
	case "node":
		return func(r overview.Replica) string { return string(r.Node) }, nil
	case "group":
		return func(r overview.Replica) string { return r.Group }, nil
	default:
		return nil, model.Invalid.Errorf("the parameter by must be node or group, not %q", by)
	}
}
