package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"caravan/model"
)

// Explanation is what `job why` tells.
type Explanation struct {
	Allocs   []Reason
	Unplaced []Unplaced
	// PassedOver has the nodes that match, but are avoided for their pressure.
	PassedOver []NodeRefusal
}

// Reason is one sentence on an alloc that is waiting, has moved or has ended.
type Reason struct {
	Alloc    model.AllocID
	Name     string
	Node     string // the node's name
	Sentence string
}

// Why explains a job's state.
func Why(in Input) Explanation {
	r := reconcile(in, newReasons())
	n := narrator{reconciler: r, byID: map[model.AllocID]*member{}, successors: map[model.AllocID]*member{}}
	members := filter(r.members, func(m *member) bool { return !m.withdrawn && m.Listed() })
	slices.SortFunc(members, func(a, b *member) int { return comparePlacements(a.Placement, b.Placement) })
	for _, m := range members {
		n.byID[m.ID], n.successors[m.Previous] = m, m
	}

	explanation := Explanation{Unplaced: r.reasons.unplaced}
	for _, m := range members {
		if sentence := n.sentence(m); sentence != "" && m.stored != nil {
			explanation.Allocs = append(explanation.Allocs, Reason{m.ID, m.Name(), m.nodeName(), sentence})
		}
	}
	if r.placesAllocs() && !in.Job.Type.PerNode() {
		for _, group := range in.Job.Groups {
			rules := newRules(in.Job, group)
			for _, node := range in.Nodes {
				if node.Health.Pressure != model.Calm {
					r.reasons.passOverNode(rules, node)
				}
			}
		}
	}
	explanation.PassedOver = r.reasons.passedOverNodes()
	return explanation
}

type narrator struct {
	*reconciler

	byID, successors map[model.AllocID]*member
}

// sentence says what has happened to an alloc and what comes next, or nothing if it simply runs.
func (n *narrator) sentence(m *member) string {
	next := n.reasons.notes[m.ID]
	if successor := n.successors[m.ID]; successor != nil && next == "" && (successor.live() || !m.serving()) {
		next = "it is replaced on " + successor.nodeName()
		if successor.stored != nil {
			next += " by " + model.Short(successor.ID)
		}
	}
	clauses := filter([]string{n.past(m), whyUnhealthy(m), next}, func(clause string) bool { return clause != "" })
	if len(clauses) == 0 {
		return ""
	}
	sentence := strings.Join(clauses, "; ")
	return strings.ToUpper(sentence[:1]) + sentence[1:] + "."
}

func (n *narrator) past(m *member) string {
	switch {
	case m.Ended():
		return "it ended because " + n.because(m)
	case m.lost() && m.Cause() != "":
		return "it is to stop because " + n.because(m) + ", but its node cannot be reached"
	case m.lost():
		return "its node cannot be reached"
	case m.Cause() != "":
		return "it is stopping because " + n.because(m)
	case m.Report == nil:
		return "it waits for its node to answer the offer"
	case m.Report.Waiting != "":
		return "it waits for its data: " + m.Report.Waiting
	case m.Report.Preemption != nil && !m.running():
		return "it is starting, which it does once the allocs that it preempts have ended" + lastWord(m, func(model.TaskEvent) bool { return true })
	case !m.running():
		return "it is starting" + lastWord(m, func(model.TaskEvent) bool { return true })
	case m.Canary:
		return "it is a canary"
	default:
		return n.origin(m)
	}
}

func (n *narrator) because(m *member) string {
	switch m.Cause() {
	case model.CauseFinished:
		return "its work was done"
	case model.CauseTaskFailed:
		return "a task failed" + lastWord(m, func(e model.TaskEvent) bool { return e.Exit != nil && !e.Exit.Success() || e.FailsTask })
	case model.CauseOutOfMemory:
		return "a task ran out of memory"
	case model.CauseDrained:
		return "its node was drained"
	case model.CauseDrainDeadline:
		if n.Job.Type.Finishes() {
			return "its node's drain deadline cut it short, which is no failure and is not made up for"
		}
		return "its node's drain reached its deadline"
	case model.CauseAllocStopped:
		return "a person stopped it"
	case model.CauseJobStopped:
		return "the job was stopped"
	case model.CauseScaledDown:
		if n.Job.Type.PerNode() {
			return "the job no longer asks for it on that node"
		}
		return "the group needs fewer allocs"
	case model.CauseReplaced:
		return n.becauseReplaced(m)
	case model.CauseTimedOut:
		return "it reached its max_run_duration"
	case model.CauseDuplicate:
		return "another copy of it was kept, or had finished"
	case model.CauseNodeLost:
		return "its node was cut off from the majority for too long"
	case model.CausePreempted:
		return "more important work needed its room, which is no failure"
	case model.CauseMoved:
		return "its data was moved, or it was told to go on without"
	case model.CauseNoData:
		return "it could not get its data (" + m.Report.Waiting + ")"
	default:
		return "it was interrupted, as by a reboot, which is no failure"
	}
}

func (n *narrator) becauseReplaced(m *member) string {
	switch successor := n.successors[m.ID]; {
	case successor != nil && successor.Motive == model.MotiveRebalance:
		return "the job was rebalanced"
	case m.Canary && successor == nil:
		return "it was a canary that was not promoted"
	default:
		return fmt.Sprintf("version %d gave way to another", m.Spec.Version)
	}
}

// whyUnhealthy says why an alloc missed its healthy_deadline, if it did: the cause of most failed deployments.
func whyUnhealthy(m *member) string {
	if m.Report == nil || m.Health() != model.Unhealthy {
		return ""
	}
	if word := lastWord(m, func(e model.TaskEvent) bool { return e.Type == model.EventUnhealthy }); word != "" {
		return "it was found unhealthy" + word
	}
	return ""
}

// origin says why a running alloc took over from another.
func (n *narrator) origin(m *member) string {
	previous := model.Short(m.Previous)
	if before := n.byID[m.Previous]; before != nil {
		previous += " on " + before.nodeName()
	}
	reason := map[model.Motive]string{
		model.MotiveDrain:      "as that node was drained",
		model.MotiveShutdown:   "as that machine shut down",
		model.MotiveRebalance:  "to even the job out",
		model.MotiveMove:       "as it was asked to move",
		model.MotiveStandIn:    "as that node could not be reached",
		model.MotiveReschedule: "which failed",
		model.MotiveResume:     "which was stopped or interrupted",
	}[m.Motive]
	if reason == "" {
		return ""
	}
	return "it took over from " + previous + ", " + reason
}

// lastWord quotes the latest task event that passes a test, from a task that failed if one did.
func lastWord(m *member, test func(model.TaskEvent) bool) string {
	var word string
	for _, task := range m.Report.Tasks {
		for i, event := range slices.Backward(task.Events) {
			if test(event) && (word == "" || task.Failed) {
				word = fmt.Sprintf(" (%s: %s)", task.Name, quote(task.Events[:i+1]))
				break
			}
		}
	}
	return word
}

// quote returns what the last of some events says. If that is the restart policy's answer, the failure goes first.
func quote(events []model.TaskEvent) string {
	earlier, last := events[:len(events)-1], events[len(events)-1]
	text := cmp.Or(last.Message, string(last.Type))
	if len(earlier) > 0 && (last.Type == model.EventRestarting || last.Type == model.EventNotRestarting) {
		return quote(earlier) + ". " + text
	}
	return text
}
