package model

import "time"

// HealthSource says what decides whether a new alloc is healthy.
type HealthSource string

// The health sources.
const (
	HealthByChecks     HealthSource = "checks"
	HealthByTaskStates HealthSource = "task_states"
	HealthByOperator   HealthSource = "manual"
)

// HealthRule says when a new alloc counts as healthy.
type HealthRule struct {
	Source   HealthSource
	MinTime  time.Duration // how long it must have been well
	Deadline time.Duration // how long it may take
}

// Update says how a group moves to a new version.
type Update struct {
	MaxParallel      int
	Health           HealthRule
	ProgressDeadline time.Duration
	Stagger          time.Duration
	Canary           int
	AutoPromote      bool
	AutoRevert       bool
}

// Migrate says how a group moves off a draining node.
type Migrate struct {
	MaxParallel int
	Health      HealthRule
}

// DelayFunction says how the delay grows from one reschedule to the next.
type DelayFunction string

// The delay functions.
const (
	ConstantDelay    DelayFunction = "constant"
	ExponentialDelay DelayFunction = "exponential"
	FibonacciDelay   DelayFunction = "fibonacci"
)

// Reschedule says how often and how soon a failed alloc is replaced.
type Reschedule struct {
	Attempts      int
	Interval      time.Duration
	Unlimited     bool
	Delay         time.Duration
	DelayFunction DelayFunction
	MaxDelay      time.Duration
}

// RestartMode says what happens when a task has used up its restarts.
type RestartMode string

// The restart modes.
const (
	RestartThenFail  RestartMode = "fail"
	RestartThenDelay RestartMode = "delay"
)

// Restart says how often and how soon a failed task is started again in place.
type Restart struct {
	Attempts        int
	Interval        time.Duration
	Delay           time.Duration
	Mode            RestartMode
	RenderTemplates bool
}

// Survivor says which copy stays when an alloc and its stand-in meet again.
type Survivor string

// The choices of survivor.
const (
	BestScore       Survivor = "best_score"
	KeepOriginal    Survivor = "keep_original"
	KeepReplacement Survivor = "keep_replacement"
	LongestRunning  Survivor = "longest_running"
)

// Disconnect says what becomes of an alloc whose node cannot be reached.
type Disconnect struct {
	Replace   bool
	LostAfter time.Duration // until then the alloc reads unknown, rather than lost
	StopAfter time.Duration // if set, a node that is cut off from the majority for this long stops the alloc
	Survivor  Survivor
}
