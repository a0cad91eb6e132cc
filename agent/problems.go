package agent

import (
	"context"
	"slices"

	"caravan/alert"
	"caravan/cluster"
	"caravan/model"
	"caravan/problem"
	"caravan/store"
)

// Problems returns the cluster's problems as they are now.
func (a *Agent) Problems() problem.Findings {
	majority := a.cluster.Standing().Majority(cluster.Fenced(0))
	return store.Get(a.store, func(v *store.View) problem.Findings { return problem.Find(v, majority, a.Now()) })
}

// Acknowledge says that a person knows of a problem, which then no longer asks for attention until it happens again.
// For a lost write, it deletes the value that was kept.
func (a *Agent) Acknowledge(ctx context.Context, p model.Problem) error {
	if p.Occurrence == "" {
		return model.Conflict.Errorf("a problem of the kind %s cannot be acknowledged; it clears by itself once it is mended", p.Code)
	}
	current := a.Problems().Problems
	return a.Write(ctx, func(tx *store.Tx) error {
		for _, earlier := range tx.Acknowledgements() {
			if !slices.ContainsFunc(current, func(p model.Problem) bool { return p.ID == earlier.Problem }) {
				tx.Delete(earlier)
			}
		}
		if p.Code == problem.WriteLost {
			tx.Delete(&model.LostWrite{ID: p.Occurrence})
		} else {
			tx.PutAsked(&model.Acknowledgement{Problem: p.ID, Occurrence: p.Occurrence})
		}
		return nil
	})
}

// sendAlerts waits until the node has synced. With stale state it would repeat what another node has told already.
func (a *Agent) sendAlerts(ctx context.Context) error {
	select {
	case <-a.cluster.Settled():
	case <-ctx.Done():
		return nil
	}
	sender := alert.Sender{Node: a.ID(), Store: a.store, Problems: a.Problems, Post: alert.Post, Now: a.parts.Now, Log: a.log}
	return sender.Run(ctx)
}

// reportDroppedOutput asks what each running task has lost, whenever a spell of a full disk has ended. While that lasts,
// the full disk is the problem.
func (a *Agent) reportDroppedOutput(ctx context.Context) error {
	isFull := func(v *store.View) bool { return problem.DiskIsFull(v.Node(a.ID())) }
	hasRoom := func(v *store.View) bool { return !isFull(v) }
	for a.store.Until(ctx, isFull, store.KindHealth.Topic()) == nil && a.store.Until(ctx, hasRoom, store.KindHealth.Topic()) == nil {
		for _, report := range store.Get(a.store, func(v *store.View) []*model.Report { return v.Reports(a.ID()) }) {
			if runner := a.Runner(ctx, report.Alloc); runner != nil {
				_ = runner.NoteDroppedOutput(ctx) // it fails only for an alloc that has ended, which has noted it then
			}
		}
	}
	return nil
}
