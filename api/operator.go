package api

import (
	"cmp"
	"slices"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/call"
	"caravan/model"
	"caravan/store"
)

// operatorHandlers read and change the scheduler's configuration.
type operatorHandlers struct{ *backend }

// preemptionSwitches pairs each type of job with its field.
func preemptionSwitches(c *nomad.PreemptionConfig) map[model.JobType]*bool {
	return map[model.JobType]*bool{
		model.System: &c.SystemSchedulerEnabled, model.SysBatch: &c.SysBatchSchedulerEnabled,
		model.Batch: &c.BatchSchedulerEnabled, model.Service: &c.ServiceSchedulerEnabled,
	}
}

func (h operatorHandlers) readSchedulerConfig(c *call.Call) error {
	stored, err := call.Query(c, h.store, topicsOf(store.KindSchedulerConfig), (*store.View).SchedulerConfig)
	if err != nil {
		return err
	}
	config := &nomad.SchedulerConfiguration{
		SchedulerAlgorithm: nomad.SchedulerAlgorithmSpread, MemoryOversubscriptionEnabled: true,
		CreateIndex: uint64(stored.CreateIndex), ModifyIndex: uint64(stored.ModifyIndex),
	}
	for jobType, enabled := range preemptionSwitches(&config.PreemptionConfig) {
		*enabled = stored.Preempts(jobType)
	}
	return c.Reply(nomad.SchedulerConfigurationResponse{SchedulerConfig: config})
}

func (h operatorHandlers) setSchedulerConfig(c *call.Call) error {
	asked, err := call.DecodeUpTo[nomad.SchedulerConfiguration](c, call.MaxBody)
	if err != nil {
		return err
	}
	checkIndex := model.Index(c.Number("cas"))
	if err := cmp.Or(c.Err(), checkSchedulerConfig(asked)); err != nil {
		return err
	}
	config := new(model.SchedulerConfig)
	for jobType, enabled := range preemptionSwitches(&asked.PreemptionConfig) {
		if *enabled {
			config.Preempting = append(config.Preempting, jobType)
		}
	}
	slices.Sort(config.Preempting)
	var reply nomad.SchedulerSetConfigurationResponse
	err = h.agent.Write(c.Context(), func(tx *store.Tx) error {
		reply.Updated = c.Text("cas") == "" || checkIndex == tx.SchedulerConfig().ModifyIndex
		if reply.Updated {
			tx.PutAsked(config)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return h.written(c, reply)
}

// checkSchedulerConfig refuses the settings that nothing would act on. MemoryOversubscriptionEnabled is let through
// either way, since a client that leaves it out sends false.
func checkSchedulerConfig(c nomad.SchedulerConfiguration) error {
	const onlyPreemption = "Caravan does not support %s: of the scheduler's configuration, only preemption can be changed"
	switch {
	case c.SchedulerAlgorithm != "" && c.SchedulerAlgorithm != nomad.SchedulerAlgorithmSpread:
		return model.Invalid.Errorf("Caravan always spreads work out, so SchedulerAlgorithm must be \"spread\", not %q", c.SchedulerAlgorithm)
	case c.RejectJobRegistration:
		return model.Invalid.Errorf(onlyPreemption, "RejectJobRegistration")
	case c.PauseEvalBroker:
		return model.Invalid.Errorf(onlyPreemption, "PauseEvalBroker")
	case c.NodeLimitForFeasibilityChecks != 0:
		return model.Invalid.Errorf(onlyPreemption, "NodeLimitForFeasibilityChecks")
	}
	return nil
}
