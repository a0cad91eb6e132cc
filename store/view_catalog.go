package store

import (
	"cmp"
	"reflect"
	"slices"

	"caravan/model"
)

// ServiceKey names a service in the catalog.
type ServiceKey struct{ Namespace, Name string }

func (v *View) changeCatalog(change Change, before, entry *allocEntry) {
	// The index follows the report alone, since the rest of the alloc may come later.
	if before.report != nil {
		for _, service := range before.report.Services {
			key := ServiceKey{change.Job.Namespace, service.Name}
			delete(v.catalog[key], change.Alloc)
			if len(v.catalog[key]) == 0 {
				delete(v.catalog, key)
			}
		}
	}
	if entry.report != nil {
		for _, service := range entry.report.Services {
			key := ServiceKey{change.Job.Namespace, service.Name}
			instances := v.catalog[key]
			assign(&instances, change.Alloc, entry)
			v.catalog[key] = instances
		}
	}
	v.notifyCatalog(change, before.joined, entry.joined)
}

// rejoin joins an alloc anew because its version has come or gone, and its services with it.
func (v *View) rejoin(entry *allocEntry) {
	was, p := entry.joined, entry.placement
	v.join(entry)
	v.notifyCatalog(Change{Job: p.Job, Node: p.Node, Alloc: p.ID}, was, entry.joined)
}

// notifyCatalog tells of a change to one alloc's services, if there is one.
func (v *View) notifyCatalog(change Change, before, after *model.Alloc) {
	was, is := before.Offered(), after.Offered()
	if len(was)+len(is) == 0 || reflect.DeepEqual(was, is) && !vouchesAnew(before.Report, after.Report) {
		return
	}
	change.Kind, change.Old, change.New = KindCatalog, nil, nil
	for _, service := range slices.Concat(was, is) {
		change.Services = append(change.Services, service.Name)
	}
	v.notify(change)
}

// vouchesAnew reports whether a new verdict on an alloc speaks for, or no longer for, an instance whose checks do not.
func vouchesAnew(before, after *model.Report) bool {
	return before.Health.Verdict != after.Health.Verdict &&
		slices.ContainsFunc(after.Services, func(s model.ServiceInstance) bool { return s.InDoubt() })
}

// Endpoints lists a service's instances on nodes that have not been given up, healthy or not, ordered by ID.
func (v *View) Endpoints(service ServiceKey) []model.Endpoint {
	var endpoints []model.Endpoint
	for _, entry := range v.catalog[service] {
		endpoints = v.appendEndpoints(endpoints, entry.joined, service.Name)
	}
	slices.SortFunc(endpoints, func(a, b model.Endpoint) int { return cmp.Compare(a.ID, b.ID) })
	return endpoints
}

// AllEndpoints is Endpoints for every service, in no order.
func (v *View) AllEndpoints() (endpoints []model.Endpoint) {
	for service, entries := range v.catalog {
		for _, entry := range entries {
			endpoints = v.appendEndpoints(endpoints, entry.joined, service.Name)
		}
	}
	return endpoints
}

// EndpointsOf is Endpoints for all the services of some allocs, in no order. A nil alloc has none.
func (v *View) EndpointsOf(allocs ...*model.Alloc) (endpoints []model.Endpoint) {
	for _, a := range allocs {
		endpoints = v.appendEndpoints(endpoints, a, "")
	}
	return endpoints
}

// appendEndpoints appends an alloc's instances of one service or, if no name is given, of all.
func (v *View) appendEndpoints(endpoints []model.Endpoint, a *model.Alloc, name string) []model.Endpoint {
	instances := a.Offered()
	if len(instances) == 0 {
		return endpoints
	}
	node := v.Node(a.Node)
	if node == nil || node.Liveness == model.Unreachable {
		return endpoints
	}
	for i := range instances {
		if name == "" || instances[i].Name == name {
			endpoints = append(endpoints, model.Endpoint{ServiceInstance: &instances[i], Alloc: a, Node: node.Node})
		}
	}
	return endpoints
}

// Services lists the services that some report names, in order. Endpoints may find none of their instances.
func (v *View) Services() []ServiceKey {
	keys := make([]ServiceKey, 0, len(v.catalog))
	for key := range v.catalog {
		keys = append(keys, key)
	}
	slices.SortFunc(keys, func(a, b ServiceKey) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return keys
}
