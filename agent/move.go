package agent

import (
	"context"

	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

// Move orders a job's work to another node, with its data or without. With dryRun it only says what it would order.
func (a *Agent) Move(ctx context.Context, key model.JobKey, request scheduler.MoveRequest, dryRun bool) (plan scheduler.MovePlan, err error) {
	err = a.Write(ctx, func(tx *store.Tx) error {
		job := tx.Job(key)
		if job == nil {
			return model.NotFound.Errorf("job %q not found", key)
		}
		in := scheduler.Input{
			Now: a.Now(), Job: job, Versions: tx.Versions(key), Allocs: tx.Allocs(key), Deployments: tx.Deployments(key), Nodes: tx.Nodes(),
		}
		if held := tx.Stewardship(key); held != nil {
			in.Authority.Term = held.Term
		}
		if plan, err = scheduler.Move(in, request); err != nil || dryRun {
			return err
		}
		for _, order := range plan.Orders {
			tx.PutAsked(order)
		}
		for _, order := range plan.Cancelled {
			tx.Delete(order)
		}
		return nil
	})
	return plan, err
}
