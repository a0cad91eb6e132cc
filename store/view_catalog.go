package store

import (
	"caravan/catalog"
	"caravan/model"
)

// Catalog returns the service catalog. Like the view, it may be read only while the store is held.
func (v *View) Catalog() *catalog.Catalog { return v.catalog }

// changeCatalog gives the catalog an alloc as it is now, and tells of a change to its services if there is one.
func (v *View) changeCatalog(job model.JobKey, node model.NodeID, id model.AllocID, now *model.Alloc) {
	if services := v.catalog.Set(id, now); len(services) > 0 {
		v.notify(Change{Kind: KindCatalog, Job: job, Node: node, Alloc: id, Services: services})
	}
}

// rejoin joins an alloc anew because its version has come or gone, and its services with it.
func (v *View) rejoin(entry *allocEntry) {
	v.join(entry)
	p := entry.placement
	v.changeCatalog(p.Job, p.Node, p.ID, entry.joined)
}

// announceAllocs tells of a change to a node that shows in its live allocs, and so in their jobs and services, though
// none of their records has changed.
func (v *View) announceAllocs(node model.NodeID) {
	for _, entry := range v.node(node).allocs {
		if a := entry.joined; a != nil && !a.Ended() {
			services := append(catalog.Names(a), catalog.UnlistedNames(a)...)
			v.notify(Change{Kind: KindCatalog, Job: a.Job, Node: node, Alloc: a.ID, Services: services})
		}
	}
}
