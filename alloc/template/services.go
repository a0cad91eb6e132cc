package template

import (
	"cmp"
	"slices"
	"strings"

	"caravan/catalog"
	"caravan/model"
)

// nomadService is an instance as the function of that name gives it.
type nomadService struct {
	ID, Name   string
	Node       string
	Address    string
	Port       int
	Datacenter string
	Tags       tags
	JobID      string
	AllocID    string
}

// consulService is an instance as the function service gives it.
type consulService struct {
	Node                string
	NodeID              string
	NodeAddress         string
	NodeTaggedAddresses map[string]string
	NodeMeta            map[string]string
	ServiceMeta         map[string]string
	Address, ID, Name   string
	// ServiceTaggedAddresses is always empty, as a service has one address.
	ServiceTaggedAddresses map[string]string
	Tags                   tags
	Checks                 []consulCheck
	Status                 string
	Port                   int
	Weights                struct{ Passing, Warning int }
}

// consulCheck has no output, which differs from one probe to the next and is known only to the check's own node.
type consulCheck struct{ Node, Name, Status, ServiceID, ServiceName string }

type tags = []string

func sortedTags(all []string) tags {
	sorted := append(tags{}, all...)
	slices.Sort(sorted)
	return slices.Compact(sorted)
}

// serviceQuery is [TAG.]NAME[@PLACE][~NODE][|STATUS,...].
type serviceQuery struct {
	tag, name, place, near string
	statuses               []string
	namesStatus            bool
}

func parseServiceQuery(text string) (serviceQuery, error) {
	var q serviceQuery
	rest, filter, _ := strings.Cut(strings.TrimSpace(text), "|")
	rest, q.near, _ = strings.Cut(rest, "~")
	q.name, q.place, _ = strings.Cut(rest, "@")
	if dot := strings.LastIndexByte(q.name, '.'); dot >= 0 {
		q.tag, q.name = q.name[:dot], q.name[dot+1:]
	}
	q.namesStatus = filter != ""
	q.statuses = convert(strings.Split(cmp.Or(filter, "passing"), ","), strings.TrimSpace)
	known := []string{"any", "passing", "warning", "critical", "maintenance"}
	unknown := func(status string) bool { return !slices.Contains(known, status) }
	if strings.Contains(text, "?") || slices.ContainsFunc(q.statuses, unknown) {
		return q, refusef("%q is not of the form [TAG.]NAME[@DATACENTER][~NODE][|%s]", text, strings.Join(known, ","))
	}
	return q, nil
}

// parseNomadQuery refuses a list of statuses, since ignoring it would pass off failing instances as healthy.
func parseNomadQuery(text string) (serviceQuery, error) {
	if strings.Contains(text, "|") {
		return serviceQuery{}, refusef("%q is not of the form [TAG.]NAME[@REGION]: to pick by status, use service", text)
	}
	return parseServiceQuery(text)
}

// instances reads the endpoints that have the query's tag, as view shows them. View may leave one out.
func instances[T any](r *rendering, q serviceQuery, view func(model.Endpoint) (T, bool)) []T {
	namespace, order := r.task.Job.Namespace, r.task.nearness(q.near)
	return read(r.reads, Topic{oneService, namespace, q.name}, func(s Source) []T {
		endpoints := slices.SortedStableFunc(slices.Values(s.Endpoints(namespace, q.name)), func(a, b model.Endpoint) int {
			return cmp.Or(order(a.Node.Name, b.Node.Name), cmp.Compare(a.ID, b.ID))
		})
		views := []T{}
		for _, e := range endpoints {
			if shown, ok := view(e); ok && (q.tag == "" || slices.Contains(e.Tags, q.tag)) {
				views = append(views, shown)
			}
		}
		return views
	})
}

// nomadService takes a query, or a count, a key and a query. As in Nomad, it pays no heed to checks.
func (r *rendering) nomadService(args ...any) ([]nomadService, error) {
	var count int
	var key, text string
	var valid bool
	switch len(args) {
	case 1:
		text, valid = args[0].(string)
	case 3:
		n, err := toInteger(args[0])
		var keyValid bool
		key, keyValid = args[1].(string)
		text, valid = args[2].(string)
		count, valid = int(n), valid && keyValid && err == nil && n > 0
	}
	if !valid {
		return nil, refusef("nomadService takes a name, or a count above 0, a key and a name")
	}
	q, err := parseNomadQuery(text)
	if err != nil {
		return nil, err
	}
	all := instances(r, q, func(e model.Endpoint) (nomadService, bool) {
		return nomadService{
			e.ID, e.Name, string(e.Node.ID), e.Address, e.Port, e.Node.Datacenter, sortedTags(e.Tags), e.Alloc.Job.ID, string(e.Alloc.ID),
		}, true
	})
	if count == 0 {
		return all, nil
	}
	return catalog.Choose(all, func(s nomadService) string { return s.ID }, key, count), nil
}

func (r *rendering) service(query ...string) ([]consulService, error) {
	q, err := parseServiceQuery(strings.Join(query, "|"))
	if err != nil {
		return nil, err
	}
	return instances(r, q, func(e model.Endpoint) (consulService, bool) {
		s := viewInstance(e)
		// A group's members see each other whatever their checks say. Otherwise a member's restart would fail its
		// check, which would change the file, which would restart it again.
		fellow := e.Alloc.Job == r.task.Job && e.Alloc.Group == r.task.Group && !q.namesStatus
		wanted := fellow || slices.Contains(q.statuses, s.Status) || slices.Contains(q.statuses, "any")
		return s, wanted && (q.place == "" || q.place == e.Node.Datacenter)
	}), nil
}

func viewInstance(e model.Endpoint) consulService {
	node := viewNode(e.Node)
	s := consulService{
		Node: node.Node, NodeID: node.ID, NodeAddress: node.Address, NodeTaggedAddresses: node.TaggedAddresses,
		NodeMeta: node.Meta, ServiceMeta: e.Meta, Address: e.Address, ID: e.ID, Name: e.Name,
		Tags: sortedTags(e.Tags), Status: catalog.ConsulStatus(e.Checks...), Port: e.Port,
		// As in Consul, the first check is that the node is in reach, without which it lists no instance.
		Checks: []consulCheck{{Node: node.Node, Name: "Serf Health Status", Status: catalog.ConsulPassing}},
	}
	s.Weights.Passing, s.Weights.Warning = 1, 1
	for _, c := range e.Checks {
		s.Checks = append(s.Checks, consulCheck{node.Node, c.Name, catalog.ConsulStatus(c), e.ID, e.Name})
	}
	return s
}
