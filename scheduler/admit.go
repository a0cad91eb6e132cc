package scheduler

import (
	"cmp"
	"math/rand/v2"
	"net/netip"
	"slices"

	"caravan/model"
)

// Offer is what a node knows when it answers a placement.
type Offer struct {
	// Job is the version that the placement names.
	Job       *model.Job
	Placement *model.Placement
	// Node has the usage of the allocs that it has accepted, and of no offer.
	Node *model.NodeState
	// Siblings are the job's other allocs that this node has accepted, and that have not ended.
	Siblings []*model.Alloc
	// PortFree reports whether the kernel has a port free. Nil takes it that every port is.
	PortFree func(addr netip.AddrPort) bool
	// Seed picks the dynamic ports.
	Seed uint64
}

// Admit accepts an offer, picking its ports and cores, or refuses it.
func Admit(offer Offer) (model.Grant, *model.Refusal) {
	group := offer.Job.Group(offer.Placement.Group)
	if group == nil {
		return model.Grant{}, unknownGroup(offer.Job, offer.Placement.Group)
	}
	rules, room := newRules(offer.Job, group), roomOn(offer.Node)
	if refusal := offer.check(rules, &room); refusal != nil {
		return model.Grant{}, refusal
	}
	ports, refusal := offer.pickPorts(group, &room)
	if refusal != nil {
		return model.Grant{}, refusal
	}
	cores := filter(offer.Node.CoreIDs, func(id int) bool { return !slices.Contains(offer.Node.Usage.CoreIDs, id) })
	grant := model.Grant{Resources: rules.asks.Resources, Ports: ports}
	if grant.Cores > 0 {
		grant.CoreIDs = cores[:grant.Cores:grant.Cores]
	}
	return grant, nil
}

// Readmit reports whether a node still has room for a grant that it made once. Its usage must leave the grant out.
func Readmit(a *model.Alloc, grant model.Grant, node *model.NodeState) bool {
	group, room := a.GroupSpec(), roomOn(node)
	bindingTaken := func(b model.PortBinding) bool {
		shared := func(port model.Port) bool { return port.Static == b.Port && port.IgnoreCollision }
		return !slices.ContainsFunc(group.Network.Ports, shared) && room.taken(b.IP, b.Port)
	}
	coreTaken := func(id int) bool { return slices.Contains(node.Usage.CoreIDs, id) }
	return room.lacks(newRules(a.Spec, group)) == nil &&
		!slices.ContainsFunc(grant.Ports, bindingTaken) && !slices.ContainsFunc(grant.CoreIDs, coreTaken)
}

func unknownGroup(job *model.Job, group string) *model.Refusal {
	return ruledOut("unknown group", "version %d of the job has no group %q", job.Version, group)
}

func (o *Offer) check(rules *rules, room *room) *model.Refusal {
	node := o.Node
	if o.Placement.Stays {
		node = withoutDrain(node)
	}
	if refusal := cmp.Or(rules.excludes(node), rules.lacksData(node, &request{index: o.Placement.Index, volumes: o.Placement.Volumes})); refusal != nil {
		return refusal
	}
	for _, sibling := range o.Siblings {
		twin := o.Job.Type.PerNode() && sibling.Group == o.Placement.Group
		if sibling.ID != o.Placement.ID && (twin || rules.spans(rules.hosts, sibling.Group)) {
			return sharesHost()
		}
	}
	return room.lacks(rules)
}

// pickPorts binds the static ports first, so that no dynamic one takes their place.
func (o *Offer) pickPorts(group *model.Group, room *room) ([]model.PortBinding, *model.Refusal) {
	var bindings []model.PortBinding
	for _, port := range group.Network.Ports {
		addr, refusal := o.pickAddress(hostNetworkOf(port), group.Network.Ports, room)
		if refusal != nil {
			return nil, refusal
		}
		bindings = append(bindings, model.PortBinding{
			Label: port.Label, Task: port.Task, HostNetwork: hostNetworkOf(port), IP: addr, Port: port.Static, To: port.To,
		})
	}
	room.add(model.Grant{Ports: bindings}, +1)

	random := rand.New(rand.NewPCG(o.Seed, 0))
	for i := range bindings {
		b := &bindings[i]
		if b.Port == 0 {
			b.Port = o.freePort(b.IP, room, random)
			if b.Port == 0 {
				return nil, exhausted(dynamicPortsReason, "all its ports from %d to %d are in use: free one, or widen the range",
					o.Node.DynamicPorts.Min, o.Node.DynamicPorts.Max)
			}
			room.add(model.Grant{Ports: bindings[i : i+1]}, +1)
		}
		if b.To < 0 {
			b.To = b.Port
		}
	}
	return bindings, nil
}

// pickAddress returns the first of the node's addresses on a host network that has all of an alloc's static ports free.
func (o *Offer) pickAddress(network string, ports []model.Port, room *room) (netip.Addr, *model.Refusal) {
	var refusal *model.Refusal
	for _, addr := range addressesOf(network, o.Node) {
		at := slices.IndexFunc(ports, func(port model.Port) bool {
			return hostNetworkOf(port) == network && needsOwnPort(port) && (room.taken(addr, port.Static) || !o.kernelHasFree(addr, port.Static))
		})
		if at < 0 {
			return addr, nil
		}
		refusal = portTaken(ports[at], "a process that is no alloc's")
	}
	return netip.Addr{}, refusal
}

// freePort returns a port of the dynamic range, or zero if all are in use. A few guesses get past a block that
// another process holds, and a sweep from the last finds whatever is left.
func (o *Offer) freePort(addr netip.Addr, room *room, random *rand.Rand) int {
	const guesses = 32
	span := o.Node.DynamicPorts
	size := span.Max - span.Min + 1
	var offset int
	for try := range guesses + size {
		offset = (offset + 1) % size
		if try < guesses {
			offset = random.IntN(size)
		}
		if port := span.Min + offset; !room.taken(addr, port) && o.kernelHasFree(addr, port) {
			return port
		}
	}
	return 0
}

func (o *Offer) kernelHasFree(addr netip.Addr, port int) bool {
	return o.PortFree == nil || o.PortFree(netip.AddrPortFrom(addr, uint16(port)))
}
