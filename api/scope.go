package api

import (
	"cmp"

	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/model"
	"caravan/store"
)

// scope finds the namespace that a call is about, for the router to authorize.
type scope func(*call.Call) (namespace string, err error)

// global is the scope of what lies in no namespace, and of what shows them all without a filter.
func global(*call.Call) (string, error) { return access.Cluster, nil }

// everywhere is the scope of a list that spans the namespaces, whatever the call says. Its handler keeps the items
// for which [call.Call.Covers] holds.
func everywhere(*call.Call) (string, error) { return access.AllNamespaces, nil }

// listed is the scope of a list of one namespace, or with * of all. Its handler filters as for [everywhere].
func listed(c *call.Call) (string, error) {
	if c.Text("namespace") == access.AllNamespaces {
		return access.AllNamespaces, nil
	}
	return named(c)
}

// named is the scope of one job or variable, whose name means something only within a namespace.
func named(c *call.Call) (string, error) { return namedOr(c, "") }

// namedOr returns the namespace in the URL, or else the one in the body, or else the task's, or else the default.
func namedOr(c *call.Call, inBody string) (string, error) {
	fallback := model.DefaultNamespace
	if task := c.Caller.Task; task != nil {
		fallback = task.Job.Namespace
	}
	namespace := cmp.Or(c.Text("namespace"), inBody, fallback)
	return namespace, checkNamespace(namespace)
}

// inBody returns the scope of a write whose body, of up to limit bytes, may name a namespace or hold a job that does.
func inBody(limit int64) scope {
	return func(c *call.Call) (string, error) {
		body, err := call.DecodeUpTo[struct {
			Namespace string
			Job       struct{ Namespace string }
		}](c, limit)
		if err != nil {
			return "", err
		}
		return namedOr(c, cmp.Or(body.Namespace, body.Job.Namespace))
	}
}

// inPath is the scope of a namespace itself.
func inPath(c *call.Call) (string, error) { return c.ID, checkNamespace(c.ID) }

// The things below have IDs that are unique in the cluster. So the namespace that a call gives proves nothing, and
// the one that counts is that of the job which the thing belongs to.

func (b *backend) ofAlloc(c *call.Call) (string, error) {
	id := allocID(c)
	a, err := lookUpNow(b, c, "alloc "+string(id), allocTopics(), func(v *store.View) *model.Alloc { return listedAlloc(v, id) })
	if err != nil {
		return "", err
	}
	return a.Job.Namespace, nil
}

func (b *backend) ofEval(c *call.Call) (string, error) {
	eval, err := lookUpNow(b, c, "eval "+c.ID, evalTopics(), func(v *store.View) *model.Evaluation {
		return evalByID(v, model.EvalID(c.ID))
	})
	if err != nil {
		return "", err
	}
	return eval.Job.Namespace, nil
}

func (b *backend) ofDeployment(c *call.Call) (string, error) {
	d, err := lookUpNow(b, c, "deployment "+c.ID, topicsOf(store.KindDeployment), func(v *store.View) *model.Deployment {
		return v.Deployment(model.DeploymentID(c.ID))
	})
	if err != nil {
		return "", err
	}
	return d.Job.Namespace, nil
}
