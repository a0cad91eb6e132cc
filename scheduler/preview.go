package scheduler

import (
	"cmp"
	"maps"
	"slices"

	"caravan/model"
)

// Forecast is a plan together with the reasons that `job plan` tells.
type Forecast struct {
	Plan

	// Groups has the job's groups, and those that it no longer has but that still have allocs, by name.
	Groups []GroupChange
	Steps  []Step
	// Evictions has the allocs of other jobs that would be preempted.
	Evictions []Eviction
	// Unplaced has each node's reason for each entry of Waiting.
	Unplaced []Unplaced
	// PassedOver has the nodes that match, but were avoided for their pressure.
	PassedOver []NodeRefusal
}

// GroupChange counts what will have happened to a group's allocs once the job has settled. An alloc that is
// replaced or moved counts once, and its successor does not.
type GroupChange struct {
	Group string

	Place, Stop, Destructive, InPlace, Canary, Migrate, Ignore int
}

// Action is what a step does.
type Action string

// The actions.
const (
	ActionStart   Action = "start"
	ActionStop    Action = "stop"
	ActionUpdate  Action = "update in place"
	ActionReplace Action = "replace"
)

// Step is one thing that happens to one alloc.
type Step struct {
	Action Action
	Name   string        // such as "web.frontend[2]"
	Alloc  model.AllocID // empty for a start
	Node   string        // the node's name
	// Later is set if the step waits for others: a start for a stop, or a replacement for its turn.
	Later bool
}

// Preview is Reconcile for a proposed job. If that differs from the current version, it needs a Revision and a
// Version of its own.
func Preview(in Input) Forecast {
	r := reconcile(in, newReasons())
	f := forecaster{reconciler: r, groups: map[string]*GroupChange{}, succeeded: map[groupSlot]bool{}}
	for _, group := range in.Job.Groups {
		f.change(group.Name)
	}
	members := filter(r.members, func(m *member) bool { return !m.withdrawn && !m.Refused() })
	slices.SortFunc(members, func(a, b *member) int { return comparePlacements(a.Placement, b.Placement) })
	isStart := func(m *member) bool {
		return m.stored == nil || m.stored.Claim != nil && m.stored.Term == in.Authority.Term
	}
	for _, m := range members {
		if !isStart(m) {
			f.tellFate(m)
		}
	}
	for _, m := range filter(members, isStart) {
		key := keyOf(m.Placement, in.Job.Type)
		key.canary = m.Canary && !in.Job.Type.PerNode()
		f.tellStart(postponed{m.Group, key, m.node}, m.Claim != nil)
	}
	for _, start := range r.reasons.postponed {
		f.tellStart(start, true)
	}

	forecast := Forecast{Plan: r.plan(), Steps: f.steps, Unplaced: r.reasons.unplaced, PassedOver: r.reasons.passedOverNodes()}
	forecast.Evictions = r.reasons.evictions
	for _, name := range slices.Sorted(maps.Keys(f.groups)) {
		forecast.Groups = append(forecast.Groups, *f.groups[name])
	}
	return forecast
}

type forecaster struct {
	*reconciler

	groups map[string]*GroupChange
	steps  []Step
	// succeeded has the slots whose next start is counted with the alloc that it replaces.
	succeeded map[groupSlot]bool
}

type groupSlot struct {
	group string
	slot  slotKey
}

func (f *forecaster) change(group string) *GroupChange {
	f.groups[group] = cmp.Or(f.groups[group], &GroupChange{Group: group})
	return f.groups[group]
}

// tellFate tells what becomes of an alloc that exists.
func (f *forecaster) tellFate(m *member) {
	stopped := m.Stop != nil && m.stored.Stop == nil && !m.Ended()
	if !stopped && !m.serving() {
		if f.span.closes(m) && f.Job.Group(m.Group) != nil {
			f.change(m.Group).Ignore++
		}
		return
	}
	change, service := f.change(m.Group), f.Job.Type == model.Service
	step := Step{Action: ActionStop, Name: m.Name(), Alloc: m.ID, Node: m.nodeName()}
	if !stopped {
		step.Action, step.Later = ActionReplace, true
	}
	switch cause := m.Cause(); {
	case cause == model.CauseReplaced && (!m.Canary || !service), !stopped && m.outdated:
		change.Destructive++
		f.succeeded[groupSlot{m.Group, keyOf(m.Placement, f.Job.Type)}] = true
	case service && (cause == model.CauseDrained || cause == model.CauseDrainDeadline || !stopped && m.leaving()):
		change.Migrate++
		f.succeeded[groupSlot{m.Group, keyOf(m.Placement, f.Job.Type)}] = true
	case stopped:
		change.Stop++
	case m.stored.Revision != f.Job.Revision:
		change.InPlace++
		step.Action, step.Later = ActionUpdate, !m.reachable()
	default:
		change.Ignore++
		return
	}
	f.steps = append(f.steps, step)
}

func (f *forecaster) tellStart(start postponed, later bool) {
	switch {
	case start.slot.canary:
		f.change(start.group).Canary++
	case !f.succeeded[groupSlot{start.group, start.slot}]:
		f.change(start.group).Place++
	}
	if start.node != nil {
		name := (&model.Placement{Job: f.Job.Key, Group: start.group, Index: start.slot.index}).Name()
		f.steps = append(f.steps, Step{Action: ActionStart, Name: name, Node: start.node.Name, Later: later})
	}
}
