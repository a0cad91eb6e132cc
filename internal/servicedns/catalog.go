package servicedns

import (
	"context"
	"slices"
	"strings"
	"sync"

	"caravan/model"
)

// Instance is what DNS needs to know about one service of one alloc.
type Instance struct {
	Service    string
	Namespace  string
	Datacenter string
	Provider   string
	Address    string
	Port       int
	Tags       []string
	Healthy    bool
}

// Source returns the instances, in any namespace and healthy or not, of the service with a name in lower case.
type Source func(ctx context.Context, name string) ([]Instance, error)

// Update gives some allocs new instances, or none.
type Update struct {
	Allocs map[model.AllocID][]Instance
	// Whole is set if no other alloc has any.
	Whole bool
}

// Feed passes the whole catalog to send, and then each change of it, until ctx ends or send fails.
type Feed func(ctx context.Context, send func(Update) error) error

// Catalog is a copy of the service catalog, which stays as it is when its updates stop coming.
type Catalog struct {
	filled     chan struct{} // closed by the first update
	markFilled func()

	mu     sync.RWMutex
	allocs map[model.AllocID][]Instance
	// byName lists the allocs under each service's name in lower case, since DNS ignores case.
	byName map[string]map[model.AllocID]bool
}

// NewCatalog returns a catalog whose lookups wait for its first update.
func NewCatalog() *Catalog {
	c := &Catalog{filled: make(chan struct{}), allocs: map[model.AllocID][]Instance{}, byName: map[string]map[model.AllocID]bool{}}
	c.markFilled = sync.OnceFunc(func() { close(c.filled) })
	return c
}

// Apply takes in an update.
func (c *Catalog) Apply(update Update) {
	defer c.markFilled()
	c.mu.Lock()
	defer c.mu.Unlock()
	if update.Whole {
		clear(c.allocs)
		clear(c.byName)
	}
	for id, instances := range update.Allocs {
		c.remove(id)
		for _, instance := range instances {
			name := strings.ToLower(instance.Service)
			if c.byName[name] == nil {
				c.byName[name] = map[model.AllocID]bool{}
			}
			c.byName[name][id], c.allocs[id] = true, instances
		}
	}
}

func (c *Catalog) remove(id model.AllocID) {
	for _, instance := range c.allocs[id] {
		name := strings.ToLower(instance.Service)
		delete(c.byName[name], id)
		if len(c.byName[name]) == 0 {
			delete(c.byName, name)
		}
	}
	delete(c.allocs, id)
}

// Named is a [Source]. It waits for the first update, before which "no such name" would be a lie.
func (c *Catalog) Named(ctx context.Context, name string) (found []Instance, err error) {
	select {
	case <-c.filled:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	for id := range c.byName[name] {
		found = append(found, c.allocs[id]...)
	}
	return slices.DeleteFunc(found, func(i Instance) bool { return strings.ToLower(i.Service) != name }), nil
}
