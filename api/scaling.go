package api

import (
	"encoding/json"
	"slices"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/agent/steward"
	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/model"
	"caravan/store"
)

// scalingHandlers scale groups, and read scaling policies.
type scalingHandlers struct{ *backend }

// maxScalingNote bounds the message and meta of a scaling event, which every node keeps.
const maxScalingNote = 16 << 10

func (h scalingHandlers) scaleJob(c *call.Call) error {
	request, err := call.DecodeUpTo[nomad.ScalingRequest](c, maxScalingNote)
	if err != nil {
		return err
	}
	scale := &steward.Scale{Group: request.Target["Group"], Message: request.Message, Error: request.Error}
	if scale.Group == "" {
		return model.Invalid.Errorf(`the request names no group; send "Target": {"Group": "NAME"}`)
	}
	if request.Count != nil {
		if *request.Count < 0 || *request.Count > model.MaxCount {
			return model.Invalid.Errorf("the count must be from 0 to %d, not %d", model.MaxCount, *request.Count)
		}
		scale.Count = new(int(*request.Count))
	}
	if request.JobModifyIndex != 0 {
		scale.CheckIndex = new(model.Index(request.JobModifyIndex))
	}
	if request.Meta != nil {
		scale.Meta, err = json.Marshal(request.Meta)
		if err != nil {
			return err
		}
	}
	return h.change(c, steward.Request{Scale: scale})
}

func (h scalingHandlers) scaleStatus(c *call.Call) error {
	now := h.agent.Now()
	status, err := lookUpJob(h.backend, c, func(v *store.View, job *model.Job) *nomad.JobScaleStatusResponse {
		return render.ScaleStatus(v, job, now)
	})
	if err != nil {
		return err
	}
	return c.Reply(access.Shown(c.Caller, status))
}

func (h scalingHandlers) policies(c *call.Call) ([]*render.Policy, error) {
	jobs, err := call.Query(c, h.store, versionTopics(), (*store.View).Jobs)
	return render.Policies(slices.DeleteFunc(jobs, func(job *model.Job) bool { return !c.Covers(job.Key.Namespace) })), err
}

func (h scalingHandlers) listPolicies(c *call.Call) error {
	policies, err := h.policies(c)
	if err != nil {
		return err
	}
	job, kind := c.Text("job"), c.Text("type")
	var stubs []*nomad.ScalingPolicyListStub
	for _, p := range policies {
		if (job == "" || p.Target["Job"] == job) && strings.HasPrefix(p.Type, kind) {
			stubs = append(stubs, &p.ScalingPolicyListStub)
		}
	}
	return call.ReplyPage(c, stubs, func(p *nomad.ScalingPolicyListStub) call.Key { return call.Key{ID: p.ID} })
}

func (h scalingHandlers) readPolicy(c *call.Call) error {
	policies, err := h.policies(c)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(policies, func(p *render.Policy) bool { return p.ID == c.ID })
	if at < 0 {
		return model.NotFound.Errorf("scaling policy %s not found", c.ID)
	}
	return c.Reply(access.Shown(c.Caller, policies[at]))
}
