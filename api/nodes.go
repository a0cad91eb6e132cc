package api

import (
	"cmp"
	"slices"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/model"
)

// nodeHandlers read nodes, and change what operators say about them.
type nodeHandlers struct{ *backend }

func (h nodeHandlers) listNodes(c *call.Call) error {
	return h.replyNodes(c, func(*model.NodeState) bool { return true })
}

func (h nodeHandlers) replyNodes(c *call.Call, wanted func(*model.NodeState) bool) error {
	withResources, withOS := c.Flag("resources", false), c.Flag("os", false)
	nodes, err := call.Query(c, h.store, nodeTopics(), render.Nodes)
	if err != nil {
		return err
	}
	nodes = render.Each(nodes, c.Caller.ShownNode)
	nodes, err = call.Page(c, slices.DeleteFunc(nodes, func(n *model.NodeState) bool { return !wanted(n) }),
		func(n *model.NodeState) call.Key { return call.Key{ID: string(n.ID)} },
		func(n *model.NodeState) any { return access.Shown(c.Caller, render.Node(n)) },
		func(n *model.NodeState) any { return access.Shown(c.Caller, render.NodeStub(n)) })
	if err != nil {
		return err
	}
	return call.ReplyList(c, nodes, func(n *model.NodeState) *nomad.NodeListStub {
		stub := access.Shown(c.Caller, render.NodeStub(n))
		if !withResources {
			stub.NodeResources, stub.ReservedResources = nil, nil
		}
		if !withOS {
			stub.Attributes = nil
		}
		return stub
	})
}

func (h nodeHandlers) readNode(c *call.Call) error {
	node, err := h.findNode(c, model.NodeID(c.ID))
	if err != nil {
		return err
	}
	return c.Reply(access.Shown(c.Caller, render.Node(c.Caller.ShownNode(node))))
}

// control changes what operators have said about the node in the path.
//
// Nomad's CLI follows a drain from the index in the reply. An empty node has finished draining by the time that
// the write returns, so the index is one from before it: the CLI would wait in vain for a later change.
func (h nodeHandlers) control(c *call.Call, change func(model.NodeID) error) error {
	node, err := h.findNode(c, model.NodeID(c.ID))
	if err != nil {
		return err
	}
	before := h.index()
	if err := change(node.ID); err != nil {
		return err
	}
	c.SetIndex(before)
	return c.Reply(nomad.NodeDrainUpdateResponse{NodeModifyIndex: uint64(render.NodeIndex(h.node(node.ID)))})
}

func (h nodeHandlers) drainNode(c *call.Call) error {
	request, err := call.Decode[nomad.NodeUpdateDrainRequest](c)
	if err != nil {
		return err
	}
	var drain *model.Drain
	if spec := request.DrainSpec; spec != nil {
		drain = &model.Drain{Deadline: spec.Deadline, IgnoreSystem: spec.IgnoreSystemJobs, Meta: request.Meta}
	}
	return h.control(c, func(id model.NodeID) error { return h.agent.Drain(c.Context(), id, drain, request.MarkEligible) })
}

func (h nodeHandlers) setEligibility(c *call.Call) error {
	request, err := call.Decode[nomad.NodeUpdateEligibilityRequest](c)
	if err != nil {
		return err
	}
	eligible := request.Eligibility == nomad.NodeSchedulingEligible
	if !eligible && request.Eligibility != nomad.NodeSchedulingIneligible {
		return model.Invalid.Errorf("Eligibility must be eligible or ineligible, not %q", request.Eligibility)
	}
	return h.control(c, func(id model.NodeID) error { return h.agent.SetEligible(c.Context(), id, eligible) })
}

func (h nodeHandlers) forgetNode(c *call.Call) error {
	return h.control(c, func(id model.NodeID) error { return h.agent.Forget(c.Context(), id) })
}

func (h nodeHandlers) readMeta(c *call.Call) error { return h.replyMeta(c, h.targetNode(c)) }

func (h nodeHandlers) replyMeta(c *call.Call, id model.NodeID) error {
	node, err := h.findNode(c, id)
	if err != nil {
		return err
	}
	return c.Reply(access.Shown(c.Caller, nomad.NodeMetaResponse{Meta: node.EffectiveMeta(), Dynamic: node.Control.Meta, Static: node.Meta}))
}

// maxNodeMeta bounds one change to a node's meta.
const maxNodeMeta = 64 << 10

func (h nodeHandlers) applyMeta(c *call.Call) error {
	request, err := call.DecodeUpTo[nomad.NodeMetaApplyRequest](c, maxNodeMeta)
	if err != nil {
		return err
	}
	if _, unnamed := request.Meta[""]; unnamed || len(request.Meta) == 0 {
		return model.Invalid.Errorf("Meta must have at least one key, and no empty one")
	}
	node, err := h.findNode(c, cmp.Or(model.NodeID(request.NodeID), h.targetNode(c)))
	if err != nil {
		return err
	}
	if err := h.agent.SetMeta(c.Context(), node.ID, request.Meta); err != nil {
		return err
	}
	return h.replyMeta(c, node.ID)
}

func (h nodeHandlers) poolNodes(c *call.Call) error {
	return h.replyNodes(c, func(n *model.NodeState) bool { return c.ID == nomad.NodePoolAll || n.Pool == c.ID })
}
