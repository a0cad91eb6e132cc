package dns

import (
	"slices"
	"strings"

	"caravan/model"
	"caravan/store"
)

// index finds the catalog's keys by a name in lower case, which DNS asks for across namespaces and whatever the
// case. It lists the allocs under each key only to know when the key can go. The store's lock guards it.
type index map[string]map[store.ServiceKey]map[model.AllocID]bool

// follow fills the index, and keeps it up to date until stop is called. No query may be under way when it is called.
func (x index) follow(catalog *store.Store) (stop func()) {
	stop = catalog.Watch(func(v *store.View, change store.Change) {
		offered := servicesOf(v.Alloc(change.Alloc))
		for _, name := range change.Services {
			key := store.ServiceKey{Namespace: change.Job.Namespace, Name: name}
			if slices.ContainsFunc(offered, func(s model.ServiceInstance) bool { return s.Name == name }) {
				x.add(key, change.Alloc)
			} else {
				x.remove(key, change.Alloc)
			}
		}
	}, store.KindCatalog.Topic())
	catalog.Read(func(v *store.View) {
		for _, a := range v.AllAllocs() {
			for _, service := range servicesOf(a) {
				x.add(store.ServiceKey{Namespace: a.Job.Namespace, Name: service.Name}, a.ID)
			}
		}
	})
	return stop
}

func servicesOf(a *model.Alloc) []model.ServiceInstance {
	if a == nil || a.Report == nil || !a.Report.Live() {
		return nil
	}
	return a.Report.Services
}

func (x index) add(key store.ServiceKey, alloc model.AllocID) {
	name := strings.ToLower(key.Name)
	if x[name] == nil {
		x[name] = map[store.ServiceKey]map[model.AllocID]bool{}
	}
	if x[name][key] == nil {
		x[name][key] = map[model.AllocID]bool{}
	}
	x[name][key][alloc] = true
}

func (x index) remove(key store.ServiceKey, alloc model.AllocID) {
	name := strings.ToLower(key.Name)
	if delete(x[name][key], alloc); len(x[name][key]) == 0 {
		delete(x[name], key)
	}
	if len(x[name]) == 0 {
		delete(x, name)
	}
}
