package api

import (
	"maps"
	"slices"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/store"
)

// poolHandlers read node pools.
type poolHandlers struct{ *backend }

// pools returns the node pools: the two that are built in, and those that a node or a job names.
func pools(v *store.View) map[string]*nomad.NodePool {
	found := map[string]*nomad.NodePool{
		nomad.NodePoolAll:     {Name: nomad.NodePoolAll, Description: "Every node of the cluster."},
		nomad.NodePoolDefault: {Name: nomad.NodePoolDefault, Description: "The nodes that name no pool."},
	}
	add := func(name string) {
		if found[name] == nil {
			found[name] = &nomad.NodePool{Name: name}
		}
	}
	for _, node := range render.Nodes(v) {
		add(node.Pool)
	}
	for _, job := range v.Jobs() {
		add(job.NodePool)
	}
	return found
}

func (h poolHandlers) listPools(c *call.Call) error {
	found, err := call.Query(c, h.store, topicsOf(store.KindNode, store.KindJob), pools)
	if err != nil {
		return err
	}
	return call.ReplyPage(c, slices.Collect(maps.Values(found)), func(p *nomad.NodePool) call.Key { return call.Key{ID: p.Name} })
}

func (h poolHandlers) readPool(c *call.Call) error {
	pool, err := lookUp(h.backend, c, "node pool "+c.ID, topicsOf(store.KindNode, store.KindJob), func(v *store.View) *nomad.NodePool {
		return pools(v)[c.ID]
	})
	if err != nil {
		return err
	}
	return c.Reply(pool)
}
