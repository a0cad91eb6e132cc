package render

import (
	"slices"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/model"
)

func (a Alloc) grant() *model.Grant {
	if a.Report == nil {
		return &a.Asks
	}
	return &a.Report.Grant
}

func (a Alloc) allocated() *nomad.AllocatedResources {
	group, grant := a.GroupSpec(), a.grant()
	allocated := &nomad.AllocatedResources{
		Tasks:  make(map[string]*nomad.AllocatedTaskResources, len(group.Tasks)),
		Shared: nomad.AllocatedSharedResources{DiskMB: int64(grant.DiskMB), Networks: a.networks("")},
	}
	for _, p := range grant.Ports {
		if p.Task == "" {
			mapping := nomad.PortMapping{Label: p.Label, Value: p.Port, To: p.To, HostIP: ipOf(p)}
			allocated.Shared.Ports = append(allocated.Shared.Ports, mapping)
		}
	}
	for _, task := range group.Tasks {
		allocated.Tasks[task.Name] = &nomad.AllocatedTaskResources{
			Cpu: nomad.AllocatedCpuResources{CpuShares: int64(task.Resources.CPU)},
			Memory: nomad.AllocatedMemoryResources{
				MemoryMB: int64(task.Resources.MemoryMB), MemoryMaxMB: int64(task.Resources.MemoryMaxMB),
			},
			Networks: a.networks(task.Name),
		}
	}
	return allocated
}

// networks returns the ports that one task declared or, for an empty name, that the group did.
func (a Alloc) networks(task string) []*nomad.NetworkResource {
	asked := a.GroupSpec().Network
	network := &nomad.NetworkResource{Mode: string(asked.Mode), Hostname: asked.Hostname}
	for _, p := range a.grant().Ports {
		if p.Task != task {
			continue
		}
		network.IP = ipOf(p)
		port := nomad.Port{Label: p.Label, Value: p.Port, To: p.To, HostNetwork: p.HostNetwork}
		if slices.ContainsFunc(asked.Ports, func(q model.Port) bool { return q.Label == p.Label && q.Task == task && q.Static > 0 }) {
			network.ReservedPorts = append(network.ReservedPorts, port)
		} else {
			network.DynamicPorts = append(network.DynamicPorts, port)
		}
	}
	if len(network.ReservedPorts)+len(network.DynamicPorts) == 0 {
		return nil
	}
	return []*nomad.NetworkResource{network}
}

func ipOf(p model.PortBinding) string {
	if !p.IP.IsValid() {
		return ""
	}
	return p.IP.String()
}

// flatResources returns the older form of an alloc's resources, which Nomad's CLI still reads.
func (a Alloc) flatResources(allocated *nomad.AllocatedResources) (*nomad.Resources, map[string]*nomad.Resources) {
	tasks := map[string]*nomad.Resources{}
	for _, task := range a.GroupSpec().Tasks {
		r := task.Resources
		tasks[task.Name] = flat(model.Resources{CPU: r.CPU, Cores: r.Cores, MemoryMB: r.MemoryMB})
		tasks[task.Name].MemoryMaxMB = new(r.MemoryMaxMB)
		tasks[task.Name].Networks = allocated.Tasks[task.Name].Networks
	}
	whole := flat(a.grant().Resources)
	whole.Networks = allocated.Shared.Networks
	return whole, tasks
}

func flat(r model.Resources) *nomad.Resources {
	return &nomad.Resources{CPU: &r.CPU, Cores: &r.Cores, MemoryMB: &r.MemoryMB, MemoryMaxMB: new(0), DiskMB: &r.DiskMB}
}
