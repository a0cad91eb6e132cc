package steward

import (
	"time"

	"caravan/model"
)

// A pass costs time in proportion to the job's allocs, and each of them may prompt one. So a job with more than
// smallJob allocs rests restFactor times as long as its last pass took, and a burst is reconciled in a few passes.
const (
	smallJob   = 32
	restFactor = 8
)

// throttle has the uptime until which each large job rests.
type throttle map[model.JobKey]time.Duration

func (th throttle) restLeft(key model.JobKey, uptime time.Duration) time.Duration {
	return th[key] - uptime
}

// passStored ends a pass over a large job.
type passStored struct {
	key   model.JobKey
	began time.Duration
}

func (e passStored) happen(t *transition) {
	t.throttle[e.key] = t.uptime + restFactor*(t.uptime-e.began)
}
