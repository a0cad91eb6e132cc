package catalog

import (
	"slices"

	"caravan/model"
)

// Follower remembers the routable instances that one reader has been told of, so that it can be told only the
// difference. The zero value has been told of none.
type Follower struct {
	told map[Key]map[string]model.Endpoint // by the instance's ID
}

// Assume takes the reader to know of an instance.
func (f *Follower) Assume(e model.Endpoint) {
	if f.told == nil {
		f.told = map[Key]map[string]model.Endpoint{}
	}
	key := KeyOf(e)
	if f.told[key] == nil {
		f.told[key] = map[string]model.Endpoint{}
	}
	f.told[key][e.ID] = e
}

// Advance takes all instances of a service. It returns the routable ones that are new to the reader or have changed,
// and those that have gone. From then on it takes the reader to know.
func (f *Follower) Advance(key Key, instances []model.Endpoint) (registered, deregistered []model.Endpoint) {
	told := f.told[key]
	delete(f.told, key)
	for _, e := range Routable(instances) {
		f.Assume(e)
		if before, known := told[e.ID]; !known || !sameRoute(before, e) {
			registered = append(registered, e)
		}
		delete(told, e.ID)
	}
	for _, e := range told {
		deregistered = append(deregistered, e)
	}
	return registered, deregistered
}

// sameRoute compares all that a registration shows of an instance and that can change. Checks are not among it.
func sameRoute(a, b model.Endpoint) bool {
	return a.Address == b.Address && a.Port == b.Port && slices.Equal(a.Tags, b.Tags) && a.Node.Datacenter == b.Node.Datacenter
}
