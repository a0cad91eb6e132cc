package template

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// serviceName is an entry of the list of all services.
type serviceName struct {
	Name string
	Tags tags
}

// placeOf reads the optional argument [@PLACE][~NODE]. The place is a datacenter or, for Nomad's own services, a region.
func placeOf(query ...string) (place, near string, err error) {
	text := strings.TrimSpace(strings.Join(query, ""))
	rest, near, _ := strings.Cut(text, "~")
	place, marked := strings.CutPrefix(rest, "@")
	if rest != "" && !marked || strings.Contains(text, "?") {
		return "", "", refusef("%q is not of the form [@DATACENTER][~NODE]", text)
	}
	return place, near, nil
}

// nomadServices takes a region. As with a job's, any stands for this cluster.
func (r *rendering) nomadServices(query ...string) ([]serviceName, error) {
	if _, _, err := placeOf(query...); err != nil {
		return nil, err
	}
	return r.services()
}

func (r *rendering) services(query ...string) ([]serviceName, error) {
	namespace := r.task.Job.Namespace
	datacenter, _, err := placeOf(query...)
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

func byTag(list any) (map[string][]any, error) {
	switch list := list.(type) {
	case nil:
		return map[string][]any{}, nil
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

func byPort(list any) (map[int][]any, error) {
	groups := map[int][]any{}
	switch list := list.(type) {
	case nil:
	case []nomadService:
		for _, s := range list {
			groups[s.Port] = append(groups[s.Port], s)
		}
	case []consulService:
		for _, s := range list {
			groups[s.Port] = append(groups[s.Port], s)
		}
	default:
		return nil, refusef("byPort takes a list of a service's instances")
	}
	return groups, nil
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
