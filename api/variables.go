package api

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/agent"
	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/model"
	"caravan/store"
)

// variableHandlers read and write variables.
type variableHandlers struct{ *backend }

// maxVariable bounds the keys and values of one variable together.
const maxVariable = 64 << 10

func variableKey(c *call.Call) model.VariableKey {
	return model.VariableKey{Namespace: c.Namespace(), Path: strings.Trim(c.ID, "/")}
}

func (h variableHandlers) listVariables(c *call.Call) error {
	gather := func(v *store.View) []*model.Variable {
		return slices.DeleteFunc(v.Variables(), func(v *model.Variable) bool { return !c.Covers(v.Key.Namespace) || !c.Caller.MayRead(v.Key) })
	}
	key := func(v *model.Variable) call.Key { return call.Key{Namespace: v.Key.Namespace, ID: v.Key.Path} }
	stub := func(v *model.Variable) any { return render.VariableStub(v) }
	variables, err := call.QueryPage(c, h.store, &h.cursors, topicsOf(store.KindVariable), gather, key, stub)
	if err != nil {
		return err
	}
	return call.ReplyList(c, variables, render.VariableStub)
}

func (h variableHandlers) readVariable(c *call.Call) error {
	key := variableKey(c)
	if err := c.Caller.NeedToRead(key); err != nil {
		return err
	}
	variable, err := lookUp(h.backend, c, "variable "+key.Path, topicsOf(store.KindVariable), func(v *store.View) *model.Variable {
		return v.Variable(key)
	})
	if err != nil {
		return err
	}
	return c.Reply(render.Variable(variable))
}

func (h variableHandlers) putVariable(c *call.Call) error {
	asked, err := call.Decode[nomad.Variable](c)
	if err != nil {
		return err
	}
	if asked.Lock != nil || c.Has("lock-acquire") || c.Has("lock-renew") || c.Has("lock-release") {
		return notImplemented("Caravan has no variable locks: both sides of a partition take writes, so two could hold one")
	}
	key := variableKey(c)
	if err := cmp.Or(checkVariablePath(key.Path), checkItems(asked.Items)); err != nil {
		return err
	}
	return h.changeVariable(c, agent.VariableChange{Key: key, Items: asked.Items})
}

func (h variableHandlers) deleteVariable(c *call.Call) error {
	return h.changeVariable(c, agent.VariableChange{Key: variableKey(c)})
}

func (h variableHandlers) changeVariable(c *call.Call, change agent.VariableChange) error {
	if c.Text("cas") != "" {
		change.CheckIndex = new(model.Index(c.Number("cas")))
	}
	if err := cmp.Or(c.Err(), c.Caller.NeedToChange(h.store, change.Key)); err != nil {
		return err
	}
	result, err := h.agent.ChangeVariable(c.Context(), change)
	if err != nil {
		return err
	}
	c.SetIndex(h.index())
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

func checkVariablePath(path string) error {
	if !model.IsWord(path, model.PathMarks) {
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
