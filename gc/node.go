package gc

import (
	"context"
	"time"

	"caravan/model"
)

// Node is what the collector needs from the agent. It is called from several goroutines.
type Node interface {
	// Alloc says what has become of the alloc that a folder is named after. It does not block.
	Alloc(id model.AllocID) Alloc
	// Garbage lists what the drivers have made and no task uses.
	Garbage(ctx context.Context) ([]Garbage, error)
	// Collect has a driver remove one piece of garbage, unless that has come back into use.
	Collect(ctx context.Context, garbage Garbage) error
}

// Standing says whether an alloc's folder may be collected.
type Standing uint8

// The standings.
const (
	// Live allocs may have processes. It is also the answer for as long as the agent cannot tell.
	Live Standing = iota
	// HoldsData is for a folder from which a sticky disk has yet to be taken out, whatever has become of its alloc.
	HoldsData
	// Ended allocs need their folders only for people to look at.
	Ended
	// Orphan folders belong to no alloc that the cluster knows, and nothing runs in them.
	Orphan
)

// Alloc is what the collector knows about an alloc.
type Alloc struct {
	Standing Standing
	Job      model.JobKey
	Cause    model.Cause
	Ended    time.Time
	// Keep, if set, names a file in the alloc's folder that must stay for now, whatever becomes of the rest.
	Keep string
}

// Garbage is something that a driver can remove.
type Garbage struct {
	Driver      model.DriverName
	ID          string
	Description string
	Bytes       int64
	Due         time.Time // when it goes even if there is room to keep it
}
