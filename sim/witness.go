package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"caravan/model"
	"caravan/store"
)

// offer is an alloc, and what its steward knew when it placed it.
type offer struct {
	*model.Placement // as first written
	job              *model.Job
	// made is zero while it is only a claim.
	made time.Time
	// claimed is the write that made it a claim, if it was one.
	claimed store.Dot
	// ordered is when a steward last ordered it to stop.
	ordered time.Time
	// knew has the job's other allocs that the steward knew of, if copies of the group must not overlap.
	knew []model.AllocID
	// knewCopy is set if the steward knew where the slot has data.
	knewCopy bool
	// fromAfar is set if it replaces an alloc that was not known to have ended, or whose node was out of reach.
	fromAfar bool
	// cause is the first that its node gave, and deleted is set once any node has deleted its placement.
	cause   model.Cause
	deleted bool
	runs    []*Process
}

func (o *offer) String() string {
	return fmt.Sprintf("%s[%d]/%s", o.Job.ID, o.Index, o.ID[:4])
}

// witness follows one agent's store. What the agent writes there is what it decided, which the checks compare with
// what was true. It is called with the store locked.
func (l *instance) witness(v *store.View, change store.Change) {
	w := l.node.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if l.over() {
		return
	}
	switch change.Kind {
	case store.KindJob, store.KindVersion:
		l.noteValue(v, subject{store.KindJob, change.Job.ID}, change)
	case store.KindVariable:
		variable, _ := change.New.(*model.Variable)
		if variable == nil {
			variable = change.Old.(*model.Variable)
		}
		l.noteValue(v, subject{store.KindVariable, variable.Key.Path}, change)
	case store.KindLiveness:
		if peer := v.Node(change.Node); peer != nil {
			l.synced = l.synced || peer.Liveness == model.Reachable
			l.node.say("takes %s for %v", peer.Name, peer.Liveness)
		}
	default:
	}
	if change.Own {
		w.changes++
		l.noteDecision(v, change)
	} else if change.Kind != store.KindHealth && (change.Old != nil || change.New != nil) {
		// Only health overtakes a link's first pull. That link may be replaced before its peer shows as reachable.
		l.synced = true
	}
}

func (l *instance) noteDecision(v *store.View, change store.Change) {
	n, w := l.node, l.node.world
	switch value := change.New.(type) {
	case *model.Placement:
		l.notePlacement(v, value, l.dot(change))
	case *model.Report:
		earlier, _ := change.Old.(*model.Report)
		l.noteReport(v, earlier, value)
	case *model.Job:
		if change.Old == nil {
			l.noteVersion(value)
		}
	case *model.Receipt:
		if change.Old == nil {
			w.requests[value.Request] = append(w.requests[value.Request], l.dot(change))
		}
	case *model.Stewardship:
		n.say("is steward of %v in term %d", value.Family, value.Term.Round())
	case *model.Deployment:
		if earlier, _ := change.Old.(*model.Deployment); earlier == nil || earlier.Status != value.Status {
			n.say("has the deployment of %v version %d %s", value.Job, value.Version, value.Status)
		}
	case *model.Copy:
		n.say("has %v %s (%.4s): generation %d, %d holders", value, value.State, value.ID, value.Generation, len(value.Holders))
	case *model.DataOrder:
		n.say("orders to %s %.4s%.4s on %v", value.Action, value.Copy, value.Alloc, w.byID[value.Node])
	case *model.Member:
		n.say("puts %v on the roster %s", w.byID[value.Node], value.Change)
	case *model.NodeHealth:
		n.say("is %v %v", value.Pressure, codes(value))
	case nil:
		l.noteDeletion(change)
	}
}

func codes(health *model.NodeHealth) (all []model.ConditionCode) {
	for _, condition := range health.Conditions {
		all = append(all, condition.Code)
	}
	return all
}

func (l *instance) dot(change store.Change) store.Dot {
	return store.Dot{Writer: l.agent.Store().Writer(), Index: change.Index}
}

func (l *instance) noteDeletion(change store.Change) {
	n, w := l.node, l.node.world
	switch value := change.Old.(type) {
	case *model.Placement:
		w.offers[value.ID].deleted = true
		n.say("deletes the placement of %v", w.offers[value.ID])
	case *model.Copy:
		n.say("deletes %v (%.4s)", value, value.ID)
	case *model.Member:
		n.say("takes %v off the roster", w.byID[value.Node])
	}
}

func (l *instance) noteVersion(job *model.Job) {
	w, count := l.node.world, job.Group(group).Count
	if job.Stopped {
		count = 0
	}
	l.node.say("writes version %d (%.4s) of %v: count %d, edition %d", job.Version, job.Revision, job.Key, count, editionOf(job))
	if least, known := w.leastCount[job.Key]; !known || count < least {
		w.leastCount[job.Key] = count
	}
	if job.Version == 0 && strings.Contains(job.Key.ID, model.PeriodicMarker) {
		w.checkTick(l.node, job)
	}
}

func (l *instance) notePlacement(v *store.View, p *model.Placement, write store.Dot) {
	n, w := l.node, l.node.world
	o := w.offers[p.ID]
	if o == nil {
		o = &offer{Placement: p, job: v.Alloc(p.ID).Spec}
		w.offers[p.ID], w.offersOf[p.Job] = o, append(w.offersOf[p.Job], o)
	}
	switch {
	case p.Stop != nil:
		n.say("orders %v to stop in term %d: %s", o, p.Term.Round(), p.Stop.Cause)
		o.ordered = time.Now()
	case p.Claim != nil:
		n.say("claims %v for %v in term %d, leaving out %v", o, w.byID[p.Node], p.Term.Round(), w.byID[p.Claim.Without])
		o.claimed = write
	case o.made.IsZero():
		n.say("offers %v to %v in term %d, after %v (%s)", o, w.byID[p.Node], p.Term.Round(), w.offers[p.Previous], p.Motive)
		o.made = time.Now()
		w.checkOffer(n, v, o)
	default:
		n.say("amends %v in term %d", o, p.Term.Round())
	}
}

func (l *instance) noteReport(v *store.View, earlier, report *model.Report) {
	n, w := l.node, l.node.world
	o := w.offers[report.Alloc]
	switch {
	case report.Refusal != nil:
		n.say("refuses %v: %s", o, report.Refusal.Reason)
	case earlier == nil && report.Live() && report.Cause == "" && !slices.ContainsFunc(report.Tasks, hasRun):
		n.say("accepts %v", o)
		w.checkAcceptance(n, v, o)
	case !report.Ended.IsZero():
		n.say("reports that %v has ended: %s", o, report.Cause)
	case report.Waiting != "" && (earlier == nil || earlier.Waiting != report.Waiting):
		n.say("has %v wait: %s", o, report.Waiting)
	case report.Cause != "" && (earlier == nil || earlier.Cause == ""):
		n.say("reports that %v is to end: %s", o, report.Cause)
	}
	if report.Cause != "" {
		w.checkCause(o, report)
		o.cause = report.Cause
	}
}

func hasRun(task model.TaskState) bool { return task.Run > 0 }
