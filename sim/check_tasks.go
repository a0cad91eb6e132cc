package sim

import (
	"slices"
	"time"

	"caravan/model"
	"caravan/store"
)

// These checks judge what tasks really do. Their callers hold the world's mutex.

// aloneAfter is how long a rebooted node waits for a peer.
const aloneAfter = 10 * time.Second

// checkStart judges a process that is about to start.
func (w *World) checkStart(l *instance, p *Process) {
	w.checkRoom(p)
	w.checkRestart(p)
	w.checkOrder(p)
	w.checkLimit(p)
	// A link that is reset, from either end, just as it has synced never shows its peer as reachable.
	steady := !slices.ContainsFunc(w.nodes, func(n *Node) bool { return n.disruptions > 0 || !n.steadySince.Before(l.began) })
	if l.afterBoot && l.knewPeers && steady && time.Since(l.began) < aloneAfter && !l.synced {
		w.violate(syncBeforeStart, "%v starts %v", l.node, p)
	}
	for _, other := range w.processes[p.Job.Family()] {
		if other.Alloc != p.Alloc && other.offer.slot() == p.offer.slot() {
			w.checkRival(p, other)
		}
	}
}

func (w *World) checkRoom(p *Process) {
	if !p.Node.hasRoom(p.spec.Resources.MemoryMB, nil) {
		w.violate(noOvercommit, "%v lacks the memory for %v", p.Node, p)
	}
	for _, port := range p.spec.Ports {
		if !p.Node.hasRoom(0, []int{port.Port}) {
			w.violate(noOvercommit, "%v gives %v the port %d, which is in use", p.Node, p, port.Port)
		}
	}
}

// hasRoom reports whether the processes on a node leave some memory and some ports free.
func (n *Node) hasRoom(memoryMB int, ports []int) bool {
	for _, p := range n.tasks {
		if p.fate != running {
			continue
		}
		memoryMB += p.spec.Resources.MemoryMB
		if slices.ContainsFunc(p.spec.Ports, func(b model.PortBinding) bool { return slices.Contains(ports, b.Port) }) {
			return false
		}
	}
	return memoryMB <= n.Config.Client.MemoryTotalMB
}

// checkRestart judges a further run of one alloc. Few jobs here allow restarts, so as a rule only a reboot calls for one.
func (w *World) checkRestart(p *Process) {
	if p.Node.ID != p.offer.Node || p.Node.clone {
		w.violate(tasksAreAccounted, "%v runs %v, which is another machine's", p.Node, p)
	}
	if len(p.offer.runs) == 0 {
		return
	}
	switch last := p.offer.runs[len(p.offer.runs)-1]; {
	case last.fate == running:
		w.violate(tasksAreAccounted, "%v starts while it is running", p)
	case p.Node.disk.lost.After(last.Started): // With its state, the node may have lost all trace of the run.
	case last.fate == finished:
		w.violate(finishedStaysDone, "%v starts again", p)
	case last.boot == p.boot && !w.options.RestartsInPlace && !p.offer.restartsInPlace():
		w.violate(nothingMoves, "%v starts again without a reboot", p)
	}
}

// slot is a piece of work that one alloc at a time should do.
type slot struct {
	job        model.JobKey
	registered model.Index
	order      string
	run        uint64
	index      int
	node       model.NodeID
}

func (o *offer) slot() slot {
	switch {
	case o.job.Dispatch != nil:
		// A request that is carried out twice makes two children.
		return slot{job: o.Job.Family(), order: o.job.Meta["order"], index: o.Index}
	case o.job.Type == model.System:
		return slot{job: o.Job, registered: o.job.Registered, node: o.Node}
	case o.job.Type == model.SysBatch:
		return slot{job: o.Job, registered: o.job.Registered, run: o.job.Run, node: o.Node}
	case o.job.Type == model.Batch:
		return slot{job: o.Job, registered: o.job.Registered, run: o.job.Run, index: o.Index}
	case o.job.Group(group).Count <= 1 && programOf(o.job).Storage == "":
		return slot{job: o.Job, registered: o.job.Registered}
	default:
		return slot{job: o.Job, registered: o.job.Registered, index: o.Index}
	}
}

