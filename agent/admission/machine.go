package admission

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"caravan/model"
)

// records is what the machine reads of the cluster's state. It does not change during a step.
type records interface {
	Node(model.NodeID) *model.NodeState
	Job(model.JobKey) *model.Job
	Children(model.JobKey) []*model.Job
	Stewardship(model.JobKey) *model.Stewardship
	Evaluations(model.JobKey) []*model.Evaluation
	Alloc(model.AllocID) *model.Alloc
	Allocs(model.JobKey) []*model.Alloc
	AllocsOn(model.NodeID) []*model.Alloc
	Report(model.AllocID) *model.Report
	Reports(model.NodeID) []*model.Report
}

// machine makes all of admission's decisions. It does no I/O, reads no clock and takes no lock.
type machine struct {
	node   model.NodeID
	bootID string

	knowledge knowledge
	// listed is set once every driver has listed its tasks. Until then, listErr is why the last attempt failed.
	listed  bool
	listErr error

	// allocs has every alloc that may have a process on this node.
	allocs map[model.AllocID]*localAlloc
	byJob  map[model.JobKey]map[model.AllocID]*localAlloc
	usage  model.Usage // the sum of their grants: the truth that offers are judged by
	// strays counts those of them that have no report, so that nobody knows what they take up.
	strays int
	// offers has the offers that wait for an answer.
	offers map[model.AllocID]bool
	// preempting has the allocs that wait for their victims to end.
	preempting  map[model.AllocID]bool
	poweringOff bool
}

// knowledge says how far the node can trust its records. It only rises.
type knowledge uint8

const (
	// starting: the records are being read for the first time.
	starting knowledge = iota
	// ownDisk: the records may be stale. A job in them may have been purged long ago.
	ownDisk
	// partial: the node has lost records, and goes on alone. A peer may yet account for a task that is a stray now.
	partial
	// complete: the node has every record that it can expect.
	complete
)

// localAlloc is an alloc that may have a process on this node, and so holds room.
type localAlloc struct {
	id     model.AllocID
	phase  phase
	origin origin
	// report is the latest, and is live. It is nil for a stray: an alloc of which only a driver knows.
	report *model.Report
	// given is the placement that its runner has.
	given *model.Placement
	// turnGiven is the latest turn to restart that its runner has been told of.
	turnGiven int
}

// phase says who answers for a local alloc's tasks.
type phase uint8

const (
	// waiting: nobody does, until the records can be trusted to say what the alloc is to do, and its victims have ended.
	waiting phase = iota
	// supervised: a runner does. It says that the alloc has ended once the drivers have confirmed that.
	supervised
	// removing: the alloc can have no runner, and the drivers have been told to end its tasks.
	removing
)

// origin says how this agent came by an alloc's report.
type origin uint8

const (
	acceptedHere origin = iota
	fromDisk
	// fromPeer: the node had lost the report, in a crash or to damage.
	fromPeer
)

func newMachine(node model.NodeID, bootID string) *machine {
	return &machine{
		node: node, bootID: bootID,
		allocs:     map[model.AllocID]*localAlloc{},
		byJob:      map[model.JobKey]map[model.AllocID]*localAlloc{},
		offers:     map[model.AllocID]bool{},
		preempting: map[model.AllocID]bool{},
	}
}

// step is the machine while it takes in one event.
type step struct {
	*machine
	records records
	now     time.Time
	out     output
}

// handle takes in an event, and returns what follows from it.
//
// The caller must store the output before the records can change, so that checking a term and acting on it are one
// step. Otherwise: the node finds an offer to be of the latest term; a new steward stores a later term here, reads
// the node, sees no answer and places the work elsewhere; the node then accepts, and the work runs twice.
func (m *machine) handle(e event, r records, now time.Time) output {
	s := &step{machine: m, records: r, now: now}
	switch e := e.(type) {
	case started:
		s.review(s.allIDs())
		s.knowledge = ownDisk
	case synced:
		s.knowledge = complete
		if e.partly {
			s.knowledge = partial
		}
		s.review(s.allIDs())
		s.answerOffers(nil)
		s.emit(wakeCollector{})
	case recordsChanged:
		s.recordsChanged(e)
		s.answerOffers(nil)
	case tasksListed:
		s.tasksListed(e)
		s.answerOffers(nil)
	case tasksRemoved:
		s.tasksRemoved(s.allocs[e.alloc])
		s.answerOffers(nil)
	case portsProbed:
		s.answerOffers(e.free)
	case runnerReported:
		s.runnerReported(e)
	case stopAsked:
		if l := s.allocs[e.alloc]; l != nil && l.phase == supervised {
			s.stop(l, e.stop)
		}
	case poweringOff:
		s.poweringOff = true
		s.powerOff(e)
	}
	s.resumePreempting()
	return s.out
}

// mayRun reports whether an alloc may have processes on this node.
func (m *machine) mayRun(id model.AllocID) bool {
	return m.allocs[id] != nil || !m.listed || m.knowledge < complete
}

