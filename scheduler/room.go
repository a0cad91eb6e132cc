package scheduler

import (
	"cmp"
	"net/netip"
	"slices"

	"caravan/model"
)

// A room is what one node has left, as grants are added to its usage and taken away. The usage itself is shared,
// and would be copied at each change.
type room struct {
	node         *model.NodeState
	used         model.Resources
	dynamicPorts int // how many of the dynamic range are spoken for
	portChanges  []portChange
}

type portChange struct {
	model.PortBinding

	sign int
}

func roomOn(node *model.NodeState) room {
	below := func(port int) int {
		at, _ := slices.BinarySearchFunc(node.Usage.Ports, port, func(p model.PortBinding, port int) int {
			return cmp.Compare(p.Port, port)
		})
		return at
	}
	unpicked, picked := below(1), below(node.DynamicPorts.Max+1)-below(node.DynamicPorts.Min)
	return room{node: node, used: node.Usage.Resources, dynamicPorts: unpicked + picked}
}

// add takes up a grant if sign is +1, and frees it if sign is -1.
func (r *room) add(grant model.Grant, sign int) {
	if sign > 0 {
		r.used = r.used.Add(grant.Resources)
	} else {
		r.used = r.used.Sub(grant.Resources)
	}
	for _, port := range grant.Ports {
		if port.Port == 0 || r.node.DynamicPorts.Contains(port.Port) {
			r.dynamicPorts += sign
		}
		if port.Port != 0 {
			r.portChanges = append(r.portChanges, portChange{port, sign})
		}
	}
}

// megahertz returns the CPU that some resources take of this node, whole cores included.
func (r *room) megahertz(of model.Resources) int {
	if of.Cores == 0 {
		return of.CPU
	}
	return of.CPU + of.Cores*r.node.Total.CPU/max(r.node.Total.Cores, len(r.node.CoreIDs), 1)
}

// lacks checks that there is room for one alloc of a group.
func (r *room) lacks(rules *rules) *model.Refusal {
	need, capacity := rules.asks.Resources, r.node.Capacity()
	for _, d := range [...]struct {
		name, unit       string
		need, used, have int
	}{
		{"cores", "cores", need.Cores, r.used.Cores, len(r.node.CoreIDs)},
		{"cpu", "MHz of CPU", r.megahertz(need), r.megahertz(r.used), capacity.CPU},
		{"memory", "MB of memory", need.MemoryMB, r.used.MemoryMB, capacity.MemoryMB},
		{"disk", "MB of disk", need.DiskMB, r.used.DiskMB, capacity.DiskMB},
		{dynamicPortsReason, "dynamic ports", rules.dynamicPorts, r.dynamicPorts, r.node.DynamicPorts.Max - r.node.DynamicPorts.Min + 1},
	} {
		if free := max(d.have-d.used, 0); d.need > free {
			return exhausted(d.name, "it has %d of %d %s free, and the alloc needs %d: free %d more, or ask for less",
				free, d.have, d.unit, d.need, d.need-free)
		}
	}
	ports := rules.group.Network.Ports
	for _, port := range ports {
		if needsOwnPort(port) && !r.hasAddressFor(port, ports) {
			return portTaken(port, "another alloc or the node's config")
		}
	}
	return nil
}

func needsOwnPort(port model.Port) bool { return port.Static != 0 && !port.IgnoreCollision }

// hasAddressFor reports whether an address will be left for one of an alloc's static ports. An alloc has one address
// on each host network, which its node picks. So each offer of the port that has yet to be answered takes up one.
func (r *room) hasAddressFor(port model.Port, all []model.Port) bool {
	addrs := addressesOf(hostNetworkOf(port), r.node)
	offered := r.holders(port.Static, func(held model.PortBinding) bool {
		return !held.IP.IsValid() && slices.ContainsFunc(addressesOf(held.HostNetwork, r.node), func(theirs netip.Addr) bool {
			return slices.ContainsFunc(addrs, func(ours netip.Addr) bool { return overlap(ours, theirs) })
		})
	})
	free := count(addrs, func(addr netip.Addr) bool {
		// A refusal names the first port that no address is left for, given the ports before it.
		return !slices.ContainsFunc(all[:slices.Index(all, port)+1], func(other model.Port) bool {
			return hostNetworkOf(other) == hostNetworkOf(port) && needsOwnPort(other) && r.taken(addr, other.Static)
		})
	})
	return free > offered
}

