package scheduler

import (
	"slices"

	"caravan/model"
)

// Droppable returns, in order, the ended allocs whose records no decision needs. Any of them may be dropped, in any
// order; others may then become droppable. It reads only Now, Job, Allocs and Deployments.
func Droppable(in Input) []model.AllocID {
	span := versionSpan{in.Job}
	members := join(in.Allocs, func(model.NodeID) *model.NodeState { return nil })
	needed := map[model.AllocID]bool{}
	groups := map[string][]*member{}
	for _, m := range members {
		// Until an alloc runs, a node of an earlier release may ask for its predecessor's sticky disk.
		if !m.Ended() && !m.running() {
			needed[m.Previous] = true
		}
		if m.failedMoveWithin(movesRemembered, in.Now) {
			needed[m.ID] = true
		}
		if !m.Refused() && (in.Job.Type.PerNode() || !isCanary(m.Placement, nil, in.Deployments)) {
			groups[m.Group] = append(groups[m.Group], m)
		}
	}
	for name, own := range groups {
		for _, s := range sortIntoSlots(own, in.Job.Type) {
			// Were the head to go before the rest, the slot would fall to an alloc that has long been dealt with.
			group := in.Job.Group(name)
			if len(s.members) > 1 || group != nil && (!s.head.retired() || len(group.StorageOf(0)) > 0) {
				needed[s.head.ID] = true
			}
			// The latest alloc to have begun says whether the slot has a home of which no copy tells.
			began := filter(s.members, func(m *member) bool { return m.Report != nil && (m.Report.Data != nil || m.mayHaveUntoldData()) })
			if slices.ContainsFunc(began, (*member).mayHaveUntoldData) {
				needed[began[len(began)-1].ID] = true
			}
			// An open offer may be withdrawn, which makes the latest alloc before it the head again.
			if answered := filter(s.members, func(m *member) bool { return m.Report != nil }); s.head.Report == nil && len(answered) > 0 {
				needed[answered[len(answered)-1].ID] = true
			}
		}
	}

	var ids []model.AllocID
	for _, m := range members {
		deployment := findDeployment(in.Deployments, m.Deployment)
		if m.Ended() && !needed[m.ID] && !span.closes(m) && !m.gaveWayWithin(reunion, in.Now) && (deployment == nil || !deployment.Active()) {
			ids = append(ids, m.ID)
		}
	}
	slices.Sort(ids)
	return ids
}
