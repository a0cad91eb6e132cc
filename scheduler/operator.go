package scheduler

import (
	"slices"

	"caravan/model"
)

// Promote promotes the canaries of the named groups, or of all if none is named. The next [Reconcile] acts on it.
func Promote(in Input, id model.DeploymentID, groups []string) (*model.Deployment, error) {
	d, err := in.editDeployment(id, "promote")
	if err != nil {
		return nil, err
	}
	for _, name := range groups {
		if rolloutOf(d, name) == nil {
			return nil, model.Invalid.Errorf("deployment %s has no group %q", model.Short(id), name)
		}
	}
	promoted := false
	for i := range d.Groups {
		rollout := &d.Groups[i]
		if rollout.DesiredCanaries == 0 || rollout.Promoted || len(groups) > 0 && !slices.Contains(groups, rollout.Group) {
			continue
		}
		healthy := count(in.Allocs, func(a *model.Alloc) bool {
			return slices.Contains(rollout.Canaries, a.ID) && a.Cause() == "" && a.Health() == model.Healthy
		})
		if healthy < rollout.DesiredCanaries {
			return nil, model.Conflict.Errorf("group %q has %d/%d healthy canaries: promote it when all are healthy",
				rollout.Group, healthy, rollout.DesiredCanaries)
		}
		rollout.Promoted, promoted = true, true
	}
	if !promoted {
		return nil, model.Conflict.Errorf("deployment %s has no canaries to promote", model.Short(id))
	}
	return d, nil
}

// Pause pauses or resumes a deployment. Its progress deadlines begin anew when it is resumed.
func Pause(in Input, id model.DeploymentID, paused bool) (*model.Deployment, error) {
	d, err := in.editDeployment(id, "pause or resume")
	if err != nil {
		return nil, err
	}
	d.Status, d.Description = model.DeploymentRunning, describeRunning
	if paused {
		d.Status, d.Description = model.DeploymentPaused, describePaused
		restartDeadlines(d)
	}
	return d, nil
}

// Fail fails a deployment. If the result's RevertTo is set, the next [Reconcile] asks for that revert.
func Fail(in Input, id model.DeploymentID) (*model.Deployment, error) {
	d, err := in.editDeployment(id, "fail")
	if err != nil {
		return nil, err
	}
	revert := slices.ContainsFunc(d.Groups, func(g model.GroupRollout) bool { return g.AutoRevert })
	failDeployment(d, describeFailedByOrder, revert, in.Job, in.Versions)
	return d, nil
}

// SetHealth returns placements that record an operator's verdicts on allocs of a deployment. One unhealthy alloc
// fails the deployment at the next [Reconcile].
func SetHealth(in Input, id model.DeploymentID, healthy, unhealthy []model.AllocID) ([]*model.Placement, error) {
	if _, err := in.editDeployment(id, "set the health of allocs in"); err != nil {
		return nil, err
	}
	verdicts := map[model.AllocID]model.Verdict{}
	for _, alloc := range healthy {
		verdicts[alloc] = model.Healthy
	}
	for _, alloc := range unhealthy {
		if verdicts[alloc] == model.Healthy {
			return nil, model.Invalid.Errorf("alloc %s is named as both healthy and unhealthy", model.Short(alloc))
		}
		verdicts[alloc] = model.Unhealthy
	}
	if len(verdicts) == 0 {
		return nil, model.Invalid.Errorf("name at least one healthy or unhealthy alloc")
	}

	var placements []*model.Placement
	for _, a := range in.Allocs {
		if verdict, named := verdicts[a.ID]; named && a.Listed() && a.Deployment == id {
			// The term stays: a verdict is no order to the node, and must not revive one that has lapsed.
			p := *a.Placement
			p.Verdict = verdict
			placements = append(placements, &p)
			delete(verdicts, a.ID)
		}
	}
	for _, alloc := range slices.Concat(healthy, unhealthy) {
		if _, left := verdicts[alloc]; left {
			return nil, model.Invalid.Errorf("alloc %s is not part of deployment %s", model.Short(alloc), model.Short(id))
		}
	}
	slices.SortFunc(placements, comparePlacements)
	return placements, nil
}

// editDeployment returns a copy of a deployment that an operator may still act on.
func (in *Input) editDeployment(id model.DeploymentID, verb string) (*model.Deployment, error) {
	d := findDeployment(in.Deployments, id)
	switch {
	case d == nil:
		return nil, model.NotFound.Errorf("deployment %s not found", model.Short(id))
	case !d.Active():
		return nil, model.Conflict.Errorf("cannot %s deployment %s: it has ended as %s", verb, model.Short(id), d.Status)
	}
	d = cloneDeployment(d)
	d.Updated = in.Now
	return d, nil
}
