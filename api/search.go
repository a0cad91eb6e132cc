package api

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/hashicorp/nomad/api/contexts"

	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/model"
	"caravan/store"
)

// searchHandlers find things by their IDs and names.
type searchHandlers struct{ *backend }

// The most matches that a search returns for each context.
const (
	maxPrefixMatches = 20
	maxFuzzyMatches  = 100
)

// findable is something that a search can find.
type findable struct {
	context contexts.Context
	id      string // for a search by prefix; empty for the parts of a job
	name    string // for a fuzzy search
	scope   []string
}

// findables lists all in a context that the caller may see.
func (h searchHandlers) findables(c *call.Call, wanted contexts.Context) ([]findable, error) {
	sources := map[contexts.Context]func(*call.Call, *store.View) []findable{
		contexts.Jobs: findableJobs, contexts.Allocs: findableAllocs, contexts.Nodes: findableNodes,
		contexts.Evals: findableEvals, contexts.Deployments: findableDeployments, contexts.ScalingPolicies: findablePolicies,
		contexts.Variables: findableVariables, contexts.Namespaces: findableNamespaces, contexts.NodePools: findablePools,
		contexts.Plugins: nil, contexts.Volumes: nil, contexts.HostVolumes: nil, // Caravan has none
	}
	if _, known := sources[wanted]; !known && wanted != contexts.All {
		return nil, model.Invalid.Errorf("there is no search context %q; use all, or one of %s", wanted, slices.Sorted(maps.Keys(sources)))
	}
	return call.Query(c, h.store, []store.Topic{{}}, func(v *store.View) (found []findable) {
		for context, source := range sources {
			if source != nil && (wanted == contexts.All || wanted == context) {
				found = append(found, source(c, v)...)
			}
		}
		return found
	})
}

func (h searchHandlers) searchPrefix(c *call.Call) error {
	request, err := call.Decode[nomad.SearchRequest](c)
	if err != nil {
		return err
	}
	found, err := h.findables(c, request.Context)
	if err != nil {
		return err
	}
	reply := nomad.SearchResponse{Matches: map[contexts.Context][]string{}, Truncations: map[contexts.Context]bool{}}
	for _, f := range found {
		if f.id != "" && strings.HasPrefix(f.id, request.Prefix) {
			reply.Matches[f.context] = append(reply.Matches[f.context], f.id)
		}
	}
	for context, ids := range reply.Matches {
		slices.Sort(ids)
		reply.Matches[context], reply.Truncations[context] = ids[:min(len(ids), maxPrefixMatches)], len(ids) > maxPrefixMatches
	}
	return c.Reply(reply)
}

// searchFuzzy finds names that hold a text, those that hold it earliest first. What has no name goes by its prefix.
func (h searchHandlers) searchFuzzy(c *call.Call) error {
	request, err := call.Decode[nomad.FuzzySearchRequest](c)
	if err != nil {
		return err
	}
	found, err := h.findables(c, request.Context)
	if err != nil {
		return err
	}
	text := strings.ToLower(request.Text)
	reply := nomad.FuzzySearchResponse{Matches: map[contexts.Context][]nomad.FuzzyMatch{}, Truncations: map[contexts.Context]bool{}}
	place := func(name string) int { return strings.Index(strings.ToLower(name), text) }
	for _, f := range found {
		if f.name != "" && place(f.name) >= 0 || f.name == "" && strings.HasPrefix(f.id, text) {
			reply.Matches[f.context] = append(reply.Matches[f.context], nomad.FuzzyMatch{ID: cmp.Or(f.name, f.id), Scope: f.scope})
		}
	}
	for context, matches := range reply.Matches {
		slices.SortFunc(matches, func(a, b nomad.FuzzyMatch) int {
			return cmp.Or(cmp.Compare(place(a.ID), place(b.ID)), cmp.Compare(len(a.ID), len(b.ID)), cmp.Compare(a.ID, b.ID))
		})
		reply.Matches[context], reply.Truncations[context] = matches[:min(len(matches), maxFuzzyMatches)], len(matches) > maxFuzzyMatches
	}
	return c.Reply(reply)
}

func findableJobs(c *call.Call, v *store.View) (found []findable) {
	for _, job := range v.Jobs() {
		namespace, id := job.Key.Namespace, job.Key.ID
		if !c.Covers(namespace) {
			continue
		}
		found = append(found, findable{contexts.Jobs, id, job.Name, []string{namespace, id}})
		for _, group := range job.Groups {
			found = append(found, findable{contexts.Groups, "", group.Name, []string{namespace, id}})
			inGroup := []string{namespace, id, group.Name}
			for _, task := range group.Tasks {
				found = append(found, findable{contexts.Tasks, "", task.Name, inGroup})
			}
			for _, service := range group.Services {
				found = append(found, findable{contexts.Services, "", service.Name, inGroup})
			}
		}
	}
	return found
}

func findableAllocs(c *call.Call, v *store.View) (found []findable) {
	for _, a := range v.AllAllocs() {
		if a.Listed() && c.Covers(a.Job.Namespace) {
			found = append(found, findable{contexts.Allocs, string(a.ID), a.Name(), []string{a.Job.Namespace, string(a.ID)}})
		}
	}
	return found
}

func findableNodes(_ *call.Call, v *store.View) []findable {
	return render.Each(render.Nodes(v), func(n *model.NodeState) findable {
		return findable{contexts.Nodes, string(n.ID), n.Name, []string{string(n.ID)}}
	})
}

func findableEvals(c *call.Call, v *store.View) (found []findable) {
	for _, eval := range append(v.AllEvaluations(), render.AllBlocked(v)...) {
		if c.Covers(eval.Job.Namespace) {
			found = append(found, findable{context: contexts.Evals, id: string(eval.ID)})
		}
	}
	return found
}

func findableDeployments(c *call.Call, v *store.View) (found []findable) {
	for _, d := range v.AllDeployments() {
		if c.Covers(d.Job.Namespace) {
			found = append(found, findable{context: contexts.Deployments, id: string(d.ID)})
		}
	}
	return found
}

func findablePolicies(c *call.Call, v *store.View) (found []findable) {
	for _, policy := range render.Policies(v.Jobs()) {
		if c.Covers(policy.Namespace) {
			found = append(found, findable{context: contexts.ScalingPolicies, id: policy.ID})
		}
	}
	return found
}

func findableVariables(c *call.Call, v *store.View) (found []findable) {
	for _, variable := range v.Variables() {
		if key := variable.Key; c.Covers(key.Namespace) && c.Caller.MayRead(key) {
			found = append(found, findable{contexts.Variables, key.Path, key.Path, []string{key.Namespace, key.Path}})
		}
	}
	return found
}

func findableNamespaces(c *call.Call, v *store.View) (found []findable) {
	for name := range namespaces(v) {
		if c.Caller.May(access.ReadJobs, name) {
			found = append(found, findable{context: contexts.Namespaces, id: name, name: name})
		}
	}
	return found
}

func findablePools(_ *call.Call, v *store.View) (found []findable) {
	for name := range pools(v) {
		found = append(found, findable{context: contexts.NodePools, id: name, name: name})
	}
	return found
}
