package template

import (
	"cmp"
	"slices"
	"strings"

	"caravan/catalog"
	"caravan/model"
)

// catalogNode is a node as Consul's catalog has it.
type catalogNode struct {
	ID, Node, Address, Datacenter string
	TaggedAddresses, Meta         map[string]string
}

// nodeDetail is what the function node gives. For a node that is not known, both are nil.
type nodeDetail struct {
	Node     *catalogNode
	Services []nodeService
}

type nodeService struct {
	ID, Service       string
	Tags              tags
	Meta              map[string]string
	Port              int
	Address           string
	EnableTagOverride bool
}

func viewNode(n *model.Node) catalogNode {
	address, tagged := catalog.ConsulAddresses(n)
	return catalogNode{string(n.ID), n.Name, address, n.Datacenter, tagged, n.Meta}
}

// nodeName returns the name of the task's own node for "" and _agent, and any other as it is.
func (t *Task) nodeName(name string) string {
	if name == "" || name == "_agent" {
		return t.Env["node.unique.name"]
	}
	return name
}

// nearness orders the names of nodes for a query that ends in ~NODE. No round trips are measured, so that node comes
// first and the others are all as far.
func (t *Task) nearness(near string) func(a, b string) int {
	first := t.nodeName(near)
	distance := func(name string) int {
		if near != "" && name == first {
			return 0
		}
		return 1
	}
	return func(a, b string) int { return cmp.Or(distance(a)-distance(b), cmp.Compare(a, b)) }
}

func (r *rendering) nodes(query ...string) ([]catalogNode, error) {
	datacenter, near, err := placeOf(query...)
	order := r.task.nearness(near)
	return read(r.reads, Topic{kind: allNodes}, func(s Source) []catalogNode {
		nodes := convert(s.Nodes(), viewNode)
		nodes = slices.DeleteFunc(nodes, func(n catalogNode) bool { return datacenter != "" && n.Datacenter != datacenter })
		slices.SortFunc(nodes, func(a, b catalogNode) int { return cmp.Or(order(a.Node, b.Node), cmp.Compare(a.ID, b.ID)) })
		return nodes
	}), err
}

// node takes [NAME][@DATACENTER], and gives that node with its services in the task's namespace.
func (r *rendering) node(query ...string) (nodeDetail, error) {
	name, datacenter, _ := strings.Cut(strings.TrimSpace(strings.Join(query, "")), "@")
	nodes, err := r.nodes("@" + datacenter)
	at := slices.IndexFunc(nodes, func(n catalogNode) bool { return n.Node == r.task.nodeName(name) })
	if err != nil || at < 0 {
		return nodeDetail{}, err
	}
	node, namespace := nodes[at], r.task.Job.Namespace
	return nodeDetail{&node, read(r.reads, Topic{allServices, namespace, ""}, func(s Source) []nodeService {
		services := []nodeService{}
		for _, e := range s.Catalog(namespace) {
			if string(e.Node.ID) == node.ID {
				services = append(services, nodeService{e.ID, e.Name, sortedTags(e.Tags), e.Meta, e.Port, e.Address, false})
			}
		}
		slices.SortFunc(services, func(a, b nodeService) int { return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.ID, b.ID)) })
		return services
	})}, nil
}

// datacenters lists those that have a node in reach, which is what Consul's does if its argument is true.
func (r *rendering) datacenters(...bool) ([]string, error) {
	nodes, err := r.nodes()
	return sortedTags(convert(nodes, func(n catalogNode) string { return n.Datacenter })), err
}
