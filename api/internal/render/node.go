package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/model"
	"caravan/store"
)

// Nodes lists the nodes that users should see: all but those that are gone and forgotten.
func Nodes(v *store.View) []*model.NodeState {
	return slices.DeleteFunc(v.Nodes(), func(n *model.NodeState) bool {
		return n.Control.Forgotten && n.Liveness != model.Reachable
	})
}

// NodeIndex returns the index of the latest change to any of a node's records.
func NodeIndex(n *model.NodeState) model.Index {
	return max(n.ModifyIndex, n.Control.ModifyIndex, n.Health.ModifyIndex)
}

// NodeStub returns a node as lists show it, with every optional part.
func NodeStub(n *model.NodeState) *nomad.NodeListStub {
	status, description := NodeStatus(n)
	return &nomad.NodeListStub{
		ID: string(n.ID), Name: n.Name, Address: n.PeerAddr.Addr().String(), Version: n.Version,
		Datacenter: n.Datacenter, NodeClass: n.Class, NodePool: n.Pool,
		Attributes: map[string]string{"os.name": n.Attributes["os.name"]},
		Drain:      n.Control.Drain != nil, LastDrain: lastDrain(n.Control), SchedulingEligibility: Eligibility(n),
		Status: status, StatusDescription: description, Drivers: driverInfo(n.Node),
		NodeResources: nodeResources(n.Node), ReservedResources: reserved(n.Node),
		CreateIndex: uint64(n.CreateIndex), ModifyIndex: uint64(NodeIndex(n)),
	}
}

// Node returns a whole node. It has no HTTPAddr, so clients ask the node that they reached, which asks this one.
func Node(n *model.NodeState) *nomad.Node {
	stub := NodeStub(n)
	node := &nomad.Node{
		ID: stub.ID, Name: n.Name, Datacenter: n.Datacenter, NodeClass: n.Class, NodePool: n.Pool,
		Attributes: n.Attributes, Meta: n.EffectiveMeta(), Drivers: stub.Drivers,
		Resources: flat(n.Total), Reserved: flat(n.Reserved),
		NodeResources: stub.NodeResources, ReservedResources: stub.ReservedResources,
		Drain: stub.Drain, LastDrain: stub.LastDrain, SchedulingEligibility: stub.SchedulingEligibility,
		Status: stub.Status, StatusDescription: stub.StatusDescription,
		StatusUpdatedAt: time.UnixMicro(int64(stub.ModifyIndex)).Unix(),
		Events: Each(n.Health.Events, func(e model.NodeEvent) *nomad.NodeEvent {
			return &nomad.NodeEvent{Message: e.Message, Subsystem: e.Subsystem, Timestamp: e.Time}
		}),
		HostVolumes: map[string]*nomad.HostVolumeInfo{}, HostNetworks: map[string]*nomad.HostNetworkInfo{},
		CreateIndex: stub.CreateIndex, ModifyIndex: stub.ModifyIndex,
	}
	if drain := n.Control.Drain; drain != nil {
		node.DrainStrategy = &nomad.DrainStrategy{
			DrainSpec:     nomad.DrainSpec{Deadline: drain.Deadline, IgnoreSystemJobs: drain.IgnoreSystem},
			ForceDeadline: drain.ForceAt, StartedAt: drain.Started,
		}
	}
	for name, volume := range n.HostVolumes {
		node.HostVolumes[name] = &nomad.HostVolumeInfo{Path: volume.Path, ReadOnly: volume.ReadOnly}
	}
	for _, c := range n.Copies {
		if c.Volume != nil && c.State == model.CopyActive {
			node.HostVolumes[c.Name] = &nomad.HostVolumeInfo{Path: c.Path, ID: string(c.Data)}
		}
	}
	for name, address := range n.HostNetworks {
		node.HostNetworks[name] = &nomad.HostNetworkInfo{Name: name, CIDR: fmt.Sprintf("%s/%d", address, address.BitLen())}
	}
	return node
}

// NodeStatus returns a node's liveness in Nomad's words.
func NodeStatus(n *model.NodeState) (status, description string) {
	switch {
	case n.Liveness == model.Unreachable:
		return nomad.NodeStatusDown, "it cannot be reached"
	case n.Liveness == model.Away:
		return nomad.NodeStatusDisconnected, "it does not answer just now; its allocs count as running"
	case n.Health.Pressure != model.Calm:
		return nomad.NodeStatusReady, n.Health.Pressure.String() + ": " + n.Health.Reason()
	default:
		return nomad.NodeStatusReady, ""
	}
}

