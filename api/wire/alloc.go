package wire

import (
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/model"
)

// AllocExtras is what Caravan knows about an alloc beyond Nomad's fields.
type AllocExtras struct {
	// Cause is why the alloc has ended or is to end.
	Cause model.Cause `json:",omitempty"`
	// ReportAge is how long ago the alloc's node was last heard from. It is zero while that node is reachable,
	// since its report is then up to date.
	ReportAge time.Duration `json:",omitempty"`
	// Waiting is set while the alloc lacks its data. Successor is the same for the alloc that is to take the data from it.
	Waiting   *DataWait `json:",omitempty"`
	Successor *DataWait `json:",omitempty"`
}

// Unrecoverable is the key in a task event's Details that marks an error which trying again would not help.
const Unrecoverable = "unrecoverable"

// Alloc is the body of GET /v1/allocation/ID.
type Alloc struct {
	nomad.Allocation
	AllocExtras
}

// AllocStub is an element of the lists of allocs.
type AllocStub struct {
	nomad.AllocationListStub
	AllocExtras
}
