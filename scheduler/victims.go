package scheduler

import (
	"cmp"
	"net/netip"
	"slices"

	"caravan/model"
)

// preemptionGap is by how much a job's priority must exceed another's to take its room, as in Nomad. Without a gap, jobs
// of nearly the same importance would push each other round the cluster.
const preemptionGap = 10

// Occupant is an alloc that takes up room on a node, as preemption sees it.
type Occupant struct {
	ID    model.AllocID
	Grant model.Grant
	// Ending is set if it is bound to end anyway, so that its room costs nothing. The rest is then of no account.
	Ending bool

	Name     string
	Priority int
	// Homebound is set if its data keeps it from running anywhere else.
	Homebound bool
	Placed    model.Index
}

// OccupantOf describes an alloc that holds room: one that is live, or an offer without an answer.
func OccupantOf(a *model.Alloc) Occupant {
	o := Occupant{
		ID: a.ID, Grant: a.Asks, Name: a.Name(), Priority: a.Spec.Priority, Homebound: a.Data().HasHome(), Placed: a.CreateIndex,
	}
	if a.Report != nil {
		// An order to stop counts only once the node has taken it up. Until then a new steward may take it back.
		o.Grant, o.Ending = a.Report.Grant, a.Report.Cause != ""
	}
	return o
}

// sparedFirst orders occupants by how gladly they are left alone. The small come before the large, since one large
// victim frees as much as several small ones.
func sparedFirst(a, b Occupant) int {
	return cmp.Or(
		compareBool(a.Ending, b.Ending),
		cmp.Compare(b.Priority, a.Priority),
		compareBool(b.Homebound, a.Homebound),
		cmp.Compare(a.Grant.MemoryMB, b.Grant.MemoryMB), cmp.Compare(a.Grant.Cores, b.Grant.Cores), cmp.Compare(a.Grant.CPU, b.Grant.CPU),
		cmp.Compare(a.Placed, b.Placed), cmp.Compare(a.ID, b.ID),
	)
}

// displaced returns the occupants that must end for one alloc to fit, or nil if no choice of them would do. None of them
// could be spared, and none is more important than it has to be: it takes away all that may go, and then puts each back
// that leaves enough room.
func displaced(r room, rules *rules, occupants []Occupant) []Occupant {
	mayGo := filter(occupants, func(o Occupant) bool { return o.Ending || o.Priority+preemptionGap <= rules.job.Priority })
	r.portChanges = slices.Clone(r.portChanges)
	for _, o := range mayGo {
		r.add(o.Grant, -1)
	}
	if r.lacks(rules) != nil {
		return nil
	}
	slices.SortFunc(mayGo, sparedFirst)
	return filter(mayGo, func(o Occupant) bool {
		r.add(o.Grant, +1)
		needed := r.lacks(rules) != nil
		if needed {
			r.add(o.Grant, -1)
		}
		return needed
	})
}

// AdmitInPlaceOf is Admit for an offer that may preempt. The preemption is nil if the offer fits as things are, or is
// refused: every check is made before anything is stopped.
func AdmitInPlaceOf(offer Offer, occupants []Occupant) (model.Grant, *model.Preemption, *model.Refusal) {
	var gone []Occupant
	if group := offer.Job.Group(offer.Placement.Group); group != nil {
		gone = displaced(roomOn(offer.Node), newRules(offer.Job, group), occupants)
	}
	node, portFree, preemption := *offer.Node, offer.PortFree, new(model.Preemption)
	var freed []model.PortBinding
	for _, o := range gone {
		node.Usage, freed = node.Usage.Without(o.Grant), append(freed, o.Grant.Ports...)
		if o.Ending {
			preemption.Ending = append(preemption.Ending, o.ID)
		} else {
			preemption.Victims = append(preemption.Victims, o.ID)
		}
	}
	// The kernel says that a victim's port is taken, since the victim still listens on it.
	offer.Node, offer.PortFree = &node, func(port netip.AddrPort) bool {
		isFreed := func(b model.PortBinding) bool { return b.Port == int(port.Port()) && overlap(b.IP, port.Addr()) }
		return portFree == nil || slices.ContainsFunc(freed, isFreed) || portFree(port)
	}
	grant, refusal := Admit(offer)
	if refusal != nil || gone == nil {
		return grant, nil, refusal
	}
	return grant, preemption, nil
}
