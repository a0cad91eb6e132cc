package model

import "time"

// Pressure is how a node feels about more work.
type Pressure uint8

// The pressures, from best to worst.
const (
	// Calm nodes welcome work.
	Calm Pressure = iota
	// Busy nodes are ranked after calm ones, but take what fits nowhere else.
	Busy
	// Critical nodes refuse new allocs.
	Critical
)

// String returns the pressure in a word.
func (p Pressure) String() string { return [...]string{"calm", "busy", "critical"}[p] }

// ConditionCode names a kind of trouble. The codes are declared in package health.
type ConditionCode string

// Condition is a trouble that a node has now.
type Condition struct {
	Code ConditionCode
	// Severity is the pressure that the condition puts the node under. Calm ones only ask for attention.
	Severity Pressure
	Cause    string
	Remedy   string
	Since    time.Time
}

// NodeHealth is a node's report on its own condition. Only that node writes it.
type NodeHealth struct {
	Stamp

	Node       NodeID
	Pressure   Pressure
	Conditions []Condition // the worst first
	Events     []NodeEvent // the latest few, oldest first

	// StoreFailing is set while the node's commits fail, even if Conditions shows only the reason, such as a full disk.
	StoreFailing bool
	// GCBacklog is how many things wait to be deleted. It is zero unless GC is behind, and up to a second old.
	GCBacklog int
}

// Reason returns the cause of the node's pressure, or "" if it is calm.
func (h *NodeHealth) Reason() string {
	if h.Pressure == Calm || len(h.Conditions) == 0 {
		return ""
	}
	return h.Conditions[0].Cause
}

// NodeEvent is something that happened to a node.
type NodeEvent struct {
	Time      time.Time
	Subsystem string
	Message   string
}
