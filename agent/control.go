package agent

import (
	"context"
	"maps"
	"slices"

	"caravan/model"
	"caravan/store"
)

// Write makes a change that any node may make, and returns once it is on disk on two nodes, or on all that can
// be. If change returns an error, it must have changed nothing.
func (a *Agent) Write(ctx context.Context, change func(*store.Tx) error) error {
	select {
	case <-a.cluster.Settled():
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	err := a.cluster.Writable(ctx)
	if err != nil {
		return err
	}
	a.store.Write(func(tx *store.Tx) { err = change(tx) })
	if err != nil {
		return err
	}
	return a.cluster.Durable(ctx)
}

// controlChange edits a copy of a node's control.
type controlChange func(*store.Tx, *model.NodeState, *model.NodeControl) error

// control changes some parts of what operators have said about a node.
func (a *Agent) control(ctx context.Context, id model.NodeID, change controlChange, parts ...model.ControlPart) error {
	return a.Write(ctx, func(tx *store.Tx) error {
		node := tx.Node(id)
		if node == nil {
			return model.NotFound.Errorf("node %s not found", id)
		}
		control := *node.Control
		if err := change(tx, node, &control); err != nil {
			return err
		}
		tx.PutControl(&control, parts...)
		return nil
	})
}

// Drain starts to move a node's allocs elsewhere, or changes the deadline of a drain. A nil drain cancels it, and
// markEligible then lets the node take work again.
func (a *Agent) Drain(ctx context.Context, id model.NodeID, drain *model.Drain, markEligible bool) error {
	return a.control(ctx, id, func(_ *store.Tx, _ *model.NodeState, control *model.NodeControl) error {
		now, before := a.Now(), control.Drain
		if drain == nil {
			if before != nil {
				control.EndDrain(now, true)
			}
			control.Ineligible = control.Ineligible && !markEligible
			return nil
		}
		order := *drain
		order.Started = now
		if before != nil {
			order.Started = before.Started
		}
		if order.Deadline != 0 {
			order.ForceAt = now.Add(max(order.Deadline, 0))
		}
		control.Drain, control.Ineligible = &order, true
		return nil
	}, model.DrainPart)
}

// SetEligible says whether a node may take new allocs.
func (a *Agent) SetEligible(ctx context.Context, id model.NodeID, eligible bool) error {
	return a.control(ctx, id, func(_ *store.Tx, node *model.NodeState, control *model.NodeControl) error {
		if eligible && control.Drain != nil {
			return model.Conflict.Errorf("node %s is draining: end that with `agent node drain -disable %[1]s`", node.Name)
		}
		control.Ineligible = !eligible
		return nil
	}, model.DrainPart)
}

// SetMeta lays some keys over a node's meta. A nil value removes its key.
func (a *Agent) SetMeta(ctx context.Context, id model.NodeID, meta map[string]*string) error {
	var parts []model.ControlPart
	for key := range meta {
		parts = append(parts, model.MetaPart(key))
	}
	return a.control(ctx, id, func(_ *store.Tx, node *model.NodeState, control *model.NodeControl) error {
		merged := map[string]*string{}
		maps.Copy(merged, control.Meta)
		maps.Copy(merged, meta)
		maps.DeleteFunc(merged, func(key string, value *string) bool {
			_, configured := node.Meta[key]
			return value == nil && !configured
		})
		control.Meta = merged
		return nil
	}, parts...)
}

// Forget takes a node off the roster, and lets its allocs be replaced without a majority. The operator vouches
// that it runs nothing. A node can also forget itself, as its last act before it is removed.
func (a *Agent) Forget(ctx context.Context, id model.NodeID) error {
	return a.control(ctx, id, func(tx *store.Tx, node *model.NodeState, control *model.NodeControl) error {
		switch {
		case id == a.ID() && !slices.ContainsFunc(tx.Reports(id), (*model.Report).Live):
			a.self.leaving.Store(true)
			control.Ineligible = true
		case node.Liveness == model.Reachable:
			return model.Conflict.Errorf("node %s is running: drain it and stop its agent first, or run `agent uninstall` there", node.Name)
		}
		if control.Drain != nil {
			control.EndDrain(a.Now(), false)
		}
		control.Forgotten = true
		tx.Delete(&model.Member{Node: id})
		return nil
	}, model.ForgottenPart)
}

// noteControl turns what operators do to this node into its events.
func (a *Agent) noteControl(_ *store.View, change store.Change) {
	a.factsChanged()
	was, _ := change.Old.(*model.NodeControl)
	is, _ := change.New.(*model.NodeControl)
	if change.Node != a.ID() || is == nil {
		return
	}
	if was == nil {
		was = new(model.NodeControl)
	}
	switch {
	case was.Drain == nil && is.Drain != nil:
		a.monitor.Event("Drain", "Node drain strategy set")
	case was.Drain != nil && is.Drain == nil && is.LastDrain != nil && is.LastDrain.Canceled:
		a.monitor.Event("Drain", "Node drain disabled")
	case was.Drain != nil && is.Drain == nil:
		a.monitor.Event("Drain", "Node drain complete")
	case !was.Ineligible && is.Ineligible:
		a.monitor.Event("Cluster", "Node marked as ineligible for scheduling")
	case was.Ineligible && !is.Ineligible:
		a.monitor.Event("Cluster", "Node marked as eligible for scheduling")
	}
}
