package dns

import (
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
		for _, name := range change.Services {
			x.remove(store.ServiceKey{Namespace: change.Job.Namespace, Name: name}, change.Alloc)
		}
		x.addAll(v.Alloc(change.Alloc))
	}, store.KindCatalog.Topic())
	catalog.Read(func(v *store.View) {
		for _, a := range v.AllAllocs() {
			x.addAll(a)
		}
	})
	return stop
}

func (x index) addAll(a *model.Alloc) {
	for _, service := range a.Offered() {
		x.add(store.ServiceKey{Namespace: a.Job.Namespace, Name: service.Name}, a.ID)
	}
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
	delete(x[name][key], alloc)
	if len(x[name][key]) == 0 {
		delete(x[name], key)
	}
	if len(x[name]) == 0 {
		delete(x, name)
	}
}
