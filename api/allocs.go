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

// allocsWhere keeps the allocs that are wanted, in place.
func allocsWhere(allocs []*model.Alloc, wanted func(*model.Alloc) bool) []*model.Alloc {
	return slices.DeleteFunc(allocs, func(a *model.Alloc) bool { return !wanted(a) })
}

// pageOfAllocs is a blocking query for a list of allocs.
func (s *Server) pageOfAllocs(c *call.Call, topics []store.Topic, pick func(*store.View) []*model.Alloc) ([]render.Alloc, error) {
	gather := func(v *store.View) []render.Alloc { return render.Allocs(v, pick(v), s.agent.Now()) }
	jobs := map[*model.Job]*nomad.Job{}
	withJob := func(a render.Alloc) any {
		if jobs[a.Spec] == nil {
			jobs[a.Spec], _ = render.Version(a.Spec, c.Caller.SeesPasswords())
		}
		full := a.Full()
		full.Job = jobs[a.Spec]
		return full
	}
	key := func(a render.Alloc) call.Key { return call.Key{Created: a.CreateIndex, ID: string(a.ID)} }
	return call.QueryPage(c, s.store, &s.cursors, topics, gather, key, func(a render.Alloc) any { return a.Stub(true) }, withJob)
}

func (s *Server) replyStubs(c *call.Call, topics []store.Topic, pick func(*store.View) []*model.Alloc) error {
	options := render.StubOptions{Resources: c.Flag("resources", false), TaskStates: c.Flag("task_states", true)}
	allocs, err := s.pageOfAllocs(c, topics, pick)
	if err != nil {
		return err
	}
	encoded, err := s.stubs.Encode(allocs, options)
	if err != nil {
		return err
	}
	return c.ReplyArray(encoded)
}

func (s *Server) listAllocs(c *call.Call) error {
	node := model.NodeID(c.Text("node"))
	return s.replyStubs(c, allocTopics(), func(v *store.View) []*model.Alloc {
		return allocsWhere(v.AllAllocs(), func(a *model.Alloc) bool {
			return c.Covers(a.Job.Namespace) && c.HasPrefix(string(a.ID)) && (node == "" || a.Node == node)
		})
	})
}

func (s *Server) jobAllocs(c *call.Call) error {
	return s.replyStubs(c, []store.Topic{store.JobTopic(c.Job())}, func(v *store.View) []*model.Alloc { return v.Allocs(c.Job()) })
}

func (s *Server) nodeAllocs(c *call.Call) error {
	allocs, err := s.pageOfAllocs(c, allocTopics(), func(v *store.View) []*model.Alloc { return v.AllocsOn(model.NodeID(c.ID)) })
	if err != nil {
		return err
	}
	encoded, err := render.EncodeWithJobs(allocs, c.Caller.SeesPasswords())
	if err != nil {
		return err
	}
	return c.ReplyArray(encoded)
}

func (s *Server) readAlloc(c *call.Call) error {
	found, err := lookUp(s, c, "alloc "+c.ID, allocTopics(), func(v *store.View) *render.Alloc {
		return render.OneAlloc(v, model.AllocID(c.ID), s.agent.Now())
	})
	if err != nil {
		return err
	}
	encoded, err := render.EncodeWithJobs([]render.Alloc{*found}, c.Caller.SeesPasswords())
	if err != nil {
		return err
	}
	return c.Reply(encoded[0])
}

func (s *Server) stopAlloc(c *call.Call) error {
	a, err := s.findAlloc(c, model.AllocID(c.ID))
	if err != nil {
		return err
	}
	return s.change(c, steward.Request{
		Job: a.Job, StopAlloc: &steward.StopAlloc{Alloc: a.ID, NoDelay: c.Flag("no_shutdown_delay", false)},
	})
}
