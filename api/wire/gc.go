package wire

import "time"

// GCActivity is what a node's garbage collector is doing, and last did.
type GCActivity struct {
	Backlog    int       // things that are collected but not yet deleted
	Rate       float64   // files deleted a second, lately
	LastRun    time.Time `json:",omitzero"`
	LastReason string    `json:",omitempty"`
	FreedBytes int64     // since the agent started
}

// GCRequest asks a node to collect all that it can.
type GCRequest struct {
	// DryRun lists what would go, and touches nothing.
	DryRun bool
}

// GCEvent is one line of a collection's stream, with one field set. The stream has an Item for each thing that
// goes, Progress now and then while deleting lasts, and at the end either Done or Error.
type GCEvent struct {
	Item     *GCItem     `json:",omitempty"`
	Progress *GCProgress `json:",omitempty"`
	Done     *GCProgress `json:",omitempty"`
	Error    string      `json:",omitempty"`
}

// GCItem is one thing that is collected.
type GCItem struct {
	Kind   string // "alloc" or "driver data"
	ID     string
	Name   string `json:",omitempty"` // the thing in words, with its kind
	Reason string
	Bytes  int64 `json:",omitempty"` // its size, where that is known without a walk
}

// GCProgress is how far a collection has come.
type GCProgress struct {
	Remaining  int // things still to delete
	Files      int64
	FreedBytes int64
}
