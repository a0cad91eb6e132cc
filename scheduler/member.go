package scheduler

import (
	"slices"

	"caravan/model"
)

// A member is an alloc as the plan so far leaves it.
type member struct {
	model.Alloc

	stored *model.Placement // as it was in the input; nil if this plan makes it
	node   *model.NodeState // nil if the node is not known

	withdrawn bool
	outdated  bool // only a new alloc can run the current version
	yielding  bool // a rebalance has started its successor
}

// reachable reports whether the alloc's node has been read under this term, and takes orders now.
func (m *member) reachable() bool { return m.node != nil && m.node.Liveness == model.Reachable }

// present reports whether the alloc's node is taken at its last word.
func (m *member) present() bool {
	return m.reachable() || m.node != nil && m.node.Liveness == model.Away && !m.node.Control.Forgotten
}

// live reports whether the alloc is meant to go on.
func (m *member) live() bool { return m.Cause() == "" && !m.Ended() && !m.Refused() }

// serving reports whether the alloc is meant to go on, on a node that is there.
func (m *member) serving() bool { return m.live() && m.present() }

// stopping reports whether the alloc is on its way out, on a node that will say when it has ended.
func (m *member) stopping() bool { return m.Cause() != "" && !m.Ended() && !m.Refused() && m.present() }

// lost reports whether nobody can tell if the alloc is running.
func (m *member) lost() bool { return !m.Ended() && !m.present() }

func (m *member) draining() bool { return m.node != nil && m.node.Control.Drain != nil }

func (m *member) shuttingDown() bool { return m.node != nil && m.node.Phase == model.ShuttingDown }

// leaving reports whether the alloc should give way to one on another node.
func (m *member) leaving() bool { return m.yielding || m.draining() || m.shuttingDown() }

func (m *member) running() bool {
	return m.Report != nil && m.Report.Status() == model.AllocRunning && !m.rebooted()
}

// rebooted reports whether the alloc's node has booted since it last spoke of the alloc, so that no task is left.
func (m *member) rebooted() bool {
	return m.Report != nil && m.node != nil && m.Report.BootID != m.node.BootID
}

func (m *member) stoppedByPerson() bool {
	return m.Stop != nil && m.Stop.Cause == model.CauseAllocStopped
}

// retired reports whether the alloc was given up with its slot, so that nothing is owed in its place.
func (m *member) retired() bool {
	givesUp := func(c model.Cause) bool {
		return c == model.CauseScaledDown || c == model.CauseJobStopped || c == model.CauseDuplicate
	}
	return givesUp(m.Cause()) || m.Stop != nil && givesUp(m.Stop.Cause)
}

// failing reports whether a check fails now, or a task is between two restarts.
func (m *member) failing() bool {
	return m.hasCheck(model.CheckFailing) || m.restarting()
}

func (m *member) restarting() bool {
	resting := func(t model.TaskState) bool { return t.Phase == model.TaskPending && t.Restarts > 0 }
	return m.Report != nil && slices.ContainsFunc(m.Report.Tasks, resting)
}

// hasCheck leaves out the checks that their author has said have no bearing on health.
func (m *member) hasCheck(status model.CheckStatus) bool {
	if m.Report == nil {
		return false
	}
	for i := range m.Report.Services {
		for _, check := range m.Report.Services[i].Checks {
			if check.Status == status && check.OnUpdate != model.IgnoreCheck {
				return true
			}
		}
	}
	return false
}

// proven reports whether the alloc was found healthy, for this deployment or the one that it was in before.
func (m *member) proven() bool {
	verdict := m.Verdict
	if verdict == model.Undecided && m.Report != nil {
		verdict = m.Report.Health.Verdict
	}
	return verdict == model.Healthy && !m.hasCheck(model.CheckPending)
}

// well reports whether the alloc can be relied on to take over from another. A verdict is reached only once, so
// an alloc that missed its deadline but passes its checks now is well too.
func (m *member) well() bool {
	passes := m.healthSource() == model.HealthByTaskStates || !m.hasCheck(model.CheckFailing) && !m.hasCheck(model.CheckPending)
	return m.running() && !m.awaitsVerdict() && !m.restarting() && passes
}

// healthSource returns what the alloc is judged by.
func (m *member) healthSource() model.HealthSource {
	if update := m.GroupSpec().Update; update != nil && (m.Deployment != "" || m.Motive == model.MotiveUpdate) {
		return update.Health.Source
	}
	return m.GroupSpec().Migrate.Health.Source
}

// awaitsVerdict reports whether the alloc's node has yet to judge it. Outside deployments nodes judge only services.
func (m *member) awaitsVerdict() bool {
	judged := m.Spec.Type == model.Service
	if update := m.GroupSpec().Update; update != nil && m.Deployment != "" {
		judged = update.Health.Source != model.HealthByOperator
	}
	return judged && m.Health() == model.Undecided
}

// grant returns what the alloc takes up on its node until it ends.
func (m *member) grant() model.Grant {
	if m.Report != nil {
		return m.Report.Grant
	}
	return m.Asks
}

// nodeName returns the name of the alloc's node, or else the start of its ID.
func (m *member) nodeName() string {
	if m.node == nil {
		return model.Short(m.Node)
	}
	return m.node.Name
}

// join wraps allocs as members.
func join(allocs []*model.Alloc, node NodeLookup) []*member {
	backing := make([]member, len(allocs))
	members := make([]*member, len(allocs))
	for i, a := range allocs {
		backing[i] = member{Alloc: *a, stored: a.Placement, node: node(a.Node)}
		members[i] = &backing[i]
	}
	return members
}
