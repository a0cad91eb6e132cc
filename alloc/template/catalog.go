package template

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"caravan/model"
)

// serviceName is an entry of the list of all services.
type serviceName struct {
	Name string
	Tags tags
}

type catalogNode struct {
	ID                        model.NodeID
	Node, Address, Datacenter string
	TaggedAddresses, Meta     map[string]string
}

// datacenterOf reads the optional argument @DATACENTER.
func datacenterOf(query []string) (string, error) {
	text := strings.TrimSpace(strings.Join(query, ""))
	datacenter, marked := strings.CutPrefix(text, "@")
	if text != "" && !marked || strings.ContainsAny(text, "~?") {
		return "", refusef("%q is not of the form @DATACENTER", text)
	}
	return datacenter, nil
}

func (r *rendering) services(query ...string) ([]serviceName, error) {
	namespace := r.task.Job.Namespace
	datacenter, err := datacenterOf(query)
	return read(r.reads, Topic{allServices, namespace, ""}, func(s Source) []serviceName {
		tags := map[string][]string{}
		for _, e := range s.Catalog(namespace) {
			if datacenter == "" || e.Node.Datacenter == datacenter {
				tags[e.Name] = append(tags[e.Name], e.Tags...)
			}
		}
		names := []serviceName{}
		for _, name := range slices.Sorted(maps.Keys(tags)) {
			names = append(names, serviceName{name, sortedTags(tags[name])})
		}
		return names
	}), err
}

func viewNode(n *model.Node) catalogNode {
	address := n.HostNetworks[model.DefaultHostNetwork].String()
	return catalogNode{n.ID, n.Name, address, n.Datacenter, map[string]string{"lan": address, "wan": address}, n.Meta}
}

func (r *rendering) nodes(query ...string) ([]catalogNode, error) {
	datacenter, err := datacenterOf(query)
	return read(r.reads, Topic{kind: allNodes}, func(s Source) []catalogNode {
		nodes := convert(s.Nodes(), viewNode)
		nodes = slices.DeleteFunc(nodes, func(n catalogNode) bool { return datacenter != "" && n.Datacenter != datacenter })
		slices.SortFunc(nodes, func(a, b catalogNode) int { return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.ID, b.ID)) })
		return nodes
	}), err
}

func (r *rendering) datacenters() ([]string, error) {
	nodes, err := r.nodes()
	return sortedTags(convert(nodes, func(n catalogNode) string { return n.Datacenter })), err
}

func byTag(list any) (map[string][]any, error) {
	switch list := list.(type) {
	case nil:
		return nil, nil
	case []nomadService:
		return groupByTag(list, func(s nomadService) tags { return s.Tags }), nil
	case []consulService:
		return groupByTag(list, func(s consulService) tags { return s.Tags }), nil
	case []serviceName:
		return groupByTag(list, func(s serviceName) tags { return s.Tags }), nil
	default:
		return nil, refusef("byTag takes a list of services")
	}
}

func groupByTag[T any](list []T, tagsOf func(T) tags) map[string][]any {
	groups := map[string][]any{}
	for _, s := range list {
		for _, tag := range tagsOf(s) {
			groups[tag] = append(groups[tag], s)
		}
	}
	return groups
}

// byMeta groups services by the values of some comma-separated meta keys. KEY|int pads a number so that it sorts.
func byMeta(keys string, list []consulService) map[string][]consulService {
	const digits = 5
	groups := map[string][]consulService{}
	for _, s := range list {
		group := strings.Join(convert(strings.Split(keys, ","), func(key string) string {
			key, numeric := strings.CutSuffix(key, "|int")
			value := s.ServiceMeta[key]
			if numeric {
				return strings.Repeat("0", max(0, digits-len(value))) + value
			}
			return cmp.Or(value, "_no_"+key+"_")
		}), "_")
		groups[group] = append(groups[group], s)
	}
	return groups
}
