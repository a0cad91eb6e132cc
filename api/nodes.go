package api

import (
	"cmp"
	"slices"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/model"
)

func (s *Server) listNodes(c *call.Call) error {
	return s.replyNodes(c, func(*model.NodeState) bool { return true })
}

func (s *Server) replyNodes(c *call.Call, wanted func(*model.NodeState) bool) error {
	withResources, withOS := c.Flag("resources", false), c.Flag("os", false)
	nodes, err := call.Query(c, s.store, nodeTopics(), render.Nodes)
	if err != nil {
		return err
	}
	nodes, err = call.Page(c, slices.DeleteFunc(nodes, func(n *model.NodeState) bool { return !wanted(n) }),
		func(n *model.NodeState) call.Key { return call.Key{ID: string(n.ID)} },
		func(n *model.NodeState) any { return render.Node(n) },
		func(n *model.NodeState) any { return render.NodeStub(n) })
	if err != nil {
		return err
	}
	return c.Reply(render.Each(nodes, func(n *model.NodeState) *nomad.NodeListStub {
		stub := render.NodeStub(n)
		if !withResources {
			stub.NodeResources, stub.ReservedResources = nil, nil
		}
		if !withOS {
			stub.Attributes = nil
		}
		return stub
	}))
}

func (s *Server) readNode(c *call.Call) error {
	node, err := s.findNode(c, model.NodeID(c.ID))
	if err != nil {
		return err
	}
	return c.Reply(render.Node(node))
}

// control changes what operators have said about the node in the path.
//
// Nomad's CLI follows a drain from the index in the reply. An empty node has finished draining by the time that
// the write returns, so the index is one from before it: the CLI would wait in vain for a later change.
func (s *Server) control(c *call.Call, change func(model.NodeID) error) error {
	node, err := s.findNode(c, model.NodeID(c.ID))
	if err != nil {
		return err
	}
	before := s.index()
	if err := change(node.ID); err != nil {
		return err
	}
	c.SetIndex(before)
	return c.Reply(nomad.NodeDrainUpdateResponse{NodeModifyIndex: uint64(render.NodeIndex(s.node(node.ID)))})
}

func (s *Server) drainNode(c *call.Call) error {
	request, err := call.Decode[nomad.NodeUpdateDrainRequest](c)
	if err != nil {
		return err
	}
	var drain *model.Drain
	if spec := request.DrainSpec; spec != nil {
		drain = &model.Drain{Deadline: spec.Deadline, IgnoreSystem: spec.IgnoreSystemJobs, Meta: request.Meta}
	}
	return s.control(c, func(id model.NodeID) error { return s.agent.Drain(c.Context(), id, drain, request.MarkEligible) })
}

func (s *Server) setEligibility(c *call.Call) error {
	request, err := call.Decode[nomad.NodeUpdateEligibilityRequest](c)
	if err != nil {
		return err
	}
	eligible := request.Eligibility == nomad.NodeSchedulingEligible
	if !eligible && request.Eligibility != nomad.NodeSchedulingIneligible {
		return model.Invalid.Errorf("Eligibility must be eligible or ineligible, not %q", request.Eligibility)
	}
	return s.control(c, func(id model.NodeID) error { return s.agent.SetEligible(c.Context(), id, eligible) })
}

func (s *Server) forgetNode(c *call.Call) error {
	return s.control(c, func(id model.NodeID) error { return s.agent.Forget(c.Context(), id) })
}

// targetNode returns the node that a call to /v1/client is about.
func (s *Server) targetNode(c *call.Call) model.NodeID {
	return cmp.Or(model.NodeID(c.Text("node_id")), s.agent.ID())
}

func (s *Server) readMeta(c *call.Call) error { return s.replyMeta(c, s.targetNode(c)) }

func (s *Server) replyMeta(c *call.Call, id model.NodeID) error {
	node, err := s.findNode(c, id)
	if err != nil {
		return err
	}
	return c.Reply(nomad.NodeMetaResponse{Meta: node.EffectiveMeta(), Dynamic: node.Control.Meta, Static: node.Meta})
}

// maxNodeMeta bounds one change to a node's meta.
const maxNodeMeta = 64 << 10

func (s *Server) applyMeta(c *call.Call) error {
	request, err := call.DecodeUpTo[nomad.NodeMetaApplyRequest](c, maxNodeMeta)
	if err != nil {
		return err
	}
	if _, unnamed := request.Meta[""]; unnamed || len(request.Meta) == 0 {
		return model.Invalid.Errorf("Meta must have at least one key, and no empty one")
	}
	node, err := s.findNode(c, cmp.Or(model.NodeID(request.NodeID), s.targetNode(c)))
	if err != nil {
		return err
	}
	if err := s.agent.SetMeta(c.Context(), node.ID, request.Meta); err != nil {
		return err
	}
	return s.replyMeta(c, node.ID)
}
