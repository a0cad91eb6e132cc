package model

import "time"

// Alloc joins what the steward and the node say about one alloc.
type Alloc struct {
	*Placement
	// Spec is the version of the job that the placement names.
	Spec *Job
	// Report is nil until the node has answered the offer.
	Report *Report
	// Heard is when the report last changed, by this node's clock.
	Heard time.Time
}

// GroupSpec returns the group that the alloc runs.
func (a *Alloc) GroupSpec() *Group { return a.Spec.Group(a.Group) }

// Data returns the kind of the alloc's data: what its node has found, or else what must be presumed.
func (a *Alloc) Data() DataKind {
	if a.Report != nil && a.Report.Data != nil {
		return a.Report.Data.Kind
	}
	return a.Spec.PresumedData(a.GroupSpec())
}

// Replicated reports whether another copy of the alloc may run beside it.
func (a *Alloc) Replicated() bool { return a.GroupSpec().Replicated(a.Spec.Type, a.Data()) }

// Refused reports whether the node turned the offer down.
func (a *Alloc) Refused() bool { return a.Report != nil && a.Report.Refusal != nil }

// Ended reports whether the node has said that none of the alloc's processes is left.
func (a *Alloc) Ended() bool { return a.Report != nil && !a.Report.Ended.IsZero() }

// Listed reports whether users should see the alloc. Claims and refused offers never were allocs.
func (a *Alloc) Listed() bool { return a.Claim == nil && !a.Refused() }

// Offered lists the service instances of an alloc that is live. A nil alloc has none.
func (a *Alloc) Offered() []ServiceInstance {
	if a == nil || a.Report == nil || !a.Report.Live() {
		return nil
	}
	return a.Report.Services
}

// Cause returns why the alloc has ended or is to end, or "" if it is to go on.
func (a *Alloc) Cause() Cause {
	switch {
	case a.Report != nil && a.Report.Cause != "":
		return a.Report.Cause
	case a.Stop != nil:
		return a.Stop.Cause
	default:
		return ""
	}
}

// Health returns the verdict on the alloc for the deployment that it is in now, if any.
func (a *Alloc) Health() Verdict {
	switch {
	case a.Verdict != Undecided:
		return a.Verdict
	case a.Report != nil && a.Report.Health.Deployment == a.Deployment:
		return a.Report.Health.Verdict
	default:
		return Undecided
	}
}

// Status returns the alloc's status, given the state of its node, which is nil if the node is not known.
func (a *Alloc) Status(node *NodeState, now time.Time) AllocStatus {
	switch {
	case a.Ended():
		return a.Report.Status()
	case node == nil || node.Control.Forgotten:
		return AllocLost
	case node.Liveness == Unreachable:
		rule := a.GroupSpec().Disconnect
		if now.Sub(node.Silent) < rule.LostAfter || !rule.Replace && rule.LostAfter == 0 || a.Data().HasHome() && a.Cause() == "" {
			return AllocUnknown
		}
		return AllocLost
	case a.Report == nil:
		return AllocPending
	default:
		return a.Report.Status()
	}
}

// Modified returns the index of the latest change to either half.
func (a *Alloc) Modified() Index {
	if a.Report == nil {
		return a.ModifyIndex
	}
	return max(a.ModifyIndex, a.Report.ModifyIndex)
}
