package model

import "fmt"

// FaultKind says whose fault an error is, which decides the status code that the API gives it.
type FaultKind uint8

// The kinds of fault.
const (
	// Internal faults are Caravan's or its machine's.
	Internal FaultKind = iota
	// Invalid requests can never succeed as they are.
	Invalid
	// NotFound means that the request names something that does not exist.
	NotFound
	// Conflict means that the request does not suit the present state, as when a check-index is stale.
	Conflict
	// Forbidden requests need more rights.
	Forbidden
	// Unavailable means that a node that is needed does not answer. A retry may succeed.
	Unavailable
)

// Fault is an error that keeps its kind when it is sent to another node or process.
type Fault struct {
	Kind    FaultKind
	Message string
}

// Error returns the message.
func (f *Fault) Error() string { return f.Message }

// Errorf returns a fault of this kind.
func (k FaultKind) Errorf(format string, args ...any) error {
	return &Fault{Kind: k, Message: fmt.Sprintf(format, args...)}
}
