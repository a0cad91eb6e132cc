package api

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/model"
	"caravan/store"
)

// namespaceHandlers read, describe and delete namespaces.
type namespaceHandlers struct{ *backend }

// maxNamespace bounds the description and meta of a namespace.
const maxNamespace = 64 << 10

// namespaces returns the default namespace, those that were described, and those that a job or variable is in.
func namespaces(v *store.View) map[string]*model.Namespace {
	found := map[string]*model.Namespace{
		model.DefaultNamespace: {Name: model.DefaultNamespace, Description: "For all that names no other namespace"},
	}
	for _, namespace := range v.Namespaces() {
		found[namespace.Name] = namespace
	}
	add := func(name string) {
		if found[name] == nil {
			found[name] = &model.Namespace{Name: name}
		}
	}
	for _, job := range v.Jobs() {
		add(job.Key.Namespace)
	}
	for _, variable := range v.Variables() {
		add(variable.Key.Namespace)
	}
	return found
}

func namespaceTopics() []store.Topic {
	return topicsOf(store.KindNamespace, store.KindJob, store.KindVariable)
}

func (h namespaceHandlers) listNamespaces(c *call.Call) error {
	found, err := call.Query(c, h.store, namespaceTopics(), namespaces)
	if err != nil {
		return err
	}
	maps.DeleteFunc(found, func(name string, _ *model.Namespace) bool { return !c.Covers(name) })
	list := render.Each(slices.Collect(maps.Values(found)), render.Namespace)
	return call.ReplyPage(c, list, func(n *nomad.Namespace) call.Key { return call.Key{ID: n.Name} })
}

func (h namespaceHandlers) readNamespace(c *call.Call) error {
	namespace, err := lookUp(h.backend, c, "namespace "+c.ID, namespaceTopics(), func(v *store.View) *model.Namespace {
		return namespaces(v)[c.ID]
	})
	if err != nil {
		return err
	}
	return c.Reply(render.Namespace(namespace))
}

func (h namespaceHandlers) applyNamespace(c *call.Call) error {
	asked, err := call.DecodeUpTo[nomad.Namespace](c, maxNamespace)
	if err != nil {
		return err
	}
	namespace := &model.Namespace{Name: cmp.Or(asked.Name, c.ID), Description: asked.Description, Meta: asked.Meta}
	if c.ID != "" && c.ID != namespace.Name {
		return model.Invalid.Errorf("the URL names the namespace %q, but the body holds %q", c.ID, namespace.Name)
	}
	if err := cmp.Or(checkNamespace(namespace.Name), checkNamespaceSettings(asked)); err != nil {
		return err
	}
	return h.write(c, func(tx *store.Tx) error {
		tx.PutAsked(namespace)
		return nil
	})
}

// checkNamespaceSettings refuses all but a name, a description and meta, since nothing would enforce the rest.
func checkNamespaceSettings(n nomad.Namespace) error {
	n.Name, n.Description, n.Meta, n.CreateIndex, n.ModifyIndex = "", "", nil, 0, 0
	for field, value := range reflect.ValueOf(n).Fields() {
		if !value.IsZero() {
			return model.Invalid.Errorf("Caravan does not support a namespace's %s: it has only a description and meta", field.Name)
		}
	}
	return nil
}

func checkNamespace(name string) error {
	if !model.IsWord(name, model.LabelMarks) {
		return model.Invalid.Errorf("a namespace's name is 1 to %d letters, digits, hyphens and underscores, not %q", model.MaxWord, name)
	}
	return nil
}

func (h namespaceHandlers) deleteNamespace(c *call.Call) error {
	return h.write(c, func(tx *store.Tx) error {
		switch {
		case c.ID == model.DefaultNamespace:
			return model.Invalid.Errorf("the default namespace cannot be deleted")
		case slices.ContainsFunc(tx.Jobs(), func(j *model.Job) bool { return j.Key.Namespace == c.ID }):
			return model.Conflict.Errorf("namespace %s still has jobs; purge them first", c.ID)
		case slices.ContainsFunc(tx.Variables(), func(v *model.Variable) bool { return v.Key.Namespace == c.ID }):
			return model.Conflict.Errorf("namespace %s still has variables; purge them first", c.ID)
		case tx.Namespace(c.ID) == nil:
			return model.NotFound.Errorf("namespace %s not found", c.ID)
		}
		tx.Delete(tx.Namespace(c.ID))
		return nil
	})
}
