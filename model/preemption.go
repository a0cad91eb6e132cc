package model

import "slices"

// PreemptionSchema is what a node needs in order to make room for an offer.
const PreemptionSchema Schema = 1

// SchedulerConfig is the cluster's one record of settings for scheduling.
type SchedulerConfig struct {
	Stamp

	// Preempting lists the types of job that may take the room of less important work.
	Preempting []JobType
}

// DefaultSchedulerConfig returns what holds until a person says otherwise, which is Nomad's default.
func DefaultSchedulerConfig() *SchedulerConfig {
	return &SchedulerConfig{Preempting: []JobType{System}}
}

// Preempts reports whether jobs of a type may take the room of less important work.
func (c *SchedulerConfig) Preempts(t JobType) bool { return slices.Contains(c.Preempting, t) }

// Preemption says whose room a node has granted to an alloc. The alloc starts once all of them have ended.
type Preemption struct {
	// Victims are stopped for its sake. Ending were on their way out already.
	Victims, Ending []AllocID
}

// Awaited lists the allocs that must end first.
func (p *Preemption) Awaited() []AllocID { return slices.Concat(p.Victims, p.Ending) }
