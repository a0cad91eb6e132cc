package problem

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"caravan/health"
	"caravan/internal/times"
	"caravan/model"
)

func clusterSubject() model.Subject { return model.Subject{Name: "cluster"} }

func nodeSubject(node *model.NodeState) model.Subject {
	return model.Subject{Name: "node " + node.Name, Node: node.ID}
}

func (f *finder) nodes(majority bool) {
	nodes := slices.DeleteFunc(f.state.Nodes(), func(n *model.NodeState) bool { return n.Control.Forgotten })
	slices.SortFunc(nodes, func(a, b *model.NodeState) int { return cmp.Compare(a.ID, b.ID) })
	var lastGone, lastOrder time.Time
	var present []*model.NodeState
	for _, node := range nodes {
		f.outrankedCopies(node)
		lastOrder = times.Latest(lastOrder, written(node.Control.Stamp))
		if node.Liveness == model.Unreachable || node.Liveness == model.Away && !node.Silent.IsZero() && f.reached(node.Silent.Add(nodeGone)) {
			lastGone = times.Latest(lastGone, node.Silent)
			f.add("", model.Problem{Code: NodeUnreachable, Subject: nodeSubject(node), Since: node.Silent, Cause: silenceOf(node)})
			continue
		}
		present = append(present, node) // the conditions of the others are only their last word
	}
	f.conditions(present)
	if !majority && len(present) < len(nodes) {
		f.add("", model.Problem{Code: NoMajority, Subject: clusterSubject(), Since: lastGone, Cause: fmt.Sprintf(
			"%d of %d nodes answer, which is no majority: periodic jobs, and the replacement of allocs that must not run twice, wait",
			len(present), len(nodes))})
	}
	if len(nodes) > 0 && !slices.ContainsFunc(nodes, (*model.NodeState).Eligible) {
		f.add("", model.Problem{
			Code: NoEligibleNode, Subject: clusterSubject(), Since: lastOrder, Occurrence: stamp(lastOrder),
			Cause: "every node is ineligible or draining, so no new work can start",
		})
	}
}

func silenceOf(node *model.NodeState) string {
	switch {
	case node.Phase == model.ShuttingDown:
		return "its machine was shut down, and has not come back"
	case node.Phase == model.Restarting:
		return "its agent was stopped, and has not come back"
	case node.AgentDown:
		return "its agent does not answer, although its machine did"
	default:
		return "it does not answer"
	}
}

// conditions turns what each node says of itself into problems.
func (f *finder) conditions(nodes []*model.NodeState) {
	disagreements := map[model.ConditionCode]model.Problem{}
	for _, node := range nodes {
		for _, c := range node.Health.Conditions {
			p := model.Problem{
				Code: model.ProblemCode(c.Code), Critical: c.Severity == model.Critical, Subject: nodeSubject(node),
				Cause: c.Cause, Remedy: c.Remedy, Since: c.Since, Occurrence: stamp(c.Since),
			}
			switch c.Code {
			case health.PeersUnreachable, health.WorkHeld, health.DataAwaited:
				// Each node and job that these name has a problem of its own.
			case health.ClockSkew, health.PeersIncompatible, health.PeersWrongKey:
				// Every node complains of the odd one, and the odd one of them all. The longest complaint is the odd one's.
				if len(p.Cause) > len(disagreements[c.Code].Cause) {
					disagreements[c.Code] = p
				}
			default:
				f.add("", p)
			}
		}
	}
	for _, p := range disagreements {
		f.add("", p)
	}
}

// DiskIsFull reports whether a node, which may be nil, has a condition that explains why output is dropped.
func DiskIsFull(node *model.NodeState) bool {
	return node != nil && slices.ContainsFunc(node.Health.Conditions, func(c model.Condition) bool {
		return c.Code == health.DiskFull || c.Code == health.InodesFull
	})
}

func (f *finder) outrankedCopies(node *model.NodeState) {
	for _, c := range node.Copies {
		if c.Outranked && c.State == model.CopyLeftBehind && c.Kind.HasHome() {
			f.add(string(c.ID), model.Problem{
				Code: DataOutranked, Subject: nodeSubject(node), Since: written(c.Stamp), Occurrence: string(c.ID),
				Cause: fmt.Sprintf("it has a second copy of %s, which may hold writes that the one in use lacks", c),
			})
		}
	}
}

// lostWrites gives each its own problem, whose occurrence is the ID of the record.
func (f *finder) lostWrites() {
	for _, lost := range f.state.LostWrites() {
		subject := jobSubject(lost.Job)
		if key := lost.Variable; key.Path != "" {
			subject = model.Subject{Name: "variable " + model.JobKey{Namespace: key.Namespace, ID: key.Path}.String(), Namespace: key.Namespace}
		}
		winner := "another write"
		if lost.Deleted {
			winner = "a deletion"
		}
		f.add(lost.ID, model.Problem{
			Code: WriteLost, Subject: subject, Since: written(lost.Stamp), Occurrence: lost.ID,
			Cause: fmt.Sprintf("the write of %s lost to %s on the other side of a partition", stamp(lost.Written), winner),
		})
	}
}

// ReceiverSubject returns the subject of a problem with a receiver of alerts.
func ReceiverSubject(receiver *model.Receiver) model.Subject {
	return model.Subject{Name: "receiver " + receiver.Name}
}

func (f *finder) receivers() {
	for _, receiver := range f.state.Receivers() {
		if failure := f.state.DeliveryFailure(receiver.ID); failure != nil {
			f.add("", model.Problem{
				Code: ReceiverFailing, Subject: ReceiverSubject(receiver), Since: failure.Since,
				Cause: "alerts cannot be delivered to it: " + failure.Reason,
			})
		}
	}
}
