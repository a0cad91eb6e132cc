package api

import (
	"context"
	"time"

	"caravan/internal/bell"
	"caravan/internal/times"
	"caravan/model"
	"caravan/store"
)

// announceLosses wakes blocking queries and event streams when an alloc's lost_after passes, or its node is forgotten.
// The alloc then reads lost, though none of its records has changed. While all nodes answer, it holds no timer.
func (b *backend) announceLosses(ctx context.Context) error {
	changed := bell.New()
	defer b.store.Watch(func(v *store.View, change store.Change) {
		if node := v.Node(change.Node); change.Kind == store.KindControl || node != nil && node.Liveness == model.Unreachable {
			changed.Ring()
		}
	}, topicsOf(store.KindLiveness, store.KindPlacement, store.KindControl)...)()
	forgotten := map[model.NodeID]bool{}
	for since := b.agent.Now(); ; {
		now := b.agent.Now()
		var newlyLost map[model.NodeID]bool
		var next time.Time
		b.store.Read(func(v *store.View) {
			newlyLost, next = losses(v, since, now)
			for _, node := range v.Nodes() {
				if node.Control.Forgotten != forgotten[node.ID] {
					forgotten[node.ID], newlyLost[node.ID] = node.Control.Forgotten, true
				}
			}
		})
		since = now
		for node := range newlyLost {
			b.store.Lapse(node)
		}
		var due <-chan time.Time
		if !next.IsZero() {
			due = time.After(next.Sub(now))
		}
		select {
		case <-changed:
		case <-due:
		case <-ctx.Done():
			return nil
		}
	}
}

// losses returns the nodes with an alloc that has turned lost between two times, and when the next one will.
func losses(v *store.View, since, now time.Time) (newlyLost map[model.NodeID]bool, next time.Time) {
	newlyLost = map[model.NodeID]bool{}
	for _, node := range v.Nodes() {
		if node.Liveness != model.Unreachable {
			continue
		}
		for _, a := range v.AllocsOn(node.ID) {
			switch lost := node.Silent.Add(a.GroupSpec().Disconnect.LostAfter); {
			case a.Status(node, since) != model.AllocUnknown || !lost.After(since):
			case !lost.After(now):
				newlyLost[node.ID] = true
			default:
				next = times.Earliest(next, lost)
			}
		}
	}
	return newlyLost, next
}
