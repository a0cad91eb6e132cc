package sim

import (
	"context"
	"slices"

	"caravan/agent"
	"caravan/model"
	"caravan/store"
)

// LetPreempt lets some types of job preempt, and no others.
func (n *Node) LetPreempt(types ...model.JobType) error {
	return n.ask("change who may preempt", func(ctx context.Context, a *agent.Agent) error {
		return a.Write(ctx, func(tx *store.Tx) error {
			tx.PutAsked(&model.SchedulerConfig{Preempting: types})
			return nil
		})
	})
}

// checkPreempted judges a process that is stopped to make room: its node has been offered work that may preempt it.
func (w *World) checkPreempted(p *Process) {
	outranks := func(o *offer) bool {
		return o.Node == p.Node.ID && o.Preempts && o.job.Priority >= p.offer.job.Priority+10
	}
	for _, offers := range w.offersOf {
		if slices.ContainsFunc(offers, outranks) {
			return
		}
	}
	w.violate(preemptsForCause, "%v is preempted for nothing that is more important", p)
}
