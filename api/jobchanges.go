package api

import (
	"cmp"
	"errors"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/agent/steward"
	"caravan/api/internal/call"
	"caravan/api/wire"
	"caravan/model"
)

// jobChangeHandlers change a job that is registered, through its steward.
type jobChangeHandlers struct{ *backend }

// stopJob succeeds for a job that does not exist, with no evaluation, as in Nomad: tools that tear down count on it.
func (h jobChangeHandlers) stopJob(c *call.Call) error {
	stop := &steward.Stop{Purge: c.Flag("purge", false), NoDelay: c.Flag("no_shutdown_delay", false)}
	err := h.change(c, steward.Request{Stop: stop})
	if fault, ok := errors.AsType[*model.Fault](err); ok && fault.Kind == model.NotFound {
		return h.written(c, nomad.JobDeregisterResponse{})
	}
	return err
}

func (h jobChangeHandlers) evaluateJob(c *call.Call) error {
	request, err := call.Decode[nomad.JobEvaluateRequest](c)
	if err != nil {
		return err
	}
	return h.change(c, steward.Request{Evaluate: &steward.Evaluate{ForceReschedule: request.EvalOptions.ForceReschedule}})
}

func (h jobChangeHandlers) launchJob(c *call.Call) error {
	return h.change(c, steward.Request{Launch: true})
}

func (h jobChangeHandlers) rebalanceJob(c *call.Call) error {
	receipt, err := h.do(c, steward.Request{Rebalance: true})
	if err != nil {
		return err
	}
	return h.written(c, wire.RebalanceResponse{EvalID: receipt.Eval})
}

func (h jobChangeHandlers) revertJob(c *call.Call) error {
	request, err := call.Decode[nomad.JobRevertRequest](c)
	if err != nil {
		return err
	}
	if err := h.mayRevive(c, request.JobVersion, "going back to this version"); err != nil {
		return err
	}
	return h.change(c, steward.Request{Revert: &steward.Revert{Version: request.JobVersion, IfVersion: request.EnforcePriorVersion}})
}

func (h jobChangeHandlers) stabilizeJob(c *call.Call) error {
	request, err := call.Decode[nomad.JobStabilityRequest](c)
	if err != nil {
		return err
	}
	// A failed rollout goes back to a stable version.
	if err := h.mayRevive(c, request.JobVersion, "marking this version"); err != nil {
		return err
	}
	return h.change(c, steward.Request{Stabilize: &steward.Stabilize{Version: request.JobVersion, Stable: request.Stable}})
}

// mayRevive returns an error unless the caller could have submitted that version of the job in the path.
func (h jobChangeHandlers) mayRevive(c *call.Call, number uint64, action string) error {
	if c.Caller.RawExec {
		return nil
	}
	past, err := h.findHistory(c)
	if err != nil {
		return err
	}
	versions, err := past.numbered(number)
	for _, version := range versions {
		err = cmp.Or(err, c.Caller.NeedRawExec(action, version.Groups...))
	}
	return err
}

func (h jobChangeHandlers) dispatchJob(c *call.Call) error {
	request, err := call.Decode[nomad.JobDispatchRequest](c)
	if err != nil {
		return err
	}
	parent, err := h.findJob(c)
	if err != nil {
		return err
	}
	// Meta and payload may well end up on a command line.
	if err := c.Caller.NeedRawExec("dispatching this job", parent.Groups...); err != nil {
		return err
	}
	receipt, err := h.do(c, steward.Request{Dispatch: &steward.Dispatch{
		Meta: request.Meta, Payload: request.Payload, IdempotencyToken: c.Text("idempotency_token"),
		IDPrefix: request.IdPrefixTemplate, Priority: request.Priority,
	}})
	if err != nil {
		return err
	}
	return h.written(c, nomad.JobDispatchResponse{
		DispatchedJobID: receipt.Job.ID, JobCreateIndex: uint64(receipt.JobIndex),
		EvalID: string(receipt.Eval), EvalCreateIndex: uint64(receipt.EvalIndex),
	})
}

func (h jobChangeHandlers) tagVersion(c *call.Call) error {
	request, err := call.Decode[struct {
		Version     *uint64
		Latest      bool
		Description string
	}](c)
	if err != nil {
		return err
	}
	tag := &steward.Tag{Name: c.Name, Description: request.Description, Version: request.Version}
	if request.Latest {
		tag.Version = nil
	}
	if _, err := h.do(c, steward.Request{Tag: tag}); err != nil {
		return err
	}
	return h.written(c, nomad.JobVersionTag{Name: tag.Name, Description: tag.Description, TaggedTime: h.agent.Now().UnixNano()})
}

func (h jobChangeHandlers) untagVersion(c *call.Call) error {
	if _, err := h.do(c, steward.Request{Tag: &steward.Tag{Name: c.Name, Remove: true}}); err != nil {
		return err
	}
	return h.written(c, nomad.JobVersionTag{})
}
