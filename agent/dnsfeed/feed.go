// Package dnsfeed gives DNS servers the service catalog: the agent's own straight from the store, and a plugin's as updates.
package dnsfeed

import (
	"context"
	"sync"

	"caravan/internal/bell"
	"caravan/internal/servicedns"
	"caravan/model"
	"caravan/store"
)

// Source returns the source that reads a store's catalog as it is at each query.
func Source(state *store.Store) servicedns.Source {
	return func(_ context.Context, name string) (instances []servicedns.Instance, _ error) {
		for _, e := range store.Get(state, func(v *store.View) []model.Endpoint { return v.Catalog().Named(name) }) {
			instances = append(instances, instanceOf(e))
		}
		return instances, nil
	}
}

// Of returns the feed of a store's catalog. Changes that come while an update is being sent go into one next update.
// It returns nil when its context ends.
func Of(state *store.Store) servicedns.Feed {
	return func(ctx context.Context, send func(servicedns.Update) error) error {
		var mu sync.Mutex
		changed, due := map[model.AllocID]bool{}, bell.New()
		defer state.Watch(func(_ *store.View, change store.Change) {
			mu.Lock()
			defer mu.Unlock()
			changed[change.Alloc] = true
			due.Ring()
		}, store.KindCatalog.Topic())()

		update := store.Get(state, whole)
		for {
			if err := send(update); err != nil {
				return err
			}
			select {
			case <-due:
			case <-ctx.Done():
				return nil
			}
			mu.Lock()
			allocs := changed
			changed = map[model.AllocID]bool{}
			mu.Unlock()
			update = store.Get(state, func(v *store.View) servicedns.Update { return changesOf(v, allocs) })
		}
	}
}

func whole(v *store.View) servicedns.Update {
	update := servicedns.Update{Whole: true, Allocs: map[model.AllocID][]servicedns.Instance{}}
	add(update, v.Catalog().All())
	return update
}

func changesOf(v *store.View, allocs map[model.AllocID]bool) servicedns.Update {
	update := servicedns.Update{Allocs: map[model.AllocID][]servicedns.Instance{}}
	for id := range allocs {
		update.Allocs[id] = nil
		add(update, v.Catalog().Of(v.Alloc(id)))
	}
	return update
}

func add(update servicedns.Update, endpoints []model.Endpoint) {
	for _, e := range endpoints {
		update.Allocs[e.Alloc.ID] = append(update.Allocs[e.Alloc.ID], instanceOf(e))
	}
}

func instanceOf(e model.Endpoint) servicedns.Instance {
	return servicedns.Instance{
		Service: e.Name, Namespace: e.Alloc.Job.Namespace, Datacenter: e.Node.Datacenter, Provider: e.Provider,
		Address: e.Address, Port: e.Port, Tags: e.Tags, Healthy: e.Healthy(),
	}
}
