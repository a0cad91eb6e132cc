package api

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/agent"
	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/drivers/builtin"
	"caravan/model"
	"caravan/store"
)

// maxVariable bounds the keys and values of one variable together.
const maxVariable = 64 << 10

func variableKey(c *call.Call) model.VariableKey {
	return model.VariableKey{Namespace: c.Namespace(), Path: strings.Trim(c.ID, "/")}
}

func (s *Server) listVariables(c *call.Call) error {
	gather := func(v *store.View) []*model.Variable {
		return slices.DeleteFunc(v.Variables(), func(v *model.Variable) bool { return !c.Covers(v.Key.Namespace) || !c.Caller.MayRead(v.Key) })
	}
	key := func(v *model.Variable) call.Key { return call.Key{Namespace: v.Key.Namespace, ID: v.Key.Path} }
	stub := func(v *model.Variable) any { return render.VariableStub(v) }
	variables, err := call.QueryPage(c, s.store, &s.cursors, topicsOf(store.KindVariable), gather, key, stub)
	if err != nil {
		return err
	}
	return c.Reply(render.Each(variables, render.VariableStub))
}

func (s *Server) readVariable(c *call.Call) error {
	key := variableKey(c)
	if err := checkNamespace(key.Namespace); err != nil {
		return err
	}
	if !c.Caller.MayRead(key) {
		return c.Caller.Need(model.Deploy)
	}
	variable, err := lookUp(s, c, "variable "+key.Path, topicsOf(store.KindVariable), func(v *store.View) *model.Variable {
		return v.Variable(key)
	})
	if err != nil {
		return err
	}
	return c.Reply(render.Variable(variable))
}

func (s *Server) putVariable(c *call.Call) error {
	asked, err := call.Decode[nomad.Variable](c)
	if err != nil {
		return err
	}
	if asked.Lock != nil || c.Has("lock-acquire") || c.Has("lock-renew") || c.Has("lock-release") {
		return notImplemented("Caravan has no variable locks: both sides of a partition take writes, so two could hold one")
	}
	key := variableKey(c)
	if !c.Has("namespace") {
		key.Namespace = cmp.Or(asked.Namespace, key.Namespace)
	}
	if err := cmp.Or(checkVariablePath(key.Path), checkItems(asked.Items)); err != nil {
		return err
	}
	return s.changeVariable(c, agent.VariableChange{Key: key, Items: asked.Items})
}

func (s *Server) deleteVariable(c *call.Call) error {
	return s.changeVariable(c, agent.VariableChange{Key: variableKey(c)})
}

func (s *Server) changeVariable(c *call.Call, change agent.VariableChange) error {
	if c.Text("cas") != "" {
		change.CheckIndex = new(model.Index(c.Number("cas")))
	}
	if err := cmp.Or(c.Err(), checkNamespace(change.Key.Namespace), s.mayChangeVariable(c, change.Key)); err != nil {
		return err
	}
	result, err := s.agent.ChangeVariable(c.Context(), change)
	if err != nil {
		return err
	}
	c.SetIndex(s.index())
	switch {
	case result.Conflict:
		return c.ReplyAs(http.StatusConflict, render.Variable(cmp.Or(result.Variable, &model.Variable{Key: change.Key})))
	case change.Items == nil:
		c.Writer.WriteHeader(http.StatusNoContent)
		return nil
	default:
		return c.Reply(render.Variable(result.Variable))
	}
}

// mayChangeVariable guards the variables that a raw_exec task's templates can read: one may be its script.
func (s *Server) mayChangeVariable(c *call.Call, key model.VariableKey) error {
	if c.Caller.RawExec {
		return nil
	}
	job, read := model.JobKey{}, false
	s.store.Read(func(v *store.View) { job, read = rawExecJobReading(v, key) })
	if !read {
		return nil
	}
	return access.NoRawExec("job "+job.ID, "changing a variable that it can read")
}

// rawExecJobReading finds a job, perhaps a purged one, in which a variable can reach a raw_exec task.
func rawExecJobReading(v *store.View, key model.VariableKey) (model.JobKey, bool) {
	reads := func(job model.JobKey, readers *model.RawExecReaders) bool {
		return readers != nil && slices.ContainsFunc(readers.Tasks, func(task string) bool {
			return model.Workload{Job: job, Group: readers.Group, Task: task}.MayRead(key)
		})
	}
	for _, job := range versionsInPlay(v) {
		if slices.ContainsFunc(job.Groups, func(group *model.Group) bool { return reads(job.Key, group.RawExecReaders(builtin.Traits)) }) {
			return job.Key, true
		}
	}
	for _, report := range remnants(v) {
		if reads(report.Job, report.Readers) {
			return report.Job, true
		}
	}
	return model.JobKey{}, false
}

// versionsInPlay lists the versions that run, or may come to without anyone submitting them: each job's current one,
// those that its allocs still run, and its latest stable one, to which a failed rollout goes back.
func versionsInPlay(v *store.View) (versions []*model.Job) {
	for _, job := range v.Jobs() {
		inPlay := map[model.RevisionID]bool{job.Revision: true}
		for _, a := range v.Allocs(job.Key) {
			inPlay[a.Revision] = inPlay[a.Revision] || a.Listed() && !a.Ended()
		}
		history := v.Versions(job.Key)
		stable := slices.IndexFunc(history, func(version *model.Job) bool { return version.Stable })
		for i, version := range history {
			if inPlay[version.Revision] || i == stable {
				versions = append(versions, version)
			}
		}
	}
	return versions
}

func checkVariablePath(path string) error {
	if !model.IsWord(path, "-_~/") {
		return model.Invalid.Errorf("a variable's path is 1 to %d letters, digits and the marks - _ ~ /, not %q", model.MaxWord, path)
	}
	under := func(folder string) bool { return strings.HasPrefix(path+"/", folder+"/") }
	if under("nomad") && !under("nomad/jobs") && !under("nomad/job-templates") {
		return model.Invalid.Errorf("the paths under nomad/ are reserved, except nomad/jobs and nomad/job-templates")
	}
	return nil
}

// checkItems never quotes a value, which is a secret.
func checkItems(items map[string]string) error {
	size := 0
	for name, value := range items {
		size += len(name) + len(value)
	}
	switch {
	case len(items) == 0:
		return model.Invalid.Errorf(`a variable needs at least one item; send "Items": {"KEY": "VALUE"}`)
	case size > maxVariable:
		return model.Invalid.Errorf("the variable's items are %d bytes, over the limit of %d KiB", size, maxVariable>>10)
	default:
		return nil
	}
}
