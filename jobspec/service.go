package jobspec

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/suggest"
	"caravan/model"
)

// compileServices returns the services of a group and of its tasks. The group has its tasks and ports already.
func compileServices(in *api.TaskGroup, group *model.Group, at place) []model.ServiceSpec {
	var services []model.ServiceSpec
	add := func(sources []*api.Service, task string, owner place) {
		type identity struct{ name, port, task string }
		seen := map[identity]bool{}
		for i, source := range sources {
			here, id := owner.nth("service", i), identity{source.Name, source.PortLabel, source.TaskName}
			if seen[id] {
				here.errorf("name", "%q is declared twice with the same port", source.Name)
			}
			seen[id] = true
			services = append(services, compileService(source, task, group, here))
		}
	}
	add(in.Services, "", at)
	for _, task := range in.Tasks {
		add(task.Services, task.Name, at.named("task", task.Name))
	}
	return services
}

func compileService(in *api.Service, task string, group *model.Group, at place) model.ServiceSpec {
	checkServiceName(at, in.Name)
	checkServiceFeatures(in, at)
	service := model.ServiceSpec{
		Name:        in.Name,
		Task:        task,
		Provider:    oneOf(at, "provider", in.Provider, "consul", "nomad"),
		Port:        in.PortLabel,
		Address:     in.Address,
		AddressMode: compileAddressMode(in.AddressMode, task, at),
		Tags:        in.Tags,
		CanaryTags:  in.CanaryTags,
		Meta:        in.Meta,
		CanaryMeta:  in.CanaryMeta,
	}
	if service.Address != "" && service.AddressMode != model.AddressAuto {
		at.errorf("address_mode", `must be "auto" when address is set`)
	}
	checkPort(in.PortLabel, task, group, at)
	checkTaskExists(in.TaskName, group, at)
	compileOnUpdate(in.OnUpdate, at)
	at.moot(in.CheckRestart != nil && len(in.Checks) == 0, "check_restart", "the service has no checks")
	for i, source := range in.Checks {
		source.TaskName = cmp.Or(source.TaskName, in.TaskName)
		source.Name = cmp.Or(source.Name, defaultCheckName(in.Name, i))
		service.Checks = append(service.Checks, compileCheck(&source, &service, group, at.nth("check", i)))
	}
	return service
}

func defaultCheckName(service string, index int) string {
	name := "service: " + strconv.Quote(service) + " check"
	if index > 0 {
		name += " " + strconv.Itoa(index+1)
	}
	return name
}

func checkServiceFeatures(in *api.Service, at place) {
	at.refuse(in.Connect != nil, "connect", "Consul Connect", "reach services by DNS, or look them up in a template")
	at.moot(in.EnableTagOverride, "enable_tag_override", noConsul)
	at.moot(len(in.TaggedAddresses) > 0, "tagged_addresses", noConsul)
	at.moot(in.Weights != nil, "weights", noConsul)
	at.moot(in.Identity != nil, "identity", noConsul)
	at.moot(in.Cluster != "default", "cluster", noConsul)
	at.moot(in.Kind != "", "kind", noConsul)
}

func compileAddressMode(mode, task string, at place) model.AddressMode {
	own := model.AddressDriver
	if task == "" {
		own = model.AddressAlloc
	}
	return oneOf(at, "address_mode", mode, model.AddressAuto, model.AddressHost, own)
}

// checkPort requires a number, or a label that the group or the task declares.
func checkPort(port, task string, group *model.Group, at place) {
	if number, err := strconv.Atoi(port); err == nil {
		within(at, "port", number, 1, 65535)
		return
	}
	visible := func(p model.Port) bool { return p.Label == port && (p.Task == "" || p.Task == task) }
	if port == "" || hasReference(port) || slices.ContainsFunc(group.Network.Ports, visible) {
		return
	}
	labels := func(yield func(string) bool) {
		for _, p := range group.Network.Ports {
			if p.Label != port && !yield(p.Label) {
				return
			}
		}
	}
	at.errorf("port", "the network block has no port %q%s", port, suggest.Lazy(port, labels))
}

func checkTaskExists(name string, group *model.Group, at place) {
	if name != "" && group.Task(name) == nil {
		at.errorf("task", "the group has no task %q", name)
	}
}

func compileOnUpdate(rule string, at place) model.OnUpdate {
	return oneOf(at, "on_update", rule, model.RequireHealthy, model.IgnoreWarnings, model.IgnoreCheck)
}
