package api

import (
	"cmp"
	"fmt"

	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/api/wire"
	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

func (h jobHandlers) jobSummary(c *call.Call) error {
	summary, err := lookUpJob(h.backend, c, func(v *store.View, job *model.Job) *wire.JobSummary {
		gathered := render.GatherJob(v, job, h.agent.Now())
		return &wire.JobSummary{JobSummary: gathered.Summary(), Result: resultOf(v, job, gathered.Status)}
	})
	if err != nil {
		return err
	}
	return c.Reply(summary)
}

func resultOf(v *store.View, job *model.Job, status scheduler.JobStatus) *wire.Result {
	if job.Launches() {
		return nil
	}
	judged, ledger := scheduler.ResultOf(job.Key, v), v.Ledger(job.Key)
	result := &wire.Result{Since: job.Run, Over: status == scheduler.JobDead, Ready: judged.Readiness == scheduler.Ready, Reason: judged.Reason}
	for _, short := range ledger.Waiting {
		stuck := short.Gate == model.GateBroken
		if ledger.Reconciled == job.Revision && (result.Waiting == "" || stuck && !result.Stuck) {
			result.Waiting = fmt.Sprintf("Group %q: %s", short.Group, cmp.Or(short.Held, "it waits for a node that can take it"))
			result.Stuck = stuck
		}
	}
	return result
}
