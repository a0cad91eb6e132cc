package admission

import (
	"net/netip"
	"slices"

	"caravan/model"
	"caravan/scheduler"
)

// review brings some allocs into line with their records.
func (s *step) review(ids []model.AllocID) {
	slices.Sort(ids)
	// Where two allocs turn out to have the same room, the one that has started keeps it. See crowdedOut.
	var pending []model.AllocID
	for _, id := range slices.Compact(ids) {
		if report := s.storedReport(id); report != nil && report.Status() == model.AllocPending {
			pending = append(pending, id)
		} else {
			s.reviewOne(id)
		}
	}
	for _, id := range pending {
		s.reviewOne(id)
	}
}

func (s *step) reviewOne(id model.AllocID) {
	l, report := s.allocs[id], s.storedReport(id)
	if l == nil && report != nil && report.Live() {
		l = s.add(id)
	}
	switch {
	case l == nil && report == nil:
		s.offers[id] = true
	case l == nil:
		// Each node deletes its own reports, once the steward has deleted the placement.
		if s.records.Alloc(id) == nil && s.knowledge >= partial {
			s.out.deleted = append(s.out.deleted, report)
			s.emit(wakeCollector{})
		}
	case l.phase == supervised:
		s.passOn(l)
	case l.phase == waiting:
		s.takeStoredReport(l)
		s.resume(l)
	}
}

// storedReport returns this node's report on an alloc as the records have it, or nil.
func (s *step) storedReport(id model.AllocID) *model.Report {
	if report := s.records.Report(id); report != nil && report.Node == s.node {
		return report
	}
	return nil
}

// wanted returns an alloc unless its job has been purged.
func wanted(r records, id model.AllocID) *model.Alloc {
	if a := r.Alloc(id); a != nil && r.Job(a.Job) != nil {
		return a
	}
	return nil
}

// current reports whether an alloc's placement was written under its job's latest term.
func current(r records, a *model.Alloc) bool {
	held := r.Stewardship(a.Job)
	return held != nil && held.Term == a.Term
}

// passOn tells an alloc's runner what has changed.
func (s *step) passOn(l *localAlloc) {
	if s.storedReport(l.id) != l.report {
		// A peer has brought back a report from before a crash, or has deleted this one. The runner knows best.
		l.report = new(*l.report)
		s.put(l.report)
	}
	switch a := wanted(s.records, l.id); {
	case a == nil:
		receipts := s.records.Evaluations(l.report.Job)
		s.stop(l, model.Stop{Cause: model.CauseJobStopped, NoDelay: len(receipts) > 0 && receipts[0].NoDelay})
	case a.Stop != nil && (current(s.records, a) || a.Stop.Cause == model.CauseAllocStopped):
		s.stop(l, *a.Stop)
	case a.Placement != l.given && current(s.records, a):
		l.given = a.Placement
		s.emit(updateRunner{a})
	}
	s.passOnTurn(l)
}

// stop takes up an order to stop, and says so in the report before anything else can happen. Otherwise a new steward
// could read the node, find the alloc running with no cause, and count on an alloc that is about to die.
func (s *step) stop(l *localAlloc, stop model.Stop) {
	if l.report.Cause == "" {
		l.report = new(*l.report)
		l.report.Cause = stop.Cause
		s.put(l.report)
	}
	s.emit(stopRunner{l.id, stop})
}

// takeStoredReport has an alloc without a runner go by the report in the records, which a peer may have brought. If
// that has been deleted, the alloc keeps the one that it has: its tasks still take up what that one grants.
func (s *step) takeStoredReport(l *localAlloc) {
	switch stored := s.storedReport(l.id); {
	case stored == nil || stored == l.report:
	case !stored.Live():
		s.account(l, nil)
	default:
		if l.report == nil {
			l.origin = fromPeer
			if s.knowledge == starting {
				l.origin = fromDisk
			}
		}
		s.account(l, stored)
	}
}

// resume finds someone to answer for the tasks of a waiting alloc, as soon as the records can be trusted that far.
func (s *step) resume(l *localAlloc) {
	switch a := wanted(s.records, l.id); {
	case l.report == nil:
		// An offer alone accounts for no task: its grant went with the report. But a node that has lost its state
		// finds nothing but strays, and would kill all its work if it did not wait for a peer.
		if s.knowledge == complete {
			s.remove(l)
		}
	case a == nil:
		// Without the job there can be no runner.
		if s.knowledge >= partial {
			s.remove(l)
		}
	case s.awaitsRoom(l):
		s.makeRoom(l)
	case l.report.BootID == s.bootID || s.knowledge >= partial:
		// Tasks that are running are adopted at once. But after a reboot, what the node remembers may have been
		// stopped or replaced long ago, so nothing starts until a peer has had its say.
		s.adopt(l, a)
	}
}

func (s *step) remove(l *localAlloc) {
	l.phase = removing
	s.emit(removeTasks{l.id})
}

// adopt gives a runner to an alloc that an earlier agent accepted.
func (s *step) adopt(l *localAlloc, a *model.Alloc) {
	s.rebindPorts(l)
	s.supervise(l, a)
	s.passOn(l)
	rebooted := l.report.BootID != s.bootID
	if rebooted && replaced(s.records, a) || s.crowdedOut(l, a) {
		s.stop(l, model.Stop{Cause: model.CauseInterrupted})
	}
}

func (s *step) supervise(l *localAlloc, a *model.Alloc) {
	l.phase, l.given = supervised, a.Placement
	s.emit(startRunner{
		alloc:    &model.Alloc{Placement: a.Placement, Spec: a.Spec, Report: l.report},
		accepted: l.origin == acceptedHere,
	})
}

// rebindPorts moves an alloc's ports off the addresses that the node no longer has. Where their host network has
// several, they go to one that no other alloc holds the port on.
func (s *step) rebindPorts(l *localAlloc) {
	report, node := *l.report, s.records.Node(s.node)
	report.Grant.Ports = slices.Clone(report.Grant.Ports)
	for i, port := range report.Grant.Ports {
		addrs := node.Addresses(port.HostNetwork)
		if len(addrs) == 0 || slices.Contains(addrs, port.IP) {
			continue
		}
		free := slices.IndexFunc(addrs, func(addr netip.Addr) bool {
			return !slices.ContainsFunc(s.usage.Holders(port.Port), func(held model.PortBinding) bool { return held.IP == addr })
		})
		report.Grant.Ports[i].IP = addrs[max(free, 0)]
	}
	if !slices.Equal(report.Grant.Ports, l.report.Grant.Ports) {
		s.account(l, &report)
		s.put(&report)
	}
}

// replaced reports whether another alloc has been started in the place of one.
func replaced(r records, a *model.Alloc) bool {
	return slices.ContainsFunc(r.Allocs(a.Job), func(other *model.Alloc) bool {
		return other.Previous == a.ID && other.Report != nil && other.Listed()
	})
}

// crowdedOut reports whether the node gave an alloc's room away while it had forgotten the alloc.
//
// The node accepts A, tells a peer, and crashes before that is on its own disk. It comes back alone, and gives A's
// port to B. When the peer brings A's report back, A must not start. If the agent crashes once more just then, the
// next one finds both reports on its disk, so an alloc that has yet to start is always in doubt.
func (s *step) crowdedOut(l *localAlloc, a *model.Alloc) bool {
	if l.origin != fromPeer && l.report.Status() != model.AllocPending {
		return false
	}
	node := *s.records.Node(s.node)
	node.Usage = s.usageBesides(l)
	return !scheduler.Readmit(a, l.report.Grant, &node)
}
