package api

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

// namespaceHandlers read, describe and delete namespaces.
type namespaceHandlers struct{ *backend }

// maxNamespace bounds the description and meta of a namespace.
const maxNamespace = 64 << 10

// namespaces returns the default namespace, those that were described, and those that a job or variable is in. The jobs
// that a deleted namespace was left with do not count, unless one of them comes to run again.
func namespaces(v *store.View, now time.Time) map[string]*model.Namespace {
	found := map[string]*model.Namespace{
		model.DefaultNamespace: {Name: model.DefaultNamespace, Description: "For all that names no other namespace"},
	}
	for _, namespace := range v.Namespaces() {
		if !namespace.Deleted {
			found[namespace.Name] = namespace
		}
	}
	for _, job := range v.Jobs() {
		name := job.Key.Namespace
		if found[name] != nil {
			continue
		}
		if deletion := v.Namespace(name); deletion == nil || job.CreateIndex > deletion.ModifyIndex || !isDead(v, job, now) {
			found[name] = &model.Namespace{Name: name}
		}
	}
	for _, variable := range v.Variables() {
		if name := variable.Key.Namespace; found[name] == nil {
			found[name] = &model.Namespace{Name: name}
		}
	}
	return found
}

func isDead(v *store.View, job *model.Job, now time.Time) bool {
	return render.Current(v, job, now).Status == scheduler.JobDead
}

func namespaceTopics() []store.Topic {
	return append(versionTopics(), topicsOf(store.KindNamespace, store.KindLedger, store.KindVariable)...)
}

func (h namespaceHandlers) listNamespaces(c *call.Call) error {
	found, err := call.Query(c, h.store, namespaceTopics(), func(v *store.View) map[string]*model.Namespace {
		return namespaces(v, h.agent.Now())
	})
	if err != nil {
		return err
	}
	maps.DeleteFunc(found, func(name string, _ *model.Namespace) bool { return !c.Covers(name) })
	list := access.Shown(c.Caller, render.Each(slices.Collect(maps.Values(found)), render.Namespace))
	return call.ReplyPage(c, list, func(n *nomad.Namespace) call.Key { return call.Key{ID: n.Name} })
}

func (h namespaceHandlers) readNamespace(c *call.Call) error {
	namespace, err := lookUp(h.backend, c, "namespace "+c.ID, namespaceTopics(), func(v *store.View) *model.Namespace {
		return namespaces(v, h.agent.Now())[c.ID]
	})
	if err != nil {
		return err
	}
	return c.Reply(access.Shown(c.Caller, render.Namespace(namespace)))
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

// deleteNamespace leaves the namespace's dead jobs in it, as Nomad does. A purge would delete their sticky disks.
func (h namespaceHandlers) deleteNamespace(c *call.Call) error {
	name, now := c.ID, h.agent.Now()
	return h.write(c, func(tx *store.Tx) error {
		jobs := slices.DeleteFunc(tx.Jobs(), func(job *model.Job) bool { return job.Key.Namespace != name })
		live := slices.IndexFunc(jobs, func(job *model.Job) bool { return !isDead(tx.View, job, now) })
		switch {
		case name == model.DefaultNamespace:
			return model.Invalid.Errorf("the default namespace cannot be deleted")
		case namespaces(tx.View, now)[name] == nil:
			return model.NotFound.Errorf("namespace %s not found", name)
		case live >= 0:
			// These are Nomad's words. A client that has just stopped the jobs may look for them, to try again.
			return model.Conflict.Errorf("namespace %q has non-terminal jobs, such as %s; stop them first", name, jobs[live].Key.ID)
		case slices.ContainsFunc(tx.Variables(), func(v *model.Variable) bool { return v.Key.Namespace == name }):
			return model.Conflict.Errorf("namespace %s still has variables; purge them first", name)
		case len(jobs) > 0:
			tx.PutAsked(&model.Namespace{Name: name, Deleted: true})
		default:
			tx.Delete(tx.Namespace(name))
		}
		return nil
	})
}
