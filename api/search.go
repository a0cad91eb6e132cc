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

// candidate is something that a search can find.
type candidate struct {
	context contexts.Context
	id      string // for a search by prefix; empty for the parts of a job
	name    string // for a fuzzy search
	scope   []string
}

// candidates lists all in a context that the caller may see.
func (h searchHandlers) candidates(c *call.Call, wanted contexts.Context) ([]candidate, error) {
	sources := map[contexts.Context]func(*call.Call, *store.View) []candidate{
		contexts.Jobs: searchableJobs, contexts.Allocs: searchableAllocs, contexts.Nodes: searchableNodes,
		contexts.Evals: searchableEvals, contexts.Deployments: searchableDeployments, contexts.ScalingPolicies: searchablePolicies,
		contexts.Variables: searchableVariables, contexts.Namespaces: h.searchableNamespaces, contexts.NodePools: searchablePools,
		contexts.HostVolumes: searchableVolumes,
		contexts.Plugins:     nil, contexts.Volumes: nil, // these belong to CSI
	}
	if _, known := sources[wanted]; !known && wanted != contexts.All {
		return nil, model.Invalid.Errorf("there is no search context %q; use all, or one of %s", wanted, slices.Sorted(maps.Keys(sources)))
	}
	return call.Query(c, h.store, []store.Topic{{}}, func(v *store.View) (found []candidate) {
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
	found, err := h.candidates(c, request.Context)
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
	found, err := h.candidates(c, request.Context)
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

func searchableJobs(c *call.Call, v *store.View) (found []candidate) {
	for _, job := range v.Jobs() {
		namespace, id := job.Key.Namespace, job.Key.ID
		if !c.Covers(namespace) {
			continue
		}
		found = append(found, candidate{contexts.Jobs, id, job.Name, []string{namespace, id}})
		for _, group := range job.Groups {
			found = append(found, candidate{contexts.Groups, "", group.Name, []string{namespace, id}})
			inGroup := []string{namespace, id, group.Name}
			for _, task := range group.Tasks {
				found = append(found, candidate{contexts.Tasks, "", task.Name, inGroup})
			}
			for _, service := range group.Services {
				found = append(found, candidate{contexts.Services, "", service.Name, inGroup})
			}
		}
	}
	return found
}

func searchableAllocs(c *call.Call, v *store.View) (found []candidate) {
	for _, a := range v.AllAllocs() {
		if a.Listed() && c.Covers(a.Job.Namespace) {
			found = append(found, candidate{contexts.Allocs, string(a.ID), a.Name(), []string{a.Job.Namespace, string(a.ID)}})
		}
	}
	return found
}

func searchableNodes(_ *call.Call, v *store.View) []candidate {
	return render.Each(render.Nodes(v), func(n *model.NodeState) candidate {
		return candidate{contexts.Nodes, string(n.ID), n.Name, []string{string(n.ID)}}
	})
}

func searchableEvals(c *call.Call, v *store.View) (found []candidate) {
	for _, eval := range append(v.AllEvaluations(), render.AllBlocked(v)...) {
		if c.Covers(eval.Job.Namespace) {
			found = append(found, candidate{context: contexts.Evals, id: string(eval.ID)})
		}
	}
	return found
}

func searchableDeployments(c *call.Call, v *store.View) (found []candidate) {
	for _, d := range v.AllDeployments() {
		if c.Covers(d.Job.Namespace) {
			found = append(found, candidate{context: contexts.Deployments, id: string(d.ID)})
		}
	}
	return found
}

func searchablePolicies(c *call.Call, v *store.View) (found []candidate) {
	for _, policy := range render.Policies(v.Jobs()) {
		if c.Covers(policy.Namespace) {
			found = append(found, candidate{context: contexts.ScalingPolicies, id: policy.ID})
		}
	}
	return found
}

func searchableVariables(c *call.Call, v *store.View) (found []candidate) {
	for _, variable := range v.Variables() {
		if key := variable.Key; c.Covers(key.Namespace) && c.Caller.MayRead(key) {
			found = append(found, candidate{contexts.Variables, key.Path, key.Path, []string{key.Namespace, key.Path}})
		}
	}
	return found
}

func (h searchHandlers) searchableNamespaces(c *call.Call, v *store.View) (found []candidate) {
	for name := range namespaces(v, h.agent.Now()) {
		if c.Caller.May(access.ReadJobs, name) {
			found = append(found, candidate{context: contexts.Namespaces, id: name, name: name})
		}
	}
	return found
}

func searchablePools(_ *call.Call, v *store.View) (found []candidate) {
	for name := range render.Pools(v) {
		found = append(found, candidate{context: contexts.NodePools, id: name, name: name})
	}
	return found
}
