package api

import (
	"encoding/json"
	"slices"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/api/wire"
	"caravan/model"
	"caravan/problem"
	"caravan/store"
)

// problemHandlers show the cluster's problems, and take a person's word that one is known.
type problemHandlers struct{ *backend }

func (h problemHandlers) listProblems(c *call.Call) error {
	if err := c.Await(h.store, store.Topic{}); err != nil {
		return err
	}
	c.SetIndex(h.index())
	key := model.JobKey{Namespace: c.Namespace(), ID: c.Text("job")}
	if key.ID == "" {
		return c.Reply(render.Each(h.visibleProblems(c), wire.NoticeOf))
	}
	return c.Reply(render.Each(store.Get(h.store, func(v *store.View) []model.Problem {
		if job := v.Job(key); job != nil {
			return problem.OfJob(v, job, h.agent.Now())
		}
		return nil
	}), wire.NoticeOf))
}

// visibleProblems leaves out those of other namespaces. One that is in none may name jobs of any, so it takes the right
// to read them all.
func (h problemHandlers) visibleProblems(c *call.Call) []model.Problem {
	return slices.DeleteFunc(h.agent.Problems().Problems, func(p model.Problem) bool {
		if p.Subject.Namespace == "" {
			return !c.Caller.May(access.ReadJobs, access.Cluster)
		}
		return !c.Covers(p.Subject.Namespace)
	})
}

func (h problemHandlers) findProblem(c *call.Call) (model.Problem, error) {
	problems := h.visibleProblems(c)
	at := slices.IndexFunc(problems, func(p model.Problem) bool { return string(p.ID) == c.ID })
	if at < 0 {
		return model.Problem{}, model.NotFound.Errorf("problem %s not found; it may have cleared", c.ID)
	}
	return problems[at], nil
}

func (h problemHandlers) acknowledgeProblem(c *call.Call) error {
	p, err := h.findProblem(c)
	if err != nil {
		return err
	}
	if p.Subject.Namespace == "" {
		if err := c.Caller.Authorize(access.ManageNodes, access.Cluster); err != nil {
			return err
		}
	}
	if err := h.agent.Acknowledge(c.Context(), p); err != nil {
		return err
	}
	return h.written(c, struct{}{})
}

func (h problemHandlers) readLostValue(c *call.Call) error {
	p, err := h.findProblem(c)
	if err != nil {
		return err
	}
	all := call.Read(c, h.store, topicsOf(store.KindLostWrite), (*store.View).LostWrites)
	at := slices.IndexFunc(all, func(lost *model.LostWrite) bool { return lost.ID == p.Occurrence })
	if p.Code != problem.WriteLost || at < 0 {
		return model.NotFound.Errorf("problem %s holds no value; only a %s does", p.ID, problem.WriteLost)
	}
	lost := all[at]
	if key := lost.Variable; key.Path != "" {
		return c.Reply(struct {
			Namespace, Path string
			Items           map[string]string
		}{key.Namespace, key.Path, lost.Items})
	}
	var job nomad.Job
	if err := json.Unmarshal(lost.Source, &job); err != nil {
		return err
	}
	job.Stop = &lost.Stopped
	for _, group := range job.TaskGroups {
		group.Count = new(lost.Counts[*group.Name])
	}
	return c.Reply(struct{ Job *nomad.Job }{&job})
}
