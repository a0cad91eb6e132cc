package scheduler

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"caravan/model"
)

// What deployments say about themselves. Nomad's clients match on some of these.
const (
	describeRunning       = "Deployment is running"
	describeNeedsManual   = "Deployment is running but requires manual promotion"
	describeNeedsAuto     = "Deployment is running pending automatic promotion"
	describePaused        = "Deployment is paused"
	describeSuccessful    = "Deployment completed successfully"
	describeStopped       = "Cancelled because job is stopped"
	describeSuperseded    = "Cancelled due to newer version of job"
	describeUnhealthy     = "Failed due to unhealthy allocations"
	describeNoProgress    = "Failed due to progress deadline"
	describeUnprepared    = "Failed, and the old allocs go on, since the new ones cannot be prepared on "
	describeCannotStart   = "Failed due to a task that cannot start: "
	describeFailedByOrder = "Deployment marked as failed"
)

// chooseDeployment finds or makes the current version's deployment, and cancels any other that is active.
func (r *reconciler) chooseDeployment() {
	description := describeStopped
	if r.placesAllocs() {
		description = describeSuperseded
		switch found := r.storedDeployment(); {
		case found == nil:
			r.deployment = r.newDeployment()
		case found.Active():
			r.deployment = cloneDeployment(found)
			r.deployment.Revision, r.deployment.Version = r.Job.Revision, r.Job.Version
		default:
			r.deployment = cloneDeployment(found)
		}
	}
	for _, d := range r.Deployments {
		if d.Active() && (r.deployment == nil || d.ID != r.deployment.ID) {
			d = cloneDeployment(d)
			d.Status, d.Description, d.Updated = model.DeploymentCancelled, description, r.Now
			r.cancelled = append(r.cancelled, d)
		}
	}
}

// storedDeployment returns the deployment of the current version or, failing that, one that holds for it too because
// only counts have changed. Of several, one that has reached its outcome stands.
//
// A failure holds as long as there is something better to run. Otherwise:
//
//  1. Version 1 fails its deployment with one replica of three replaced.
//  2. An autoscaler asks for five, which makes version 2.
//  3. Version 2 gets a deployment of its own, and rolls the rejected tasks out to all five.
func (r *reconciler) storedDeployment() *model.Deployment {
	own := func(d *model.Deployment) bool { return d.Revision == r.Job.Revision }
	candidates := filter(r.Deployments, func(d *model.Deployment) bool {
		sameRun := d.Digest == r.Job.Digest && d.Version >= r.Job.Run
		rejected := sameRun && d.Status == model.DeploymentFailed && r.hasFallback()
		return own(d) && d.Status != model.DeploymentCancelled || d.Active() && sameRun || rejected
	})
	if len(candidates) == 0 {
		return nil
	}
	return slices.MaxFunc(candidates, func(a, b *model.Deployment) int {
		return cmp.Or(compareBool(own(a), own(b)), compareBool(b.Active(), a.Active()), cmp.Compare(a.ID, b.ID))
	})
}

// hasFallback reports whether the current version has yet to prove itself, and another has or is still running.
func (r *reconciler) hasFallback() bool {
	if stable := latestStable(r.Job, r.Versions); stable != nil {
		return stable.Digest != r.Job.Digest
	}
	return slices.ContainsFunc(r.members, func(m *member) bool { return m.live() && m.Spec.Digest != r.Job.Digest })
}

// rejected reports whether a version is one whose deployment failed, or the same but for its counts.
func (r *reconciler) rejected(version *model.Job) bool {
	return !version.Stable && slices.ContainsFunc(r.Deployments, func(d *model.Deployment) bool {
		return d.Status == model.DeploymentFailed && d.Digest == version.Digest && d.Version >= version.Run && d.Version <= version.Version
	})
}

// reverting reports whether the current version is the one that auto_revert has gone back to.
func (r *reconciler) reverting() bool {
	if len(r.Deployments) == 0 {
		return false
	}
	last := slices.MaxFunc(r.Deployments, func(a, b *model.Deployment) int { return cmp.Compare(a.Version, b.Version) })
	return slices.ContainsFunc(r.Versions, func(v *model.Job) bool { return v.Revision == last.RevertTo && v.Digest == r.Job.Digest })
}

