package status

import (
	"context"
	"slices"

	"github.com/hashicorp/nomad/api/contexts"

	"caravan/cmd/agent/internal/alloc"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/job"
	"caravan/cmd/agent/internal/node"
	"caravan/cmd/agent/internal/rollout"
	"caravan/cmd/agent/internal/verb"
)

// kind is a kind of thing that has a status command of its own.
type kind struct {
	name    string
	context contexts.Context
	// show is that command. It takes the same first argument.
	show func(context.Context, *verb.Call) error
}

// showOne shows whatever the first argument names, as the status command of its kind does.
func showOne(ctx context.Context, c *verb.Call) error {
	if err := c.API.CheckNamespace(ctx); err != nil {
		return err
	}
	typed := c.Arg(0)
	found, _, err := c.API.Search().PrefixSearch(typed, contexts.All, client.Query(ctx))
	if err != nil {
		return err
	}
	nodes, _, err := c.API.Nodes().List(client.Query(ctx))
	if err != nil {
		return err
	}
	for _, n := range nodes {
		if n.Name == typed && !slices.Contains(found.Matches[contexts.Jobs], typed) {
			return node.Status(ctx, c)
		}
	}
	type match struct {
		kind
		id string
	}
	var matches []match
	for _, k := range []kind{
		{"job", contexts.Jobs, job.Status}, {"alloc", contexts.Allocs, alloc.Status}, {"node", contexts.Nodes, node.Status},
		{"deployment", contexts.Deployments, rollout.DeploymentStatus}, {"evaluation", contexts.Evals, rollout.EvalStatus},
	} {
		for _, id := range found.Matches[k.context] {
			matches = append(matches, match{k, id})
		}
	}
	// Among things of one kind, that kind's command chooses. If there is nothing, a job was most likely meant.
	switch {
	case len(matches) == 0:
		return job.Status(ctx, c)
	case matches[0].name == matches[len(matches)-1].name:
		return matches[0].show(ctx, c)
	}
	meant, err := client.Pick("thing", typed, matches, func(m match) client.Candidate { return client.Candidate{ID: m.id, Note: m.name} })
	if err != nil {
		return err
	}
	return meant.show(ctx, c)
}