const dynamicPortsReason = "network: dynamic ports"

func portTaken(port model.Port, holder string) *model.Refusal {
	refusal := exhausted("", "its port %d is held by %s: free that, or use a dynamic port", port.Static, holder)
	refusal.Reason = "network: reserved port collision " + port.Label
	return refusal
}

// taken reports whether a port is reserved by the node, or held by an alloc on an address that overlaps this one.
func (r *room) taken(addr netip.Addr, port int) bool {
	if slices.ContainsFunc(r.node.ReservedPorts, func(reserved model.PortRange) bool { return reserved.Contains(port) }) {
		return true
	}
	return r.holders(port, func(held model.PortBinding) bool { return held.IP.IsValid() && overlap(held.IP, addr) }) > 0
}

// holders counts some of the bindings of a port number.
func (r *room) holders(port int, counts func(model.PortBinding) bool) int {
	holders := count(r.node.Usage.Holders(port), counts)
	for _, change := range r.portChanges {
		if change.Port == port && counts(change.PortBinding) {
			holders += change.sign
		}
	}
	return holders
}

func overlap(a, b netip.Addr) bool { return a == b || a.IsUnspecified() || b.IsUnspecified() }

// load returns the larger of the shares of CPU and memory that would be in use with these resources added.
func (r *room) load(added model.Resources) float64 {
	used, capacity := r.used.Add(added), r.node.Capacity()
	return max(
		float64(r.megahertz(used))/float64(max(capacity.CPU, 1)),
		float64(used.MemoryMB)/float64(max(capacity.MemoryMB, 1)),
	)
}

func hostNetworkOf(port model.Port) string { return cmp.Or(port.HostNetwork, model.DefaultHostNetwork) }

// addressesOf returns a node's addresses on a host network, whose name may be a reference to a property.
func addressesOf(network string, node *model.NodeState) []netip.Addr {
	name, _ := resolve(network, node)
	return node.Addresses(name)
}

// A site is a node as the plan so far leaves it.
type site struct {
	node *model.NodeState
	// now is the room that an offer would find.
	now room
	// soon is the room once the job's stopping allocs have ended, and those that wait for that have started.
	soon room
}

// sites are all nodes, in an order that does not depend on the input's.
type sites struct {
	list  []site
	index map[model.NodeID]int
}

func (s *sites) of(node model.NodeID) *site { return &s.list[s.index[node]] }

func (r *reconciler) surveySites() *sites {
	nodes := slices.SortedFunc(slices.Values(r.Nodes), compareNodes)
	s := &sites{list: make([]site, len(nodes)), index: make(map[model.NodeID]int, len(nodes))}
	for i, node := range nodes {
		room := roomOn(node)
		s.list[i], s.index[node.ID] = site{node: node, now: room, soon: room}, i
	}
	for _, m := range r.members {
		if m.node == nil || m.Refused() || m.Ended() {
			continue
		}
		site := s.of(m.Node)
		inUsage := m.stored != nil
		if change := compareBool(!m.withdrawn, inUsage); change != 0 {
			site.now.add(m.Asks, change)
			site.soon.add(m.Asks, change)
		}
		if !m.withdrawn && m.stopping() {
			site.soon.add(m.grant(), -1)
		}
	}
	return s
}

func compareNodes(a, b *model.NodeState) int {
	if a.Name != b.Name {
		return cmp.Compare(a.Name, b.Name)
	}
	return cmp.Compare(a.ID, b.ID)
}
