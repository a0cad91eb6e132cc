package wire

import (
	"time"

	"caravan/model"
)

// MoveRequest asks for a job's work to go to another node.
type MoveRequest struct {
	// Group and Index, if set, narrow it to some of the job's allocs.
	Group string `json:",omitempty"`
	Index *int   `json:",omitempty"`
	// NodeID is empty to leave the choice to the scheduler. The node that has the data already calls a move off.
	NodeID model.NodeID `json:",omitempty"`
	// WithoutData lets the work start without its data, which stays where it is.
	WithoutData bool `json:",omitempty"`
	// DryRun says what would be done, and changes nothing.
	DryRun bool `json:",omitempty"`
}

// MoveResponse answers a [MoveRequest].
type MoveResponse struct {
	Steps []MoveStep
	// Cancelled counts the earlier orders that are taken back.
	Cancelled int `json:",omitempty"`
}

// MoveStep is what becomes of one index of a group.
type MoveStep struct {
	Name  string // the allocs'
	Group string
	Data  string // what moves or is left behind, in words
	From  string // the name of the node that has it
	// OlderCopy is set if the work will start on a copy that the chosen node has kept. It says when that was last used.
	OlderCopy time.Time `json:",omitzero"`
	// InPlace is set if the work names a path or a Docker volume, and will start on whatever the next node has there.
	InPlace bool `json:",omitempty"`
}

// DataWait says that an alloc does not have its data yet.
type DataWait struct {
	Node   string // the name of the alloc's node
	Reason string
	// Transfer is set while the data is being copied, and Failed once the alloc has ended without it.
	Transfer *model.Transfer `json:",omitempty"`
	Failed   bool            `json:",omitempty"`
}