func (o *offer) replicated() bool {
	g := o.job.Group(group)
	return g.Replicated(o.job.Type, o.job.PresumedData(g))
}

// checkRival judges a process against an earlier one of another alloc in its slot.
func (w *World) checkRival(p, other *Process) {
	mine, theirs := p.offer, other.offer
	if mine.replicated() || theirs.replicated() || w.excused() {
		return
	}
	// A task may finish between a person's order to stop it and the signal.
	ordered := slices.Contains([]model.Cause{model.CauseAllocStopped, model.CauseScaledDown}, theirs.cause)
	if other.fate == finished && !other.exit.Unknown && other.signalled.IsZero() && !ordered && w.calmFrom(theirs.made) {
		w.violate(batchOnce, "%v starts, though %v finished and all nodes were in reach", p, other)
	}
	if mine.fromAfar && theirs.fromAfar && mine.Previous == theirs.Previous && mine.Job == theirs.Job && !theirs.deleted &&
		!slices.Contains(mine.knew, theirs.ID) && !slices.Contains(theirs.knew, mine.ID) {
		w.violate(replacedOnce, "%v and %v both replace %v", p, other, w.offers[mine.Previous])
	}
	switch {
	case other.fate != running:
	case w.calmFrom(theirs.made) && w.calmFrom(mine.made):
		w.violate(batchOnce, "%v starts beside %v, though all nodes were in reach", p, other)
	case mine.Job == theirs.Job && !w.overruled[mine.slot()] && !theirs.deleted && !w.forked(mine.Job):
		w.violate(needsMajority, "%v starts beside %v, and no majority has stored a claim to the slot", p, other)
	}
}

// forked reports whether a job has been registered twice over, or changed twice from one version, as on two sides of
// a partition. Any side may start a job.
func (w *World) forked(job model.JobKey) bool {
	replaced := map[string]bool{}
	for _, written := range w.writes[subject{store.KindJob, job.ID}] {
		if replaced[written.over] {
			return true
		}
		replaced[written.over] = true
		if written.value == "" {
			delete(replaced, "")
		}
	}
	return false
}

// purged reports whether any node has ever deleted a job.
func (w *World) purged(job model.JobKey) bool {
	return slices.ContainsFunc(w.writes[subject{store.KindJob, job.ID}], func(written *write) bool { return written.value == "" })
}

// excused reports whether work that must not run twice may do so: the operator has said so, or a node has forgotten
// what it had vouched for.
func (w *World) excused() bool { return w.waived || w.amnesia }

// checkSignal judges the first signal that a process gets.
func (w *World) checkSignal(l *instance, p *Process) {
	p.stoppedFor = p.offer.cause
	switch {
	case p.offer.cause == "" && w.options.RestartsInPlace:
	case p.offer.cause == "" && p.offer.restartsInPlace() && !l.halting && !p.offer.deleted && !w.purged(p.Job):
		w.checkTurn(p)
	case p.offer.cause == "" && !l.halting && !p.offer.deleted && !w.purged(p.Job) && !p.Node.disk.lost.After(p.offer.made):
		w.violate(tasksAreAccounted, "%v is killed for no cause", p)
	case p.offer.cause == model.CausePreempted:
		w.checkPreempted(p)
	// A canary that turns out not to be needed is a duplicate too.
	case p.offer.cause == model.CauseDuplicate && w.options.Gentle && canaries(p.offer.job) == 0:
		w.violate(nothingMoves, "%v is killed as a duplicate", p)
	}
}

// checkCause judges what a node says of an alloc's end against what happened to its task.
func (w *World) checkCause(o *offer, report *model.Report) {
	met := func(how fate) bool {
		return slices.ContainsFunc(o.runs, func(p *Process) bool { return p.fate == how && !p.exit.Unknown })
	}
	switch {
	case report.Cause.Failure() && !met(failed):
		w.violate(killIsNoFailure, "%v is said to have failed, and has not", o)
	case report.Cause == model.CauseFinished && !met(finished):
		w.violate(tasksAreAccounted, "%v is said to have finished, and is not known to have", o)
	case !report.Ended.IsZero() && met(running):
		w.violate(tasksAreAccounted, "%v is said to have ended, and is running", o)
	}
}
