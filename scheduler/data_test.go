package scheduler_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"caravan/model"
	"caravan/scheduler"
)

func (w *world) inventory() *model.Inventory {
	return model.InventoryOf(slices.Collect(maps.Values(w.nodes)))
}

func (w *world) putCopy(c model.Copy) {
	w.editNode(w.node(c.Node).Name, func(n *model.NodeState) {
		n.Copies = append(slices.DeleteFunc(slices.Clone(n.Copies), func(old *model.Copy) bool { return old.ID == c.ID }), &c)
	})
}

// openData has an alloc's node ready its storage, much as a real one does. The group has one piece at most.
func (w *world) openData(a *model.Alloc) {
	use, node := a.GroupSpec().StorageOf(a.Index)[0], w.node(a.Node)
	next := model.Copy{
		ID: model.CopyID(fmt.Sprint("c", *w.index)), Data: model.DataID(fmt.Sprint(a.Slot(), use.Storage)), Node: a.Node,
		Storage: use.Storage, Name: use.Name, Kind: model.FixedData, Users: []model.Slot{a.Slot()}, PerNode: a.Spec.Type.PerNode(),
		State: model.CopyActive, Generation: 1, Began: w.now,
	}
	switch {
	case a.Data() == model.NoData:
		next.Kind = model.NoData
	case node.HostVolumes[use.Name].Shared:
		next.Kind = model.SharedData
	case a.Spec.Type.Finishes():
		next.Kind = model.NoData
	case use.Kind == model.StickyDisk && !next.PerNode:
		next.Kind = model.MovableData
	}
	ready := func(copies ...model.CopyID) {
		w.report(a.ID, func(r *model.Report) { r.Data = &model.DataReport{Kind: next.Kind, Copies: copies} })
	}
	if !next.Kind.HasHome() || next.PerNode {
		ready()
		return
	}
	inventory := w.inventory()
	switch latest := inventory.Latest(&next); {
	case latest == &next:
	case !inventory.InCharge(latest):
		next.Generation = latest.Generation + 1
	case latest.Node == a.Node:
		ready(latest.ID)
		return
	case a.From != latest.Node || !w.fetch(a, *latest, next.ID):
		return
	default:
		next.Generation, next.Began = latest.Generation+1, latest.Began
	}
	w.putCopy(next)
	ready(next.ID)
}

// fetch takes one step of a move, and reports whether the source has given its copy up.
func (w *world) fetch(a *model.Alloc, source model.Copy, target model.CopyID) bool {
	if w.stalled["copy"] || w.node(source.Node).Liveness != model.Reachable {
		return false
	}
	if w.stalled["room"] {
		w.report(a.ID, func(r *model.Report) { r.Waiting = "the disk is too small" })
		w.end(a.ID, model.CauseNoData)
		return false
	}
	for _, user := range w.allocsOn(source.Node) {
		if user.Slot() == a.Slot() && user.Report != nil && user.Report.Live() && user.Report.Data != nil {
			if user.Report.Cause == "" {
				w.report(user.ID, func(r *model.Report) { r.Cause = model.CauseMoved })
			}
			return false
		}
	}
	source.State, source.Peer = model.CopyGivenUp, model.CopyRef{Node: a.Node, ID: target}
	w.putCopy(source)
	return true
}

// move is `job move`, with options such as "to=n2 without index=1".
func (w *world) move(o options) (steps []string, err error) {
	request := scheduler.MoveRequest{WithoutData: o.has("without")}
	if o.has("to") {
		request.To = w.nodes[o["to"]].ID
	}
	if o.has("index") {
		request.Index = new(o.number("index", 0))
	}
	plan, err := scheduler.Move(w.input(), request)
	for _, order := range slices.Concat(plan.Orders, plan.Cancelled) {
		w.stamp(&order.Stamp)
		w.editNode(w.node(order.Node).Name, func(n *model.NodeState) {
			n.Orders = slices.DeleteFunc(slices.Clone(n.Orders), func(old *model.DataOrder) bool {
				return old.Copy == order.Copy && old.Alloc == order.Alloc && old.Only == order.Only
			})
			if slices.Contains(plan.Orders, order) {
				n.Orders = append(n.Orders, order)
			}
		})
	}
	for _, step := range plan.Steps {
		steps = append(steps, fmt.Sprintf("%s leaves %s on %s", step.Slot, step.Data, strings.TrimPrefix(string(step.From), "id-")))
	}
	return steps, err
}

// plantCopy gives a node the fixed data of another job.
func (w *world) plantCopy(name, volume string) {
	w.putCopy(model.Copy{
		ID: model.CopyID(name + volume), Data: model.DataID(name + volume), Node: w.nodes[name].ID, Kind: model.FixedData,
		Storage: model.Storage{Kind: model.NamedVolume, Name: volume}, Name: volume, State: model.CopyActive, Generation: 1,
		Users: []model.Slot{{Job: model.JobKey{Namespace: model.DefaultNamespace, ID: "other"}, Group: "g"}},
	})
}

// checkHome checks that an alloc is placed with its slot's data, or is told to fetch it.
func checkHome(t tester, in scheduler.Input, p *model.Placement) (hasHome bool) {
	t.Helper()
	inventory := model.InventoryOf(in.Nodes)
	version := in.Versions[slices.IndexFunc(in.Versions, func(v *model.Job) bool { return v.Revision == p.Revision })]
	for _, c := range inventory.Copies {
		named := slices.ContainsFunc(version.Group(p.Group).StorageOf(p.Index), func(use model.StorageUse) bool { return use.Storage == c.Storage })
		if !named || !c.UsedBy(p.Slot()) || inventory.Latest(c) != c {
			continue
		}
		hasHome = true
		if inventory.InCharge(c) && c.Home() != p.Node && c.Home() != p.From {
			t.Fatalf("%s is placed on %s, and its data is on %s", p.Name(), p.Node, c.Home())
		}
	}
	return hasHome
}
