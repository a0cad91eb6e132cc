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

func (s *Server) replyDeployments(c *call.Call, pick func(*store.View) []*model.Deployment) error {
	gather := func(v *store.View) []*nomad.Deployment {
		return render.Each(pick(v), func(d *model.Deployment) *nomad.Deployment { return render.Deployment(v, d) })
	}
	key := func(d *nomad.Deployment) call.Key { return call.Key{Created: model.Index(d.CreateIndex), ID: d.ID} }
	deployments, err := call.QueryPage(c, s.store, &s.cursors, topicsOf(store.KindDeployment), gather, key, call.Itself)
	if err != nil {
		return err
	}
	return c.Reply(deployments)
}

func (s *Server) listDeployments(c *call.Call) error {
	return s.replyDeployments(c, func(v *store.View) []*model.Deployment {
		return slices.DeleteFunc(v.AllDeployments(), func(d *model.Deployment) bool { return !c.Covers(d.Job.Namespace) })
	})
}

func (s *Server) jobDeployments(c *call.Call) error {
	return s.replyDeployments(c, func(v *store.View) []*model.Deployment { return v.Deployments(c.Job()) })
}

// latestDeployment answers null if the job has had none.
func (s *Server) latestDeployment(c *call.Call) error {
	latest, err := call.Query(c, s.store, topicsOf(store.KindDeployment), func(v *store.View) *nomad.Deployment {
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

func (s *Server) findDeployment(c *call.Call) (*nomad.Deployment, error) {
	return lookUp(s, c, "deployment "+c.ID, topicsOf(store.KindDeployment), func(v *store.View) *nomad.Deployment {
		if d := v.Deployment(model.DeploymentID(c.ID)); d != nil {
			return render.Deployment(v, d)
		}
		return nil
	})
}

func (s *Server) readDeployment(c *call.Call) error {
	deployment, err := s.findDeployment(c)
	if err != nil {
		return err
	}
	return c.Reply(deployment)
}

func (s *Server) deploymentAllocs(c *call.Call) error {
	return s.replyStubs(c, allocTopics(), func(v *store.View) []*model.Alloc {
		d := v.Deployment(model.DeploymentID(c.ID))
		if d == nil {
			return nil
		}
		return allocsWhere(v.Allocs(d.Job), func(a *model.Alloc) bool { return a.Deployment == d.ID })
	})
}

func (s *Server) promoteDeployment(c *call.Call) error {
	request, err := call.Decode[nomad.DeploymentPromoteRequest](c)
	switch {
	case err != nil:
		return err
	case request.All:
		request.Groups = nil
	case len(request.Groups) == 0:
		return model.Invalid.Errorf(`the request names nothing to promote; send "All": true or a list of "Groups"`)
	}
	return s.steer(c, steward.Rollout{Action: steward.Promote, Groups: request.Groups})
}

func (s *Server) pauseDeployment(c *call.Call) error {
	request, err := call.Decode[nomad.DeploymentPauseRequest](c)
	switch {
	case err != nil:
		return err
	case request.Pause:
		return s.steer(c, steward.Rollout{Action: steward.Pause})
	default:
		return s.steer(c, steward.Rollout{Action: steward.Resume})
	}
}

func (s *Server) failDeployment(c *call.Call) error {
	return s.steer(c, steward.Rollout{Action: steward.Fail})
}

func (s *Server) judgeAllocs(c *call.Call) error {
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
	return s.steer(c, steward.Rollout{Action: steward.SetHealth, Verdicts: verdicts})
}

func (s *Server) steer(c *call.Call, rollout steward.Rollout) error {
	d, err := s.findDeployment(c)
	if err != nil {
		return err
	}
	rollout.Deployment = model.DeploymentID(d.ID)
	receipt, err := s.do(c, steward.Request{Job: model.JobKey{Namespace: d.Namespace, ID: d.JobID}, Rollout: &rollout})
	if err != nil {
		return err
	}
	return s.written(c, nomad.DeploymentUpdateResponse{
		EvalID: string(receipt.Eval), EvalCreateIndex: uint64(receipt.EvalIndex),
		DeploymentModifyIndex: uint64(s.index()), RevertedJobVersion: receipt.RevertsTo,
	})
}
