package wire

import (
	"time"

	"caravan/model"
)

// Data is one copy of some data: a volume, a sticky disk, or a path or Docker volume that a job has written to.
type Data struct {
	ID        model.CopyID
	Namespace string
	Type      model.StorageKind
	// Name is a volume's name or a path. That of a sticky disk is its allocs', such as "db.main[0]".
	Name string
	// VolumeID is set for a volume that Caravan made. All of its copies have the same.
	VolumeID model.DataID `json:",omitempty"`
	// Kind is "movable", "fixed", "shared" or "disposable".
	Kind string
	// Owned is set if the files are in Caravan's own folder. It can export, import and delete only those.
	Owned bool
	// PerNode is set for a system job's data, of which each node has its own.
	PerNode bool `json:",omitempty"`

	State DataState
	// InCharge is set if this is the copy that says where its work runs.
	InCharge   bool
	Generation int
	Used       time.Time `json:",omitzero"` // when an alloc last took it up or let go of it

	NodeID   model.NodeID
	NodeName string
	Liveness Liveness // of the node
	Path     string   `json:",omitempty"`
	// Bytes is set if sizes were asked for, and the node could tell.
	Bytes *int64 `json:",omitempty"`

	Users []DataUser
	// Allocs may be using it now.
	Allocs []model.AllocID `json:",omitempty"`
}

// DataUser is one index of a group that keeps data in a copy.
type DataUser struct {
	JobID string
	Name  string // its allocs'
	// Stopped is set if the job has been stopped or purged.
	Stopped bool `json:",omitempty"`
}

// DataState says what a copy is to the cluster.
type DataState string

// The states of a copy.
const (
	DataInUse  DataState = "in use"
	DataUnused DataState = "not in use"
	// DataArriving and DataGivenUp are the two ends of a move.
	DataArriving DataState = "arriving"
	DataGivenUp  DataState = "given up"
	// DataLeftBehind is one that a person has let its work go on without. DataOutranked has lost to a rival unasked.
	DataLeftBehind DataState = "left behind"
	DataOutranked  DataState = "outranked"
	// DataDeleting has been ordered deleted, and its node has yet to do that.
	DataDeleting DataState = "being deleted"
)

// Deleted answers the deletion of a copy.
type Deleted struct {
	// Done is false if the copy's node has yet to carry the order out.
	Done bool
}

// Movable reports whether Caravan can carry the data to another node.
func (d Data) Movable() bool { return d.Kind == model.MovableData.String() }
