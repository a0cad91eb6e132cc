package consul

import (
	"slices"

	"caravan/api/internal/call"
	"caravan/api/internal/render"
)

func (a *API) datacenters(c *call.Call) error {
	nodes, err := a.listNodes(c)
	if err != nil {
		return err
	}
	names := render.Each(nodes, func(n *node) string { return n.Datacenter })
	slices.Sort(names)
	return call.ReplyList(c, slices.Compact(names), call.Itself)
}

func (a *API) catalogNodes(c *call.Call) error {
	nodes, err := a.listNodes(c)
	if err != nil {
		return err
	}
	return replyFiltered(c, nodes)
}

// catalogServices answers with each name, and the tags that any of its instances has.
func (a *API) catalogServices(c *call.Call) error {
	found, err := a.list(c, "")
	if err != nil {
		return err
	}
	entries, err := call.Filter(c, render.Each(found.instances, instance.catalogEntry))
	if err != nil {
		return err
	}
	tags := map[string][]string{}
	for _, entry := range entries {
		tags[entry.ServiceName] = append(tags[entry.ServiceName], entry.ServiceTags...)
	}
	for name, all := range tags {
		slices.Sort(all)
		tags[name] = append([]string{}, slices.Compact(all)...)
	}
	return c.Reply(tags)
}

func (a *API) catalogService(c *call.Call) error {
	found, err := a.list(c, c.ID)
	if err != nil {
		return err
	}
	return replyFiltered(c, render.Each(found.instances, instance.catalogEntry))
}

// listOn is a blocking query for one node, by its name or ID, with its instances.
func (a *API) listOn(c *call.Call, name string) (listing, error) {
	found, err := a.list(c, "")
	return found.on(name), err
}

// nodeServices has the services as a list or by their IDs.
type nodeServices[T []service | map[string]service] struct {
	Node     *node
	Services T
}

func (a *API) catalogNode(c *call.Call) error {
	found, err := a.listOn(c, c.ID)
	if err != nil {
		return err
	}
	if len(found.nodes) == 0 {
		return c.Reply(nil)
	}
	services, err := filteredByID(c, found.services(), serviceID)
	if err != nil {
		return err
	}
	return c.Reply(nodeServices[map[string]service]{found.nodes[0], services})
}

func (a *API) catalogNodeServices(c *call.Call) error {
	found, err := a.listOn(c, c.ID)
	if err != nil {
		return err
	}
	if len(found.nodes) == 0 {
		return c.Reply(nodeServices[[]service]{})
	}
	services, err := call.Filter(c, found.services())
	if err != nil {
		return err
	}
	return c.Reply(nodeServices[[]service]{found.nodes[0], append([]service{}, services...)})
}
