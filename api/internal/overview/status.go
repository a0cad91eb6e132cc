package overview

import (
	"cmp"
	"slices"

	"caravan/api/internal/render"
	"caravan/api/wire"
	"caravan/health"
	"caravan/model"
	"caravan/problem"
	"caravan/scheduler"
)

// Status returns the overview as `agent status` and the dashboard show it.
func (o *Overview) Status() *wire.Status {
	jobs := slices.DeleteFunc(slices.Clone(o.Jobs), Job.Folded)
	waiting := o.waiting()
	status := &wire.Status{
		Node: o.node(o.Self), Peers: []wire.Node{},
		Roster:         Roster(o.Standing),
		LimitsEnforced: !o.Has(health.LimitsOff),
		GC: wire.GCActivity{
			Backlog: o.GC.Backlog, Rate: o.GC.FilesPerSecond, FreedBytes: o.GC.BytesFreed,
			LastRun: o.GC.LastRun, LastReason: string(o.GC.LastReason),
		},
		Allocs: render.Each(first(o.Allocs, wire.MaxListed, compareAllocs), o.alloc), AllocsTotal: len(o.Allocs),
		Jobs: render.Each(first(jobs, wire.MaxListed, compareJobs), Job.brief), JobsTotal: len(jobs),
		Waiting: first(waiting, wire.MaxListed, compareWaiting), WaitingTotal: len(waiting),
		Moves: o.moves(),
	}
	status.Node.GCBacklog = o.GC.Backlog
	for _, node := range o.Nodes {
		if node.ID != o.Self.ID {
			status.Peers = append(status.Peers, o.node(node))
		}
	}
	open := o.Open()
	status.Attention = render.Each(open[:min(len(open), wire.MaxListed)], wire.NoticeOf)
	status.AttentionTotal, status.Acknowledged = len(open), len(o.Problems)-len(open)
	return status
}

func (o *Overview) node(n *model.NodeState) wire.Node {
	node := wire.Node{
		ID: n.ID, Name: n.Name, Datacenter: n.Datacenter, Address: n.PeerAddr.String(), Version: n.Version,
		Started: n.Started, Phase: n.Phase, Eligible: n.Eligible(), Draining: n.Control.Drain != nil,
		OnRoster: slices.Contains(o.Standing.Roster, n.ID),
		Liveness: wire.Liveness(n.Liveness.String()), Relay: o.relayOf(n.ID),
		Pressure: wire.Pressure(n.Health.Pressure.String()), Reason: n.Health.Reason(),
		Conditions: render.Each(n.Health.Conditions, func(c model.Condition) wire.Condition {
			return wire.Condition{
				Code: c.Code, Severity: wire.Pressure(c.Severity.String()), Cause: c.Cause, Remedy: c.Remedy, Since: c.Since,
			}
		}),
		Used: n.Usage.Resources, Total: n.Capacity(), Allocs: n.Usage.Allocs, GCBacklog: n.Health.GCBacklog,
	}
	if !n.Silent.IsZero() {
		node.ReportAge = o.Now.Sub(n.Silent)
	}
	return node
}

func (o *Overview) relayOf(id model.NodeID) string {
	relay := o.Standing.Node(id).Relay
	if relay == "" {
		return ""
	}
	return o.Standing.Node(relay).Name
}

func compareAllocs(a, b *model.Alloc) int {
	if a.Ended() && b.Ended() {
		return b.Report.Ended.Compare(a.Report.Ended)
	}
	if order := before(!a.Ended(), !b.Ended()); order != 0 {
		return order
	}
	return cmp.Or(a.Job.Compare(b.Job), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Index, b.Index))
}

func (o *Overview) alloc(a *model.Alloc) wire.AllocBrief {
	brief := wire.AllocBrief{
		ID: a.ID, Namespace: a.Job.Namespace, Name: a.Name(), Status: a.Status(o.Self, o.Now),
		Health: a.Health(), Cause: a.Cause(), Created: a.Created,
	}
	if a.Report != nil {
		for i := range a.Report.Tasks {
			brief.Restarts += a.Report.Tasks[i].Restarts
		}
	}
	return brief
}

// failing reports whether a service lacks allocs that have failed, and have no replacement yet.
func (j Job) failing() bool {
	if j.Type != model.Service || j.Stopped {
		return false
	}
	n := j.Total()
	return n.Failed > 0 && n.Running+n.Starting+n.Queued < j.brief().Wanted
}

func (j Job) troubled() bool {
	return j.failing() || !j.Stopped && (slices.ContainsFunc(j.Ledger.Waiting, needsAttention) || j.Ledger.TickHeld != "" || j.Deployment == model.DeploymentFailed)
}

func compareJobs(a, b Job) int {
	return cmp.Or(before(a.troubled(), b.troubled()),
		before(a.Status != scheduler.JobDead, b.Status != scheduler.JobDead), a.Key.Compare(b.Key))
}

func (j Job) brief() wire.JobBrief {
	n := j.Total()
	brief := wire.JobBrief{
		Namespace: j.Key.Namespace, ID: j.Key.ID, Type: j.Type, Status: string(j.Status), Stopped: j.Stopped,
		Launches: j.Launches(), Version: j.Version, Deployment: j.Deployment,
		Running: n.Running, Queued: n.Queued, Failed: n.Failed,
	}
	switch {
	case j.Launches():
		brief.Running = int(j.Children.Pending + j.Children.Running)
	case j.Type.PerNode():
		brief.Wanted = n.Running + n.Starting + n.Queued
	default:
		for _, group := range j.Groups {
			brief.Wanted += group.Count
		}
	}
	return brief
}

func (o *Overview) waiting() (waiting []wire.Waiting) {
	for _, job := range o.Jobs {
		if job.Ledger.TickHeld != "" {
			waiting = append(waiting, wire.Waiting{
				Namespace: job.Key.Namespace, JobID: job.Key.ID, Count: 1, Held: true, Reason: job.Ledger.TickHeld,
			})
		}
		for _, short := range job.Ledger.Waiting {
			waiting = append(waiting, wire.Waiting{
				Namespace: job.Key.Namespace, JobID: job.Key.ID, Group: short.Group, Count: short.Count,
				Held: short.Held != "" && short.Gate == "", Reason: cmp.Or(short.Held, problem.WhyUnplaced(short)),
			})
		}
	}
	return waiting
}

func needsAttention(short model.Shortfall) bool { return !short.Gate.Routine() }

func compareWaiting(a, b wire.Waiting) int {
	return cmp.Or(before(a.Held, b.Held),
		cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.JobID, b.JobID), cmp.Compare(a.Group, b.Group))
}
