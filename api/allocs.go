package api

import (
	"io"
	"slices"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/agent/steward"
	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/model"
	"caravan/store"
)

// allocHandlers read and stop allocs, which any node can do from its own records.
type allocHandlers struct{ *backend }

// allocsWhere keeps the allocs that are wanted, in place.
func allocsWhere(allocs []*model.Alloc, wanted func(*model.Alloc) bool) []*model.Alloc {
	return slices.DeleteFunc(allocs, func(a *model.Alloc) bool { return !wanted(a) })
}

// pageOfAllocs is a blocking query for a list of allocs.
func (h allocHandlers) pageOfAllocs(c *call.Call, topics []store.Topic, pick func(*store.View) []*model.Alloc) ([]render.Alloc, error) {
	gather := func(v *store.View) []render.Alloc {
		return render.Allocs(v, allocsWhere(pick(v), func(a *model.Alloc) bool { return c.Covers(a.Job.Namespace) }), h.agent.Now())
	}
	jobs := map[*model.Job]*nomad.Job{}
	withJob := func(a render.Alloc) any {
		if jobs[a.Spec] == nil {
			jobs[a.Spec], _ = render.Earlier(a.Spec).Full(c.Caller.SeesPasswords())
		}
		full := a.Full()
		full.Job = jobs[a.Spec]
		return full
	}
	key := func(a render.Alloc) call.Key { return call.Key{Created: a.CreateIndex, ID: string(a.ID)} }
	return call.QueryPage(c, h.store, &h.cursors, topics, gather, key, func(a render.Alloc) any { return a.Stub(true) }, withJob)
}

func (h allocHandlers) replyStubs(c *call.Call, topics []store.Topic, pick func(*store.View) []*model.Alloc) error {
	options := render.StubOptions{Resources: c.Flag("resources", false), TaskStates: c.Flag("task_states", true)}
	allocs, err := h.pageOfAllocs(c, topics, pick)
	if err != nil {
		return err
	}
	return call.ReplyArray(c, allocs, func(w io.Writer, a render.Alloc) error { return h.encoder.WriteStub(w, a, options) })
}

func (h allocHandlers) listAllocs(c *call.Call) error {
	node := model.NodeID(c.Text("node"))
	return h.replyStubs(c, allocTopics(), func(v *store.View) []*model.Alloc {
		return allocsWhere(v.AllAllocs(), func(a *model.Alloc) bool {
			return c.HasPrefix(string(a.ID)) && (node == "" || a.Node == node)
		})
	})
}

func (h allocHandlers) jobAllocs(c *call.Call) error {
	return h.replyStubs(c, []store.Topic{store.JobTopic(c.Job())}, func(v *store.View) []*model.Alloc { return v.Allocs(c.Job()) })
}

func (h allocHandlers) nodeAllocs(c *call.Call) error {
	allocs, err := h.pageOfAllocs(c, allocTopics(), func(v *store.View) []*model.Alloc { return v.AllocsOn(model.NodeID(c.ID)) })
	if err != nil {
		return err
	}
	return call.ReplyArray(c, allocs, func(w io.Writer, a render.Alloc) error {
		return h.encoder.WriteAlloc(w, a, c.Caller.SeesPasswords())
	})
}

func (h allocHandlers) readAlloc(c *call.Call) error {
	found, err := lookUp(h.backend, c, "alloc "+c.ID, allocTopics(), func(v *store.View) *render.Alloc {
		return render.OneAlloc(v, model.AllocID(c.ID), h.agent.Now())
	})
	if err != nil {
		return err
	}
	return c.ReplyLong(func(w io.Writer) error { return h.encoder.WriteAlloc(w, *found, c.Caller.SeesPasswords()) })
}

func (h allocHandlers) stopAlloc(c *call.Call) error {
	a, err := h.findAlloc(c)
	if err != nil {
		return err
	}
	return h.change(c, steward.Request{
		Job: a.Job, StopAlloc: &steward.StopAlloc{Alloc: a.ID, NoDelay: c.Flag("no_shutdown_delay", false)},
	})
}

func (h allocHandlers) deploymentAllocs(c *call.Call) error {
	return h.replyStubs(c, allocTopics(), func(v *store.View) []*model.Alloc {
		d := v.Deployment(model.DeploymentID(c.ID))
		if d == nil {
			return nil
		}
		return allocsWhere(v.Allocs(d.Job), func(a *model.Alloc) bool { return a.Deployment == d.ID })
	})
}

func (h allocHandlers) evalAllocs(c *call.Call) error {
	return h.replyStubs(c, allocTopics(), func(v *store.View) []*model.Alloc {
		eval := v.Evaluation(model.EvalID(c.ID))
		if eval == nil {
			return nil
		}
		return allocsWhere(v.Allocs(eval.Job), func(a *model.Alloc) bool { return a.Eval == eval.ID })
	})
}