// Eligibility says in Nomad's words whether a node may take new allocs.
func Eligibility(n *model.NodeState) string {
	if n.Eligible() {
		return nomad.NodeSchedulingEligible
	}
	return nomad.NodeSchedulingIneligible
}

func lastDrain(control *model.NodeControl) *nomad.DrainMetadata {
	if d := control.Drain; d != nil {
		return &nomad.DrainMetadata{StartedAt: d.Started, UpdatedAt: d.Started, Status: nomad.DrainStatusDraining, Meta: d.Meta}
	}
	d := control.LastDrain
	if d == nil {
		return nil
	}
	status := nomad.DrainStatusComplete
	if d.Canceled {
		status = nomad.DrainStatusCanceled
	}
	return &nomad.DrainMetadata{StartedAt: d.Started, UpdatedAt: d.Ended, Status: status, Meta: d.Meta}
}

func driverInfo(n *model.Node) map[string]*nomad.DriverInfo {
	info := make(map[string]*nomad.DriverInfo, len(n.Drivers))
	for name, d := range n.Drivers {
		info[string(name)] = &nomad.DriverInfo{
			Attributes: d.Attributes, Detected: d.Detected, Healthy: d.Healthy, HealthDescription: d.Description,
			UpdateTime: time.UnixMicro(int64(n.ModifyIndex)),
		}
	}
	return info
}

func nodeResources(n *model.Node) *nomad.NodeResources {
	return &nomad.NodeResources{
		Cpu: nomad.NodeCpuResources{
			CpuShares: int64(n.Total.CPU), TotalCpuCores: uint16(n.Total.Cores),
			ReservableCpuCores: Each(n.CoreIDs, func(id int) uint16 { return uint16(id) }),
		},
		Memory:         nomad.NodeMemoryResources{MemoryMB: int64(n.Total.MemoryMB)},
		Disk:           nomad.NodeDiskResources{DiskMB: int64(n.Total.DiskMB)},
		Networks:       []*nomad.NetworkResource{{Mode: "host", IP: n.HostNetworks[model.DefaultHostNetwork].String()}},
		MinDynamicPort: n.DynamicPorts.Min, MaxDynamicPort: n.DynamicPorts.Max,
	}
}

func reserved(n *model.Node) *nomad.NodeReservedResources {
	ports := Each(n.ReservedPorts, func(r model.PortRange) string {
		if r.Min == r.Max {
			return fmt.Sprint(r.Min)
		}
		return fmt.Sprintf("%d-%d", r.Min, r.Max)
	})
	return &nomad.NodeReservedResources{
		Cpu:      nomad.NodeReservedCpuResources{CpuShares: uint64(n.Reserved.CPU)},
		Memory:   nomad.NodeReservedMemoryResources{MemoryMB: uint64(n.Reserved.MemoryMB)},
		Disk:     nomad.NodeReservedDiskResources{DiskMB: uint64(n.Reserved.DiskMB)},
		Networks: nomad.NodeReservedNetworkResources{ReservedHostPorts: strings.Join(ports, ",")},
	}
}

// Member returns a node as one of Nomad's servers, since every node does a server's work.
func Member(n *model.NodeState) *nomad.AgentMember {
	status := "alive"
	if n.Liveness == model.Unreachable {
		status = "failed"
	}
	return &nomad.AgentMember{
		Name: n.Name + "." + model.Region, Addr: n.PeerAddr.Addr().String(), Port: n.GossipAddr.Port(), Status: status,
		Tags: map[string]string{
			"id": string(n.ID), "role": "nomad", "region": model.Region, "dc": n.Datacenter, "build": n.Version,
			"rpc_addr": n.PeerAddr.Addr().String(), "port": fmt.Sprint(n.PeerAddr.Port()),
		},
	}
}

// Pools returns the node pools: the two that are built in, and those that a node or a job names.
func Pools(v *store.View) map[string]*nomad.NodePool {
	found := map[string]*nomad.NodePool{
		nomad.NodePoolAll:     {Name: nomad.NodePoolAll, Description: "Every node of the cluster."},
		nomad.NodePoolDefault: {Name: nomad.NodePoolDefault, Description: "The nodes that name no pool."},
	}
	add := func(name string) {
		if found[name] == nil {
			found[name] = &nomad.NodePool{Name: name}
		}
	}
	for _, node := range Nodes(v) {
		add(node.Pool)
	}
	for _, job := range v.Jobs() {
		add(job.NodePool)
	}
	return found
}
