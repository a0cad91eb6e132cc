package consul

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/internal/bell"
	"caravan/internal/servicedns"
	"caravan/model"
	"caravan/store"
)

// watch says which changes may alter an answer.
type watch struct {
	topics []store.Topic
	// service, unless it is empty, is the only one whose changes count. Prometheus holds a query open for each
	// service, and one alloc's start must not have them all answered.
	service string
}

func nodeTopics() []store.Topic {
	return []store.Topic{store.KindNode.Topic(), store.KindControl.Topic(), store.KindLiveness.Topic()}
}

func (w watch) concerns(change store.Change) bool {
	return w.service == "" || change.Kind != store.KindCatalog ||
		slices.ContainsFunc(change.Services, func(name string) bool { return strings.EqualFold(name, w.service) })
}

// query is a blocking query. If the call gives an index and nothing has happened since, it first waits for a change.
// It then reads from the store, and gives the reply the index of that same moment.
func (a *API) query(c *call.Call, w watch, read func(*store.View)) error {
	after, wait := model.Index(c.Number("index")), min(cmp.Or(c.Duration("wait"), call.DefaultWait), call.MaxWait)
	if err := c.Err(); err != nil {
		return err
	}
	if after > 0 {
		if err := a.await(c.Context(), w, after, wait); err != nil {
			return err
		}
	}
	a.store.Read(func(v *store.View) {
		header := c.Writer.Header()
		header.Set("X-Consul-Index", strconv.FormatUint(uint64(v.Index(w.topics...)), 10))
		header.Set("X-Consul-KnownLeader", "true")
		header.Set("X-Consul-LastContact", "0")
		read(v)
	})
	return nil
}

func (a *API) await(ctx context.Context, w watch, after model.Index, wait time.Duration) error {
	changed := bell.New()
	stop := a.store.Watch(func(_ *store.View, change store.Change) {
		if w.concerns(change) {
			changed.Ring()
		}
	}, w.topics...)
	defer stop()
	if store.Get(a.store, func(v *store.View) bool { return v.Index(w.topics...) > after }) {
		return nil
	}
	select {
	case <-changed:
	case <-time.After(wait):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// listing is the part of the catalog that a call asks for.
type listing struct {
	nodes     []*node    // by name
	instances []instance // by node, and then by ID
}

// instance is a service on one of the listing's nodes.
type instance struct {
	model.Endpoint

	node *node
}

// listNodes is a blocking query for the nodes alone.
func (a *API) listNodes(c *call.Call) ([]*node, error) {
	var states []*model.NodeState
	if err := a.query(c, watch{topics: nodeTopics()}, func(v *store.View) { states = render.Nodes(v) }); err != nil {
		return nil, err
	}
	return a.selectNodes(c, states)
}

// list is a blocking query for the instances of a service or, if that is "", of all.
func (a *API) list(c *call.Call, service string) (listing, error) {
	var states []*model.NodeState
	var endpoints []model.Endpoint
	err := a.query(c, watch{append(nodeTopics(), store.KindCatalog.Topic()), service}, func(v *store.View) {
		states = render.Nodes(v)
		if service == "" {
			endpoints = v.Catalog().All()
		} else {
			endpoints = v.Catalog().Named(service)
		}
	})
	if err != nil {
		return listing{}, err
	}
	nodes, err := a.selectNodes(c, states)
	if err != nil {
		return listing{}, err
	}
	byNode := map[model.NodeID][]model.Endpoint{}
	for _, e := range inNamespace(endpoints, namespaceOf(c)) {
		if hasTags(e, c.Texts("tag")) {
			byNode[e.Node.ID] = append(byNode[e.Node.ID], e)
		}
	}
	found := listing{nodes: nodes}
	for _, n := range nodes {
		slices.SortFunc(byNode[n.ID], func(a, b model.Endpoint) int { return cmp.Compare(a.ID, b.ID) })
		for _, e := range byNode[n.ID] {
			found.instances = append(found.instances, instance{e, n})
		}
	}
	return found, nil
}

// selectNodes applies the parameters dc, node-meta and near. No round trips are measured, so the node that near names
// comes first, and the others are all as far.
func (a *API) selectNodes(c *call.Call, states []*model.NodeState) ([]*node, error) {
	if datacenter := c.Text("dc"); datacenter != "" {
		states = slices.DeleteFunc(states, func(n *model.NodeState) bool { return n.Datacenter != datacenter })
		if len(states) == 0 {
			return nil, model.Invalid.Errorf("No path to datacenter: no node is in %q; leave dc out to ask about all", datacenter)
		}
	}
	nodes := slices.DeleteFunc(render.Each(states, newNode), func(n *node) bool { return !n.hasMeta(c.Texts("node-meta")) })
	near := c.Text("near")
	distance := func(n *node) int {
		if n.Node == near || near == "_agent" && n.ID == a.self {
			return 0
		}
		return 1
	}
	slices.SortFunc(nodes, func(a, b *node) int {
		return cmp.Or(distance(a)-distance(b), cmp.Compare(a.Node, b.Node), cmp.Compare(a.ID, b.ID))
	})
	return nodes, nil
}

// inNamespace keeps, in place, the instances in a namespace. If that is "", each name stands for the service that
// it does in DNS. Were the namespaces mixed, whoever may deploy in one could take a share of another's requests.
func inNamespace(endpoints []model.Endpoint, namespace string) []model.Endpoint {
	if namespace != "" {
		return slices.DeleteFunc(endpoints, func(e model.Endpoint) bool { return e.Alloc.Job.Namespace != namespace })
	}
	byName := map[string][]servicedns.Instance{}
	for _, e := range endpoints {
		name := strings.ToLower(e.Name)
		byName[name] = append(byName[name], servicedns.Instance{Namespace: e.Alloc.Job.Namespace, Provider: e.Provider})
	}
	chosen := make(map[string]string, len(byName))
	for name, instances := range byName {
		chosen[name] = servicedns.ImpliedNamespace(instances, func() string { return "" })
	}
	return slices.DeleteFunc(endpoints, func(e model.Endpoint) bool { return e.Alloc.Job.Namespace != chosen[strings.ToLower(e.Name)] })
}

func hasTags(e model.Endpoint, wanted []string) bool {
	for _, tag := range wanted {
		if !slices.ContainsFunc(e.Tags, func(own string) bool { return strings.EqualFold(own, tag) }) {
			return false
		}
	}
	return true
}

// on narrows a listing to the node with a name or ID.
func (l listing) on(name string) listing {
	at := slices.IndexFunc(l.nodes, func(n *node) bool { return strings.EqualFold(n.Node, name) || string(n.ID) == name })
	if at < 0 {
		return listing{}
	}
	return listing{l.nodes[at : at+1], slices.DeleteFunc(l.instances, func(i instance) bool { return i.node != l.nodes[at] })}
}

func (l listing) services() []service { return render.Each(l.instances, instance.service) }

func (l listing) serviceChecks() (checks []check) {
	for _, i := range l.instances {
		checks = append(checks, i.checks()...)
	}
	return checks
}

func (l listing) allChecks() []check {
	return append(render.Each(l.nodes, (*node).check), l.serviceChecks()...)
}
