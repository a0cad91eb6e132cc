package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/screen"
	"caravan/internal/suggest"
)

// Candidate is something that a user may mean by a name or by a prefix of an ID.
type Candidate struct {
	ID   string
	Name string // matches only as a whole; may be empty
	Note string // tells it apart from others
}

// Pick returns the one item that the user means. A whole ID or name wins over a prefix.
func Pick[T any](kind, typed string, items []T, describe func(T) Candidate) (T, error) {
	var none T
	if typed == "" {
		return none, fmt.Errorf("the %s's ID is empty", kind)
	}
	var whole, partial []T
	var names []string
	for _, item := range items {
		switch c := describe(item); {
		case c.ID == typed || c.Name == typed:
			whole = append(whole, item)
		case strings.HasPrefix(c.ID, typed):
			partial = append(partial, item)
		case c.Name != "":
			names = append(names, c.Name)
		}
	}
	matches := whole
	if len(matches) == 0 {
		matches = partial
	}
	switch len(matches) {
	case 0:
		return none, fmt.Errorf("no %s matches %q%s", kind, typed, suggest.Hint(typed, slices.Values(names)))
	case 1:
		return matches[0], nil
	default:
		return none, ambiguous(kind, typed, matches, describe)
	}
}

func ambiguous[T any](kind, typed string, matches []T, describe func(T) Candidate) error {
	const shown = 10
	var b strings.Builder
	fmt.Fprintf(&b, "%q matches %s; say which:", typed, screen.Count(len(matches), kind))
	for _, match := range matches[:min(len(matches), shown)] {
		c := describe(match)
		b.WriteString("\n  " + screen.Escape(strings.TrimSpace(c.ID+"  "+c.Note)))
	}
	if len(matches) > shown {
		fmt.Fprintf(&b, "\n  and %d more", len(matches)-shown)
	}
	return errors.New(b.String())
}

// CheckName returns an error unless the user has typed one of the known names, as of a job's groups.
func CheckName(kind, typed string, known []string) error {
	switch {
	case slices.Contains(known, typed):
		return nil
	case len(known) == 0:
		return fmt.Errorf("there is no %s %q, nor any other", kind, typed)
	default:
		hint := cmp.Or(suggest.Hint(typed, slices.Values(known)), fmt.Sprintf("; choose from %q", known))
		return fmt.Errorf("there is no %s %q%s", kind, typed, hint)
	}
}

// FindJob returns the job of that ID or prefix, and enters its namespace.
func (c *Client) FindJob(ctx context.Context, typed string) (*nomad.Job, error) {
	if typed != "" && !c.AllNamespaces() {
		if job, err := Of(c.Jobs().Info, typed).Get(ctx); !IsNotFound(err) {
			return job, err
		}
	}
	jobs, _, err := c.Jobs().List(Query(ctx))
	if err != nil {
		return nil, err
	}
	// A prefix of a parent's ID is a prefix of its children's too, but means the parent.
	jobs = slices.DeleteFunc(jobs, func(j *nomad.JobListStub) bool { return strings.HasPrefix(j.ParentID, typed) })
	found, err := Pick("job", typed, jobs, func(j *nomad.JobListStub) Candidate {
		return Candidate{ID: j.ID, Name: j.ID, Note: screen.If(c.AllNamespaces(), "in namespace "+j.Namespace)}
	})
	if err != nil {
		return nil, cmp.Or(c.jobElsewhere(ctx, typed), err)
	}
	c.Enter(found.Namespace)
	return Of(c.Jobs().Info, found.ID).Get(ctx)
}

// jobElsewhere returns an error that says so if a job of that very ID is in another namespace.
func (c *Client) jobElsewhere(ctx context.Context, id string) error {
	if c.AllNamespaces() {
		return nil
	}
	q := Query(ctx)
	q.Namespace, q.Prefix = nomad.AllNamespacesNamespace, id
	jobs, _, _ := c.Jobs().List(q) // without the list, the caller's own error stands
	for _, job := range jobs {
		if job.ID == id {
			return fmt.Errorf("job %q is not in this namespace: add -namespace=%s", id, job.Namespace)
		}
	}
	return nil
}

// JobCommand returns a command on a job of the present namespace, as the user can paste it.
func (c *Client) JobCommand(verb, id string) string {
	implied := cmp.Or(c.namespace, nomad.DefaultNamespace) == cmp.Or(os.Getenv("NOMAD_NAMESPACE"), nomad.DefaultNamespace)
	return "agent job " + verb + screen.If(!implied, " -namespace="+c.namespace) + " " + screen.ShellWord(id)
}

// findByID picks among things whose IDs are unique across namespaces.
func findByID[T any](ctx context.Context, c *Client, kind, typed string, list Reader[[]T], describe func(T) Candidate) (T, error) {
	q := Query(ctx)
	q.Prefix = typed
	if !c.confined {
		q.Namespace = nomad.AllNamespacesNamespace
	}
	items, _, err := list(q)
	if err != nil {
		var none T
		return none, err
	}
	return Pick(kind, typed, items, describe)
}

// FindAlloc returns the alloc whose ID begins so, and enters its namespace.
func (c *Client) FindAlloc(ctx context.Context, typed string) (*wire.Alloc, error) {
	found, err := findByID(ctx, c, "alloc", typed, c.Allocations().List, func(a *nomad.AllocationListStub) Candidate {
		return Candidate{ID: a.ID, Note: a.Name + "  " + a.ClientStatus}
	})
	if err != nil {
		return nil, err
	}
	c.Enter(found.Namespace)
	return c.Alloc(found.ID).Get(ctx)
}

// FindDeployment returns the deployment whose ID begins so, and enters its namespace.
func (c *Client) FindDeployment(ctx context.Context, typed string) (*nomad.Deployment, error) {
	found, err := findByID(ctx, c, "deployment", typed, c.Deployments().List, func(d *nomad.Deployment) Candidate {
		return Candidate{ID: d.ID, Note: d.JobID + "  " + d.Status}
	})
	if err == nil {
		c.Enter(found.Namespace)
	}
	return found, err
}

// FindEval returns the evaluation whose ID begins so, and enters its namespace.
func (c *Client) FindEval(ctx context.Context, typed string) (*nomad.Evaluation, error) {
	found, err := findByID(ctx, c, "evaluation", typed, c.Evaluations().List, func(e *nomad.Evaluation) Candidate {
		return Candidate{ID: e.ID, Note: e.JobID + "  " + e.TriggeredBy}
	})
	if err != nil {
		return nil, err
	}
	c.Enter(found.Namespace)
	return Of(c.Evaluations().Info, found.ID).Get(ctx)
}

// FindNode returns the node of that name, or whose ID begins so.
func (c *Client) FindNode(ctx context.Context, typed string) (*nomad.NodeListStub, error) {
	nodes, _, err := c.Nodes().List(Query(ctx))
	if err != nil {
		return nil, err
	}
	return Pick("node", typed, nodes, func(n *nomad.NodeListStub) Candidate {
		return Candidate{ID: n.ID, Name: n.Name, Note: n.Name + "  " + n.Status}
	})
}

// Status is the read of the cluster as the agent sees it.
func (c *Client) Status() Reader[*wire.Status] { return At[*wire.Status](c, wire.StatusPath) }

// Problems reads those of one job or, if its ID is empty, all that the caller may see.
func (c *Client) Problems(job string) Reader[[]wire.Notice] {
	return func(q *nomad.QueryOptions) ([]wire.Notice, *nomad.QueryMeta, error) {
		q.Params = map[string]string{"job": job}
		return At[[]wire.Notice](c, wire.ProblemsPath)(q)
	}
}