// allIDs lists the allocs of this node, whether the records know of them or only the machine does.
func (s *step) allIDs() []model.AllocID {
	ids := slices.Collect(maps.Keys(s.allocs))
	for _, a := range s.records.AllocsOn(s.node) {
		ids = append(ids, a.ID)
	}
	for _, report := range s.records.Reports(s.node) {
		ids = append(ids, report.Alloc)
	}
	return ids
}

func (s *step) recordsChanged(e recordsChanged) {
	ids := e.allocs
	for job := range e.jobs {
		ids = s.appendFamily(ids, job)
	}
	s.review(ids)
	if len(e.jobs) > 0 {
		s.emit(wakeCollector{})
	}
}

// appendFamily adds this node's allocs and offers of a job, and of the jobs that share its term.
func (s *step) appendFamily(ids []model.AllocID, job model.JobKey) []model.AllocID {
	ids = slices.AppendSeq(ids, maps.Keys(s.byJob[job]))
	for _, a := range s.records.Allocs(job) {
		if a.Node == s.node && a.Report == nil {
			ids = append(ids, a.ID)
		}
	}
	for _, child := range s.records.Children(job) {
		ids = s.appendFamily(ids, child.Key)
	}
	return ids
}

// tasksListed takes the allocs that only a driver knows of for strays.
func (s *step) tasksListed(e tasksListed) {
	s.listed, s.listErr = s.listed || e.err == nil, e.err
	var found []model.AllocID
	for _, id := range e.allocs {
		if s.allocs[id] == nil {
			s.add(id)
			found = append(found, id)
		}
	}
	s.review(found)
	s.emit(wakeCollector{})
}

// tasksRemoved frees the room of an alloc that had no runner.
func (s *step) tasksRemoved(l *localAlloc) {
	l.phase = waiting
	s.takeStoredReport(l)
	switch {
	case l.report == nil:
		s.release(l)
		s.review([]model.AllocID{l.id})
	case wanted(s.records, l.id) != nil:
		// Its records came after its tasks were taken for strays. Its runner finds that they were interrupted.
		s.resume(l)
	default:
		report := *l.report
		report.Cause, report.Ended, report.Services = cmp.Or(report.Cause, model.CauseJobStopped), s.now, nil
		s.put(&report)
		s.release(l)
	}
}

func (s *step) runnerReported(e runnerReported) {
	report := e.report
	l := s.allocs[report.Alloc]
	// An order to stop may have been taken up that the runner has yet to hear of.
	report.Cause = cmp.Or(report.Cause, l.report.Cause)
	s.put(report)
	if report.Live() {
		l.report = report
		s.passOnTurn(l)
		return
	}
	// An earlier agent may have told a steward of the end, and crashed before that was on disk. Nobody knows in which
	// term. If the report named the present one, its steward would replace an alloc that has been replaced already.
	endedUnseen := l.origin != acceptedHere && !e.watched
	if held := s.records.Stewardship(report.Job); held != nil && !endedUnseen {
		report.EndedIn = held.Term
	}
	s.emit(dropRunner{l.id})
	s.release(l)
}

// powerOff stops every task. An alloc that ends is replaced at once. One that is only halted starts again here after
// the boot, unless a majority has given the node up by then, which suits those that are tied to their data.
func (s *step) powerOff(e poweringOff) {
	for _, id := range slices.Sorted(maps.Keys(s.allocs)) {
		l, a := s.allocs[id], s.records.Alloc(id)
		if l.phase != supervised || a == nil {
			continue
		}
		if group := a.GroupSpec(); e.othersServe && a.Spec.Type == model.Service && !a.Data().HasHome() && group.Disconnect.Replace {
			s.stop(l, model.Stop{Cause: model.CauseInterrupted})
		} else {
			s.emit(haltRunner{id})
		}
	}
}

// add begins to hold room for an alloc. Until it is given a report it is a stray, and holds all the room there is.
func (m *machine) add(id model.AllocID) *localAlloc {
	m.allocs[id] = &localAlloc{id: id}
	m.strays++
	return m.allocs[id]
}

// account makes an alloc hold what a report grants it, in place of what it held. Nil makes it a stray.
func (m *machine) account(l *localAlloc, report *model.Report) {
	if old := l.report; old == nil {
		m.strays--
	} else {
		m.usage = m.usage.Without(old.Grant)
		delete(m.byJob[old.Job], l.id)
		if len(m.byJob[old.Job]) == 0 {
			delete(m.byJob, old.Job)
		}
	}
	l.report = report
	if report == nil {
		m.strays++
		return
	}
	m.usage = m.usage.With(report.Grant)
	if m.byJob[report.Job] == nil {
		m.byJob[report.Job] = map[model.AllocID]*localAlloc{}
	}
	m.byJob[report.Job][l.id] = l
}

// release frees an alloc's room. Only the drivers' word that none of its processes is left may lead here.
func (s *step) release(l *localAlloc) {
	s.account(l, nil)
	delete(s.allocs, l.id)
	s.strays--
	s.emit(wakeCollector{})
}

// put writes a report, which must not be one that is in the records.
func (s *step) put(report *model.Report) {
	if s.out.put == nil {
		s.out.put = map[model.AllocID]*model.Report{}
	}
	s.out.put[report.Alloc] = report
}

func (s *step) emit(e effect) { s.out.effects = append(s.out.effects, e) }
