package api

import (
	"slices"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/agent/steward"
	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/model"
	"caravan/store"
)

// deploymentHandlers read and steer deployments.
type deploymentHandlers struct{ *backend }

func (h deploymentHandlers) replyDeployments(c *call.Call, pick func(*store.View) []*model.Deployment) error {
	gather := func(v *store.View) []*nomad.Deployment {
		return render.Each(pick(v), func(d *model.Deployment) *nomad.Deployment { return render.Deployment(v, d) })
	}
	key := func(d *nomad.Deployment) call.Key { return call.Key{Created: model.Index(d.CreateIndex), ID: d.ID} }
	deployments, err := call.QueryPage(c, h.store, &h.cursors, topicsOf(store.KindDeployment), gather, key, call.Itself)
	if err != nil {
		return err
	}
	return call.ReplyList(c, deployments, call.Itself)
}

func (h deploymentHandlers) listDeployments(c *call.Call) error {
	return h.replyDeployments(c, func(v *store.View) []*model.Deployment {
		return slices.DeleteFunc(v.AllDeployments(), func(d *model.Deployment) bool { return !c.Covers(d.Job.Namespace) })
	})
}

func (h deploymentHandlers) jobDeployments(c *call.Call) error {
	return h.replyDeployments(c, func(v *store.View) []*model.Deployment { return v.Deployments(c.Job()) })
}

// latestDeployment answers null if the job has had none.
func (h deploymentHandlers) latestDeployment(c *call.Call) error {
	latest, err := call.Query(c, h.store, topicsOf(store.KindDeployment), func(v *store.View) *nomad.Deployment {
		if deployments := v.Deployments(c.Job()); len(deployments) > 0 {
			return render.Deployment(v, deployments[0])
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.Reply(latest)
}

func (h deploymentHandlers) readDeployment(c *call.Call) error {
	deployment, err := h.findDeployment(c)
	if err != nil {
		return err
	}
	return c.Reply(deployment)
}

func (h deploymentHandlers) promoteDeployment(c *call.Call) error {
	request, err := call.Decode[nomad.DeploymentPromoteRequest](c)
	switch {
	case err != nil:
		return err
	case request.All:
		request.Groups = nil
	case len(request.Groups) == 0:
		return model.Invalid.Errorf(`the request names nothing to promote; send "All": true or a list of "Groups"`)
	}
	return h.steer(c, steward.Rollout{Action: steward.Promote, Groups: request.Groups})
}

func (h deploymentHandlers) pauseDeployment(c *call.Call) error {
	request, err := call.Decode[nomad.DeploymentPauseRequest](c)
	switch {
	case err != nil:
		return err
	case request.Pause:
		return h.steer(c, steward.Rollout{Action: steward.Pause})
	default:
		return h.steer(c, steward.Rollout{Action: steward.Resume})
	}
}

func (h deploymentHandlers) failDeployment(c *call.Call) error {
	return h.steer(c, steward.Rollout{Action: steward.Fail})
}

func (h deploymentHandlers) judgeAllocs(c *call.Call) error {
	request, err := call.Decode[struct{ HealthyAllocationIDs, UnhealthyAllocationIDs []model.AllocID }](c)
	if err != nil {
		return err
	}
	verdicts := map[model.AllocID]model.Verdict{}
	for _, id := range request.HealthyAllocationIDs {
		verdicts[id] = model.Healthy
	}
	for _, id := range request.UnhealthyAllocationIDs {
		if verdicts[id] == model.Healthy {
			return model.Invalid.Errorf("alloc %s is given as both healthy and unhealthy", id)
		}
		verdicts[id] = model.Unhealthy
	}
	if len(verdicts) == 0 {
		return model.Invalid.Errorf("the request names no alloc in HealthyAllocationIDs or UnhealthyAllocationIDs")
	}
	return h.steer(c, steward.Rollout{Action: steward.SetHealth, Verdicts: verdicts})
}

func (h deploymentHandlers) steer(c *call.Call, rollout steward.Rollout) error {
	d, err := h.findDeployment(c)
	if err != nil {
		return err
	}
	rollout.Deployment = model.DeploymentID(d.ID)
	receipt, err := h.do(c, steward.Request{Job: model.JobKey{Namespace: d.Namespace, ID: d.JobID}, Rollout: &rollout})
	if err != nil {
		return err
	}
	return h.written(c, nomad.DeploymentUpdateResponse{
		EvalID: string(receipt.Eval), EvalCreateIndex: uint64(receipt.EvalIndex),
		DeploymentModifyIndex: uint64(h.index()), RevertedJobVersion: receipt.RevertsTo,
	})
}

func (h deploymentHandlers) findDeployment(c *call.Call) (*nomad.Deployment, error) {
	return lookUp(h.backend, c, "deployment "+c.ID, topicsOf(store.KindDeployment), func(v *store.View) *nomad.Deployment {
		if d := v.Deployment(model.DeploymentID(c.ID)); d != nil {
			return render.Deployment(v, d)
		}
		return nil
	})
}
