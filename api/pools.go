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

func poolTopics() []store.Topic {
	return append(versionTopics(), topicsOf(store.KindNode, store.KindControl, store.KindLiveness)...)
}

func (h poolHandlers) listPools(c *call.Call) error {
	found, err := call.Query(c, h.store, poolTopics(), render.Pools)
	if err != nil {
		return err
	}
	return call.ReplyPage(c, slices.Collect(maps.Values(found)), func(p *nomad.NodePool) call.Key { return call.Key{ID: p.Name} })
}

func (h poolHandlers) readPool(c *call.Call) error {
	pool, err := lookUp(h.backend, c, "node pool "+c.ID, poolTopics(), func(v *store.View) *nomad.NodePool {
		return render.Pools(v)[c.ID]
	})
	if err != nil {
		return err
	}
	return c.Reply(pool)
}
