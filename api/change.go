package api

import (
	"cmp"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/agent/steward"
	"caravan/api/internal/call"
	"caravan/api/wire"
	"caravan/store"
)

// do hands a request about the job in the path to that job's steward, unless a parameter was malformed.
func (s *Server) do(c *call.Call, request steward.Request) (steward.Receipt, error) {
	if err := c.Err(); err != nil {
		return steward.Receipt{}, err
	}
	request.Job = cmp.Or(request.Job, c.Job())
	return s.agent.Jobs().Do(c.Context(), request)
}

// change is [Server.do] for the requests that Nomad answers as it does a register.
func (s *Server) change(c *call.Call, request steward.Request) error {
	receipt, err := s.do(c, request)
	if err != nil {
		return err
	}
	return s.written(c, registered(receipt))
}

func (s *Server) stopJob(c *call.Call) error {
	return s.change(c, steward.Request{Stop: &steward.Stop{
		Purge: c.Flag("purge", false), NoDelay: c.Flag("no_shutdown_delay", false),
	}})
}

func (s *Server) evaluateJob(c *call.Call) error {
	request, err := call.Decode[nomad.JobEvaluateRequest](c)
	if err != nil {
		return err
	}
	return s.change(c, steward.Request{Evaluate: &steward.Evaluate{ForceReschedule: request.EvalOptions.ForceReschedule}})
}

func (s *Server) launchJob(c *call.Call) error { return s.change(c, steward.Request{Launch: true}) }

func (s *Server) rebalanceJob(c *call.Call) error {
	receipt, err := s.do(c, steward.Request{Rebalance: true})
	if err != nil {
		return err
	}
	return s.written(c, wire.RebalanceResponse{EvalID: receipt.Eval})
}

func (s *Server) revertJob(c *call.Call) error {
	request, err := call.Decode[nomad.JobRevertRequest](c)
	if err != nil {
		return err
	}
	if err := s.mayRevive(c, request.JobVersion, "going back to this version"); err != nil {
		return err
	}
	return s.change(c, steward.Request{Revert: &steward.Revert{Version: request.JobVersion, IfVersion: request.EnforcePriorVersion}})
}

func (s *Server) stabilizeJob(c *call.Call) error {
	request, err := call.Decode[nomad.JobStabilityRequest](c)
	if err != nil {
		return err
	}
	// A failed rollout goes back to a stable version.
	if err := s.mayRevive(c, request.JobVersion, "marking this version"); err != nil {
		return err
	}
	return s.change(c, steward.Request{Stabilize: &steward.Stabilize{Version: request.JobVersion, Stable: request.Stable}})
}

// mayRevive returns an error unless the caller could have submitted that version of the job in the path.
func (s *Server) mayRevive(c *call.Call, number uint64, deed string) error {
	if c.Caller.RawExec {
		return nil
	}
	h, err := s.findHistory(c)
	if err != nil {
		return err
	}
	versions, err := h.numbered(number)
	for _, version := range versions {
		err = cmp.Or(err, c.Caller.NeedRawExec(deed, version.Groups...))
	}
	return err
}

func (s *Server) dispatchJob(c *call.Call) error {
	request, err := call.Decode[nomad.JobDispatchRequest](c)
	if err != nil {
		return err
	}
	parent, err := s.findJob(c)
	if err != nil {
		return err
	}
	// Meta and payload may well end up on a command line.
	if err := c.Caller.NeedRawExec("dispatching this job", parent.Groups...); err != nil {
		return err
	}
	receipt, err := s.do(c, steward.Request{Dispatch: &steward.Dispatch{
		Meta: request.Meta, Payload: request.Payload, IdempotencyToken: c.Text("idempotency_token"),
		IDPrefix: request.IdPrefixTemplate, Priority: request.Priority,
	}})
	if err != nil {
		return err
	}
	return s.written(c, nomad.JobDispatchResponse{
		DispatchedJobID: receipt.Job.ID, JobCreateIndex: uint64(receipt.JobIndex),
		EvalID: string(receipt.Eval), EvalCreateIndex: uint64(receipt.EvalIndex),
	})
}

func (s *Server) tagVersion(c *call.Call) error {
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
	if _, err := s.do(c, steward.Request{Tag: tag}); err != nil {
		return err
	}
	return s.written(c, nomad.JobVersionTag{Name: tag.Name, Description: tag.Description, TaggedTime: s.agent.Now().UnixNano()})
}

func (s *Server) untagVersion(c *call.Call) error {
	if _, err := s.do(c, steward.Request{Tag: &steward.Tag{Name: c.Name, Remove: true}}); err != nil {
		return err
	}
	return s.written(c, nomad.JobVersionTag{})
}

// write makes a change that any node may make, and answers once it is safe.
func (s *Server) write(c *call.Call, change func(*store.Tx) error) error {
	if err := s.agent.Write(c.Context(), change); err != nil {
		return err
	}
	return s.written(c, struct{}{})
}

// written answers a write.
func (s *Server) written(c *call.Call, reply any) error {
	c.SetIndex(s.index())
	return c.Reply(reply)
}
