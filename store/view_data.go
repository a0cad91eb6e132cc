package store

import (
	"slices"

	"caravan/model"
)

// changeData stores a copy or an order about one in its node's state, or removes the subject if the value is nil.
func (v *View) changeData(subject, value Value) (id model.NodeID) {
	switch s := subject.(type) {
	case *model.Copy:
		id = s.Node
		v.node(id).edit(func(state *model.NodeState) {
			state.Copies = replaced(state.Copies, as[model.Copy](value), func(c *model.Copy) bool { return c.ID == s.ID })
		})
	case *model.DataOrder:
		id = s.Node
		v.node(id).edit(func(state *model.NodeState) {
			state.Orders = replaced(state.Orders, as[model.DataOrder](value), func(o *model.DataOrder) bool {
				return o.Copy == s.Copy && o.Alloc == s.Alloc && o.Only == s.Only
			})
		})
	}
	return id
}

// replaced returns a new list, without the old element and with the next, if there is one.
func replaced[T any](list []*T, next *T, isOld func(*T) bool) []*T {
	list = slices.DeleteFunc(slices.Clone(list), isOld)
	if next != nil {
		list = append(list, next)
	}
	return list
}

// Inventory returns all that is known of the cluster's data.
func (v *View) Inventory() *model.Inventory { return model.InventoryOf(v.Nodes()) }

// DataUsers lists the jobs whose homes a change of a copy, or of an order, may bear on.
func (v *View) DataUsers(change Change) (jobs []model.JobKey) {
	var slots []model.Slot
	for _, value := range []Value{change.Old, change.New} {
		switch value := value.(type) {
		case *model.Copy:
			slots = append(slots, value.Users...)
		case *model.DataOrder:
			for _, c := range v.node(value.Node).state.Copies {
				if c.ID == value.Copy {
					slots = append(slots, c.Users...)
				}
			}
			if a := v.Alloc(value.Alloc); a != nil {
				slots = append(slots, a.Slot())
			}
		}
	}
	for _, slot := range slots {
		jobs = append(jobs, slot.Job)
	}
	return slices.Compact(jobs)
}

// DeleteStickyDisks orders every known copy of a job's sticky disks deleted, because a person purges the job.
//
// Nodes never infer that from a job's absence: a damaged state file looks just the same.
func (tx *Tx) DeleteStickyDisks(job model.JobKey) {
	for _, node := range tx.Nodes() {
		for _, c := range node.Copies {
			if c.Storage.Kind == model.StickyDisk && slices.ContainsFunc(c.Users, func(s model.Slot) bool { return s.Job == job }) {
				tx.PutAsked(&model.DataOrder{Action: model.DeleteData, Node: c.Node, Copy: c.ID})
			}
		}
	}
}