// newDeployment returns a deployment for the current version, or nil if it needs none.
func (r *reconciler) newDeployment() *model.Deployment {
	deployed := r.Job.Stable && slices.ContainsFunc(r.Allocs, func(a *model.Alloc) bool { return a.Revision == r.Job.Revision })
	if deployed || r.Job.Type.Finishes() {
		return nil
	}
	// A version that is reverted to has proved itself. With canaries, the failed one would run until someone promoted them.
	promoted := r.reverting()
	var rollouts []model.GroupRollout
	for _, group := range r.Job.Groups {
		if update := group.Update; update != nil {
			rollouts = append(rollouts, model.GroupRollout{
				Group: group.Name, AutoRevert: update.AutoRevert, AutoPromote: update.AutoPromote,
				ProgressDeadline: update.ProgressDeadline, Promoted: promoted && update.Canary > 0,
			})
		}
	}
	if rollouts == nil {
		return nil
	}
	return &model.Deployment{
		ID: deploymentID(r.Job), Job: r.Job.Key, Revision: r.Job.Revision, Version: r.Job.Version, Digest: r.Job.Digest,
		Status: model.DeploymentRunning, Description: describeRunning, Groups: rollouts, Created: r.Now,
	}
}

// planDeployments adds to a plan what has become of the job's deployments.
func (r *reconciler) planDeployments(plan *Plan) {
	plan.Deployments = slices.SortedFunc(slices.Values(r.cancelled), func(a, b *model.Deployment) int {
		return cmp.Compare(a.ID, b.ID)
	})
	d := r.deployment
	if d == nil {
		return
	}
	if d.Revision == r.Job.Revision {
		plan.Deployment = d.ID
	}
	if !reflect.DeepEqual(d, findDeployment(r.Deployments, d.ID)) {
		d.Updated = r.Now
		plan.Deployments = append(plan.Deployments, d)
	}
	if r.stable && !r.Job.Stable {
		plan.Stable = r.Job.Revision
	}
	if at := slices.IndexFunc(r.Versions, func(v *model.Job) bool { return v.Revision == d.RevertTo }); at >= 0 {
		plan.Revert = r.Versions[at]
	}
}

// failDeployment marks a deployment as failed and, if asked to revert, picks the version to go back to.
func failDeployment(d *model.Deployment, description string, revert bool, job *model.Job, versions []*model.Job) {
	d.Status, d.Description = model.DeploymentFailed, description
	if !revert {
		return
	}
	target := latestStable(job, versions)
	if target == nil {
		d.Description += " - no stable job version to auto revert to"
		return
	}
	if target.Digest == job.Digest {
		d.Description += fmt.Sprintf(" - not rolling back to stable job version %d, which is the same", target.Version)
		return
	}
	d.Description += fmt.Sprintf(" - rolling back to job version %d", target.Version)
	d.RevertTo = target.Revision
}

// latestStable returns the newest stable version but the current one, or nil.
func latestStable(job *model.Job, versions []*model.Job) *model.Job {
	// Versions from before a purge may linger on a node that was away. They are another job's.
	stable := filter(versions, func(v *model.Job) bool {
		return v.Stable && !v.Stopped && v.Registered == job.Registered && v.Revision != job.Revision
	})
	if len(stable) == 0 {
		return nil
	}
	return slices.MaxFunc(stable, compareVersions)
}

func compareVersions(a, b *model.Job) int {
	return cmp.Or(cmp.Compare(a.Version, b.Version), cmp.Compare(a.CreateIndex, b.CreateIndex), cmp.Compare(a.Revision, b.Revision))
}

// restartDeadlines has each group's progress deadline begin anew when it next applies.
func restartDeadlines(d *model.Deployment) {
	for i := range d.Groups {
		d.Groups[i].ProgressBy = time.Time{}
	}
}

func cloneDeployment(d *model.Deployment) *model.Deployment {
	clone := *d
	clone.Groups = slices.Clone(d.Groups)
	return &clone
}

func findDeployment(deployments []*model.Deployment, id model.DeploymentID) *model.Deployment {
	for _, d := range deployments {
		if d.ID == id {
			return d
		}
	}
	return nil
}

// rolloutOf returns a group's part in a deployment, which may be nil; or nil if it has none.
func rolloutOf(d *model.Deployment, group string) *model.GroupRollout {
	if d != nil {
		for i := range d.Groups {
			if d.Groups[i].Group == group {
				return &d.Groups[i]
			}
		}
	}
	return nil
}
