package overview

import (
	"fmt"
	"slices"
	"time"

	"caravan/api/wire"
	"caravan/health"
	"caravan/model"
)

// attention lists what an operator should look at, the worst first.
func (o *Overview) attention(status *wire.Status) []wire.Notice {
	notices := []wire.Notice{}
	for _, c := range o.Self.Health.Conditions {
		// The notices below say the same as these, and name each node and job.
		if c.Code != health.PeersUnreachable && c.Code != health.WorkHeld && c.Code != health.DataAwaited {
			notices = append(notices, wire.Notice{
				Critical: c.Severity == model.Critical, Subject: "node " + o.Self.Name, Problem: c.Cause, Remedy: c.Remedy,
			})
		}
	}
	for _, peer := range status.Peers {
		notices = append(notices, peerNotices(peer)...)
	}
	if roster := status.Roster; !roster.Majority && roster.Members > 0 {
		notices = append(notices, wire.Notice{
			Subject: "cluster",
			Problem: fmt.Sprintf("this node reaches %d of %d members, which is no majority: periodic jobs, and the "+
				"replacement of allocs that must not run twice, wait", roster.Reachable, roster.Members),
			Remedy: "restore the network, or run `agent node forget NAME` for each node that is gone for good",
		})
	}
	for _, waiting := range status.Waiting {
		if waiting.Held {
			job := model.JobKey{Namespace: waiting.Namespace, ID: waiting.JobID}
			notices = append(notices, wire.Notice{Critical: true, Subject: "job " + job.String(), Problem: waiting.Reason})
		}
	}
	notices = append(notices, o.dataNotices()...)
	for _, job := range o.Jobs {
		if job.failing() {
			notices = append(notices, failingNotice(job.brief()))
		}
	}
	for _, problem := range o.GC.Problems {
		notices = append(notices, wire.Notice{Subject: "node " + o.Self.Name, Problem: "garbage collection: " + problem})
	}
	slices.SortStableFunc(notices, func(a, b wire.Notice) int { return before(a.Critical, b.Critical) })
	return notices
}

func failingNotice(job wire.JobBrief) wire.Notice {
	why := "agent job why " + job.ID
	if job.Namespace != model.DefaultNamespace {
		why += " -namespace=" + job.Namespace
	}
	return wire.Notice{
		Subject: "job " + model.JobKey{Namespace: job.Namespace, ID: job.ID}.String(),
		Problem: fmt.Sprintf("%d of %d allocs run, as others have failed", job.Running, job.Wanted),
		Remedy:  "run `" + why + "`",
	}
}

func peerNotices(peer wire.Node) []wire.Notice {
	switch subject := "node " + peer.Name; {
	case peer.Liveness == wire.Unreachable:
		return []wire.Notice{{
			Subject: subject, Problem: fmt.Sprintf("it has not answered for %s", peer.ReportAge.Round(time.Second)),
			Remedy: "check its machine and network; if it is gone for good, run `agent node forget " + peer.Name + "`",
		}}
	case peer.Pressure == wire.Critical && len(peer.Conditions) > 0:
		remedy := "On " + peer.Name + ": " + peer.Conditions[0].Remedy
		return []wire.Notice{{Critical: true, Subject: subject, Problem: peer.Reason, Remedy: remedy}}
	}
	for _, c := range peer.Conditions {
		if c.Code == health.DataUnreadable {
			return []wire.Notice{{Subject: "node " + peer.Name, Problem: c.Cause, Remedy: "On " + peer.Name + ": " + c.Remedy}}
		}
	}
	return nil
}
