package api

import (
	"slices"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/model"
	"caravan/store"
)

func evalTopics() []store.Topic { return topicsOf(store.KindEvaluation, store.KindLedger) }

func evalKey(e *nomad.Evaluation) call.Key {
	return call.Key{Created: model.Index(e.CreateIndex), ID: e.ID}
}

func (s *Server) evals(c *call.Call) ([]*nomad.Evaluation, error) {
	all, err := call.Query(c, s.store, evalTopics(), func(v *store.View) []*model.Evaluation {
		return append(v.AllEvaluations(), render.AllBlocked(v)...)
	})
	job, status := c.Text("job"), c.Text("status")
	return slices.DeleteFunc(render.Each(all, render.Evaluation), func(e *nomad.Evaluation) bool {
		return !c.Covers(e.Namespace) || job != "" && e.JobID != job || status != "" && e.Status != status
	}), err
}

func (s *Server) listEvals(c *call.Call) error {
	evals, err := s.evals(c)
	if err != nil {
		return err
	}
	return call.ReplyPage(c, evals, evalKey)
}

func (s *Server) countEvals(c *call.Call) error {
	evals, err := s.evals(c)
	if err != nil {
		return err
	}
	if evals, err = call.Page(c, evals, evalKey, call.Itself); err != nil {
		return err
	}
	return c.Reply(nomad.EvalCountResponse{Count: len(evals)})
}

func (s *Server) jobEvals(c *call.Call) error {
	evals, err := call.Query(c, s.store, []store.Topic{store.JobTopic(c.Job())}, func(v *store.View) []*model.Evaluation {
		evals := v.Evaluations(c.Job())
		if job := v.Job(c.Job()); job != nil {
			if blocked := render.Blocked(v, job); blocked != nil {
				return append(evals, blocked)
			}
		}
		return evals
	})
	if err != nil {
		return err
	}
	return call.ReplyPage(c, render.Each(evals, render.Evaluation), evalKey)
}

func evalByID(v *store.View, id model.EvalID) *model.Evaluation {
	if eval := v.Evaluation(id); eval != nil {
		return eval
	}
	for _, eval := range render.AllBlocked(v) {
		if eval.ID == id {
			return eval
		}
	}
	return nil
}

func (s *Server) readEval(c *call.Call) error {
	eval, err := lookUp(s, c, "eval "+c.ID, evalTopics(), func(v *store.View) *model.Evaluation {
		return evalByID(v, model.EvalID(c.ID))
	})
	if err != nil {
		return err
	}
	return c.Reply(render.Evaluation(eval))
}

func (s *Server) evalAllocs(c *call.Call) error {
	return s.replyStubs(c, allocTopics(), func(v *store.View) []*model.Alloc {
		eval := v.Evaluation(model.EvalID(c.ID))
		if eval == nil {
			return nil
		}
		return allocsWhere(v.Allocs(eval.Job), func(a *model.Alloc) bool { return a.Eval == eval.ID })
	})
}
