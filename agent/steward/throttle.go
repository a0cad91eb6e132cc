package steward

import (
	"time"

	"caravan/model"
)

// A pass costs time in proportion to the job's allocs, and each of them may prompt one. So a job with more than
// smallJob allocs rests after each, and a burst of starts is reconciled in a few passes.
//
// A drain or a rollout stands still during that rest, though. So a pass that changed something earns a rest only as long as
// itself. Each one in a row that found nothing to do adds as much again, up to restFactor times.
const (
	smallJob   = 32
	restFactor = 8
)

// throttle has the rest of each large job.
type throttle map[model.JobKey]rest

type rest struct {
	until  time.Duration // an uptime
	factor time.Duration
}

func (th throttle) restLeft(key model.JobKey, uptime time.Duration) time.Duration {
	return th[key].until - uptime
}

// passStored ends a pass over a large job.
type passStored struct {
	key   model.JobKey
	began time.Duration
	idle  bool // its plan was empty
}

func (e passStored) happen(t *transition) {
	factor := time.Duration(1)
	if e.idle {
		factor = min(t.throttle[e.key].factor+1, restFactor)
	}
	t.throttle[e.key] = rest{until: t.uptime + factor*(t.uptime-e.began), factor: factor}
}
