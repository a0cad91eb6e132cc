// Package catalog knows which instances each service has, and which of them a client should be sent to. The store
// keeps one [Catalog] in step with its allocs. The HTTP API, DNS, templates and the event stream all read that one,
// and keep no index of their own. Only Docker's plugin is sent a copy, to resolve names while the agent is down.
package catalog

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"caravan/model"
)

// Key names a service.
type Key struct{ Namespace, Name string }

// KeyOf returns the service that an instance belongs to.
func KeyOf(e model.Endpoint) Key { return Key{e.Alloc.Job.Namespace, e.Name} }

// Catalog indexes the service instances of live allocs. It has no lock: its owner guards it.
//
// Its lists leave out the instances on nodes that have been given up as unreachable, and have all others, whether
// healthy or not. [Routable] narrows them.
type Catalog struct {
	node func(model.NodeID) *model.NodeState
	// allocs has those that offer a service.
	allocs map[model.AllocID]*model.Alloc
	// byName is keyed in lower case and spans the namespaces, because that is how DNS asks. It gives the places of
	// the instances among those that each alloc offers.
	byName map[string]map[model.AllocID][]int
	// unlisted has the allocs with a service that is out of the catalog while its task starts or restarts.
	unlisted map[model.AllocID]*model.Alloc
}

// New returns an empty catalog. Its lookup of nodes returns nil for one that is not known.
func New(node func(model.NodeID) *model.NodeState) *Catalog {
	return &Catalog{
		node: node, allocs: map[model.AllocID]*model.Alloc{}, byName: map[string]map[model.AllocID][]int{},
		unlisted: map[model.AllocID]*model.Alloc{},
	}
}

// Set takes in an alloc as it is now, which is nil if it is gone. It returns the names of the services whose
// readers must look again. Most reports of an alloc change nothing about its services, and wake nobody.
func (c *Catalog) Set(id model.AllocID, now *model.Alloc) (changed []string) {
	return append(c.setListed(id, now), c.setUnlisted(id, now)...)
}

func (c *Catalog) setUnlisted(id model.AllocID, now *model.Alloc) (changed []string) {
	before := c.unlisted[id]
	delete(c.unlisted, id)
	if len(unlistedOf(now)) > 0 {
		c.unlisted[id] = now
	}
	if reflect.DeepEqual(unlistedOf(before), unlistedOf(now)) {
		return nil
	}
	return append(UnlistedNames(before), UnlistedNames(now)...)
}

// UnlistedNames is [Names] for the services that [Catalog.Unlisted] has.
func UnlistedNames(a *model.Alloc) (names []string) {
	for _, instance := range unlistedOf(a) {
		names = append(names, instance.Name)
	}
	return names
}

func unlistedOf(a *model.Alloc) []model.ServiceInstance {
	if a == nil || a.Report == nil || !a.Report.Live() {
		return nil
	}
	return a.Report.Unlisted
}

func (c *Catalog) setListed(id model.AllocID, now *model.Alloc) (changed []string) {
	before := c.allocs[id]
	delete(c.allocs, id)
	if len(now.Offered()) > 0 {
		c.allocs[id] = now
	}
	if sameInstances(before, c.allocs[id]) {
		return nil
	}
	for _, name := range Names(before) {
		folded := strings.ToLower(name)
		delete(c.byName[folded], id)
		if len(c.byName[folded]) == 0 {
			delete(c.byName, folded)
		}
	}
	for place, name := range Names(now) {
		folded := strings.ToLower(name)
		if c.byName[folded] == nil {
			c.byName[folded] = map[model.AllocID][]int{}
		}
		c.byName[folded][id] = append(c.byName[folded][id], place)
	}
	return append(Names(before), Names(now)...)
}

// sameInstances compares two states of an alloc, each of which is nil or offers a service.
func sameInstances(a, b *model.Alloc) bool {
	if a == nil || b == nil {
		return a == b
	}
	// The verdict on an alloc counts only for an instance whose own checks do not pass: see Routable.
	inDoubt := slices.ContainsFunc(b.Offered(), func(s model.ServiceInstance) bool { return s.InDoubt() })
	return reflect.DeepEqual(a.Offered(), b.Offered()) && (!inDoubt || wasHealthy(a) == wasHealthy(b))
}

// Names lists the services of an alloc. A nil alloc has none.
func Names(a *model.Alloc) (names []string) {
	for _, instance := range a.Offered() {
		names = append(names, instance.Name)
	}
	return names
}

// All lists the instances of every service, in no order.
func (c *Catalog) All() []model.Endpoint { return c.Of(slices.Collect(maps.Values(c.allocs))...) }

// Of lists the instances of some allocs, in no order. A nil alloc has none.
func (c *Catalog) Of(allocs ...*model.Alloc) (endpoints []model.Endpoint) {
	for _, a := range allocs {
		for place := range a.Offered() {
			endpoints = c.appendInstance(endpoints, a, &a.Offered()[place])
		}
	}
	return endpoints
}

// Named lists the instances that have a name, in any namespace and whatever its case, in no order.
func (c *Catalog) Named(name string) (endpoints []model.Endpoint) {
	for id, places := range c.byName[strings.ToLower(name)] {
		for _, place := range places {
			endpoints = c.appendInstance(endpoints, c.allocs[id], &c.allocs[id].Offered()[place])
		}
	}
	return endpoints
}

// Service lists the instances of one service, ordered by ID.
func (c *Catalog) Service(key Key) []model.Endpoint {
	endpoints := slices.DeleteFunc(c.Named(key.Name), func(e model.Endpoint) bool { return KeyOf(e) != key })
	slices.SortFunc(endpoints, func(a, b model.Endpoint) int { return cmp.Compare(a.ID, b.ID) })
	return endpoints
}

// Unlisted lists a job's instances that have their ports, and are in no other list because their tasks are starting
// or restarting, in no order. No client should be sent to them.
func (c *Catalog) Unlisted(job model.JobKey) (endpoints []model.Endpoint) {
	for _, a := range c.unlisted {
		if a.Job != job {
			continue
		}
		for i := range a.Report.Unlisted {
			endpoints = c.appendInstance(endpoints, a, &a.Report.Unlisted[i])
		}
	}
	return endpoints
}

func (c *Catalog) appendInstance(endpoints []model.Endpoint, a *model.Alloc, instance *model.ServiceInstance) []model.Endpoint {
	node := c.node(a.Node)
	if node == nil || node.Liveness == model.Unreachable {
		return endpoints
	}
	return append(endpoints, model.Endpoint{ServiceInstance: instance, Alloc: a, Node: node.Node})
}
