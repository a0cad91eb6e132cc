package api

import (
	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/api/wire"
	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

func (h jobChangeHandlers) moveJob(c *call.Call) error {
	request, err := call.Decode[wire.MoveRequest](c)
	if err != nil {
		return err
	}
	job, err := h.findJob(c)
	if err != nil {
		return err
	}
	inventory := store.Get(h.store, (*store.View).Inventory)
	plan, err := h.agent.Move(c.Context(), job.Key, scheduler.MoveRequest{
		Group: request.Group, Index: request.Index, To: request.NodeID, WithoutData: request.WithoutData,
	}, request.DryRun)
	if err != nil {
		return err
	}
	return h.written(c, wire.MoveResponse{
		Cancelled: len(plan.Cancelled),
		Steps: render.Each(plan.Steps, func(planned scheduler.MoveStep) wire.MoveStep {
			slot := planned.Slot
			step := wire.MoveStep{Name: render.AllocName(slot), Group: slot.Group, Data: planned.Data, From: h.nodeName(planned.From)}
			for _, order := range plan.Orders {
				left := inventory.Copy(order.Copy)
				if !request.WithoutData || left == nil || !left.UsedBy(slot) && order.Only == (model.JobKey{}) {
					continue
				}
				step.InPlace = step.InPlace || !left.Owned()
				if older := inventory.OlderCopy(left, request.NodeID); older != nil {
					step.OlderCopy = older.Used
				}
			}
			return step
		}),
	})
}

// nodeName returns the name of a node or, if it is not known, the start of its ID.
func (b *backend) nodeName(id model.NodeID) string {
	if node := b.node(id); node != nil {
		return node.Name
	}
	return model.Short(id)
}
