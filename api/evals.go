package api

import (
	"slices"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/model"
	"caravan/store"
)

// evalHandlers read evaluations.
type evalHandlers struct{ *backend }

func evalTopics() []store.Topic {
	return append(versionTopics(), topicsOf(store.KindEvaluation, store.KindLedger)...)
}

// pageOfEvals is a blocking query for a list of evaluations.
func (h evalHandlers) pageOfEvals(c *call.Call, topics []store.Topic, pick func(*store.View) []*model.Evaluation) ([]*model.Evaluation, error) {
	key := func(e *model.Evaluation) call.Key { return call.Key{Created: e.CreateIndex, ID: string(e.ID)} }
	return call.QueryPage(c, h.store, &h.cursors, topics, pick, key, func(e *model.Evaluation) any { return render.Evaluation(e) })
}

func (h evalHandlers) evals(c *call.Call) ([]*model.Evaluation, error) {
	job, status := c.Text("job"), c.Text("status")
	return h.pageOfEvals(c, evalTopics(), func(v *store.View) []*model.Evaluation {
		return slices.DeleteFunc(append(v.AllEvaluations(), render.AllBlocked(v)...), func(e *model.Evaluation) bool {
			return !c.Covers(e.Job.Namespace) || job != "" && e.Job.ID != job || status != "" && render.Evaluation(e).Status != status
		})
	})
}

func (h evalHandlers) listEvals(c *call.Call) error {
	evals, err := h.evals(c)
	if err != nil {
		return err
	}
	return call.ReplyList(c, evals, render.Evaluation)
}

func (h evalHandlers) countEvals(c *call.Call) error {
	evals, err := h.evals(c)
	if err != nil {
		return err
	}
	return c.Reply(nomad.EvalCountResponse{Count: len(evals)})
}

func (h evalHandlers) jobEvals(c *call.Call) error {
	evals, err := h.pageOfEvals(c, []store.Topic{store.JobTopic(c.Job())}, func(v *store.View) []*model.Evaluation {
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
	return call.ReplyList(c, evals, render.Evaluation)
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

func (h evalHandlers) readEval(c *call.Call) error {
	eval, err := lookUp(h.backend, c, "eval "+c.ID, evalTopics(), func(v *store.View) *model.Evaluation {
		return evalByID(v, model.EvalID(c.ID))
	})
	if err != nil {
		return err
	}
	return c.Reply(render.Evaluation(eval))
}
