package admission

import (
	"cmp"
	"hash/crc32"
	"net/netip"
	"slices"

	"caravan/alloc"
	"caravan/model"
	"caravan/scheduler"
)

// answerOffers accepts or refuses the offers that wait, the most important first. Either answer is final.
// An offer that depends on a port which has not been probed waits for that, and so do all that come after it.
func (s *step) answerOffers(portFree map[netip.AddrPort]bool) {
	offers := s.openOffers()
	// A driver that has failed may stay broken, and the work should not wait for it where nobody can see why.
	driverFailed := !s.listed && s.listErr != nil && s.knowledge == complete
	roomKnown := s.listed && s.strays == 0 && s.knowledge >= partial
	if len(offers) == 0 || !roomKnown && !driverFailed {
		return
	}
	node, ports := *s.records.Node(s.node), newPortProbes(portFree)
	node.Usage = s.usage
	for _, a := range offers {
		grant, preemption, refusal := s.judge(a, &node, ports)
		switch {
		case len(ports.unknown) > 0:
			// This was a rehearsal. It goes on, so that one round of probes serves all the offers.
			if refusal == nil {
				node.Usage = node.Usage.With(grant)
			}
		case refusal != nil:
			delete(s.offers, a.ID)
			s.put(&model.Report{Alloc: a.ID, Job: a.Job, Node: s.node, Refusal: refusal, Updated: s.now})
		default:
			s.accept(a, grant, preemption)
			node.Usage = s.usage
		}
	}
	s.out.probe = ports.unknown
}

// openOffers lists the offers that this node is to answer, in order, and forgets those that no longer are.
func (s *step) openOffers() (offers []*model.Alloc) {
	for id := range s.offers {
		a := wanted(s.records, id)
		if a != nil && a.Node == s.node && a.Report == nil && a.Claim == nil && current(s.records, a) && s.allocs[id] == nil {
			offers = append(offers, a)
		} else {
			delete(s.offers, id)
		}
	}
	slices.SortFunc(offers, func(a, b *model.Alloc) int {
		return cmp.Or(cmp.Compare(b.Spec.Priority, a.Spec.Priority), cmp.Compare(a.CreateIndex, b.CreateIndex))
	})
	return offers
}

func (s *step) judge(a *model.Alloc, node *model.NodeState, ports *portProbes) (model.Grant, *model.Preemption, *model.Refusal) {
	switch {
	case a.Stop != nil:
		return model.Grant{}, nil, &model.Refusal{Reason: "cancelled", Detail: "the offer was cancelled before this node saw it"}
	case !s.listed:
		return model.Grant{}, nil, &model.Refusal{
			Exhausted: true, Reason: "tasks unknown",
			Detail: "it cannot tell how much room it has: " + s.listErr.Error(),
		}
	}
	offer := scheduler.Offer{
		Job: a.Spec, Placement: a.Placement, Node: node, Siblings: s.siblings(a), PortFree: ports.isFree,
		// With the same seed, the offer picks the same ports again once they have been probed.
		Seed: uint64(crc32.ChecksumIEEE([]byte(a.ID))),
	}
	if a.Preempts {
		return scheduler.AdmitInPlaceOf(offer, s.occupants(a))
	}
	grant, refusal := scheduler.Admit(offer)
	return grant, nil, refusal
}

func (s *step) accept(a *model.Alloc, grant model.Grant, preemption *model.Preemption) {
	delete(s.offers, a.ID)
	l := s.add(a.ID)
	s.account(l, alloc.FirstReport(a, grant, s.bootID, s.now))
	l.report.Preemption = preemption
	s.put(l.report)
	if preemption != nil {
		s.makeRoom(l)
	} else {
		s.supervise(l, a)
	}
}

// siblings lists the job's other allocs on this node, which matter only to constraints that keep allocs apart.
func (s *step) siblings(a *model.Alloc) []*model.Alloc {
	if !slices.ContainsFunc(a.GroupSpec().Constraints, func(c model.Constraint) bool {
		return c.Operator == model.DistinctHosts || c.Operator == model.DistinctProperty
	}) {
		return nil
	}
	var siblings []*model.Alloc
	for id := range s.byJob[a.Job] {
		if sibling := s.records.Alloc(id); sibling != nil {
			siblings = append(siblings, sibling)
		}
	}
	return siblings
}

// portProbes answers for the kernel from the probes that have been made, and notes the ports that lack one.
type portProbes struct {
	free    map[netip.AddrPort]bool
	taken   int
	unknown []netip.AddrPort
}

func newPortProbes(free map[netip.AddrPort]bool) *portProbes {
	p := &portProbes{free: free}
	for _, isFree := range free {
		if !isFree {
			p.taken++
		}
	}
	return p
}

// isFree guesses, of the unknown ports, that as many are taken as have proved to be so far. Each round then asks about
// twice as many as the last, and a range of 10,000 that another program holds takes 14 rounds rather than 10,000.
func (p *portProbes) isFree(port netip.AddrPort) bool {
	if free, probed := p.free[port]; probed {
		return free
	}
	p.unknown = append(p.unknown, port)
	return len(p.unknown) > p.taken
}
