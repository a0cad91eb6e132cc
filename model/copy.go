package model

import (
	"cmp"
	"slices"
	"strconv"
	"time"
)

type (
	// DataID names one body of data wherever it is. Copies that have the same one are rivals.
	DataID string
	// CopyID names one copy of it.
	CopyID string
)

// Slot is one index of a group. Allocs come and go, and each finds the data of its slot.
type Slot struct {
	Job   JobKey
	Group string
	Index int
}

// Slot returns the slot that the alloc fills.
func (p *Placement) Slot() Slot { return Slot{p.Job, p.Group, p.Index} }

// String returns the slot's name, such as "db.main[0]".
func (s Slot) String() string {
	return s.Job.String() + "." + s.Group + "[" + strconv.Itoa(s.Index) + "]"
}

// CopyState says what a copy is to its node.
type CopyState string

// The states of a copy.
const (
	// CopyActive is the one that work uses, unless a rival outranks it.
	CopyActive CopyState = "active"
	// CopyArriving is being copied from another node, which is still in charge.
	CopyArriving CopyState = "arriving"
	// CopyArrived is whole and on disk, and waits to hear that its source has given its own up.
	CopyArrived CopyState = "arrived"
	// CopyGivenUp has been handed to another node. It is deleted once the work there is healthy.
	CopyGivenUp CopyState = "given up"
	// CopyLeftBehind is one that its work has gone on without. Only a person deletes it, or has it used again.
	CopyLeftBehind CopyState = "left behind"
)

// Copy says that a node has some data. Only that node writes it, and keeps the original beside the data itself, so
// that the loss of its state loses no data.
type Copy struct {
	Stamp
	ID   CopyID
	Data DataID
	Node NodeID

	// Storage is how the job names it. Name is the same, with its references resolved.
	Storage Storage
	Name    string
	Kind    DataKind
	// Users are the slots that keep data in it. Only a volume that Caravan made can have other than one.
	Users []Slot
	// PerNode is set for a system job's data. Each node has its own, and they are no rivals.
	PerNode bool
	// Volume is set for a volume that Caravan made.
	Volume *VolumeSpec

	State CopyState
	// Generation is raised by each move, and each time that a person lets work start without its data.
	Generation int
	// Began is when the data began empty, or was chosen by a person. A move keeps it.
	Began time.Time
	// Peer is the other end of a move: the source while the copy arrives, and the target once it is given up.
	Peer CopyRef
	// Outranked is set on a copy that was left behind although nobody had asked for that, as after a partition.
	Outranked bool

	// Path is where the data is on its node, and Filesystem tells which one that was on at the first start.
	Path       string
	Filesystem string
	// Existed is set once the path has been seen. Docker makes a missing one only when the container starts.
	Existed bool
	// Bytes is the size of movable data, as last measured.
	Bytes int64
	// Used is when an alloc last took it up or let go of it.
	Used time.Time
	// Holders are the allocs that may be using it now.
	Holders []Holder
}

// Holder is an alloc that has taken up a copy, and has not been seen to end.
type Holder struct {
	Alloc AllocID
	Slot  Slot
	// Writes is set unless it only reads, and Alone if no other alloc may write meanwhile.
	Writes, Alone bool
	// StopsWithin, if set, is how long after its node loses the majority none of its tasks is left.
	StopsWithin time.Duration
}

// CopyRef says where a copy is.
type CopyRef struct {
	Node NodeID
	ID   CopyID
}

// VolumeSpec is what was asked for when a volume was made. The volume's ID is the DataID of its copies.
type VolumeSpec struct {
	Namespace    string
	Parameters   map[string]string
	Capabilities []VolumeCapability
	Constraints  []Constraint
	MinBytes     int64
	MaxBytes     int64
	Created      time.Time
}

// VolumeCapability is a way in which a volume may be used, in Nomad's words.
type VolumeCapability struct {
	AccessMode     string
	AttachmentMode string
}

// UsedBy reports whether a slot keeps data in the copy.
func (c *Copy) UsedBy(slot Slot) bool { return slices.Contains(c.Users, slot) }

// IsVolume reports whether the copy is of a volume that Caravan made under this name.
func (c *Copy) IsVolume(namespace, name string) bool {
	return c.Volume != nil && c.Volume.Namespace == namespace && c.Name == name
}

// Owned reports whether the files are in Caravan's own folder. It never deletes any others.
func (c *Copy) Owned() bool { return c.Volume != nil || c.Storage.Kind == StickyDisk }

// Incoming reports whether the copy is the target of a move that is not over.
func (c *Copy) Incoming() bool { return c.State == CopyArriving || c.State == CopyArrived }

// Home returns the node that has the data now, as far as this copy tells.
func (c *Copy) Home() NodeID {
	if c.State == CopyGivenUp {
		return c.Peer.Node
	}
	return c.Node
}

// String describes the copy, as in `volume "rows"` or `the sticky disk of db.main[0]`.
func (c *Copy) String() string {
	if c.Storage.Kind == StickyDisk && len(c.Users) > 0 {
		return "the sticky disk of " + c.Users[0].String()
	}
	return Storage{c.Storage.Kind, c.Name}.String()
}

// outranks orders rivals. Two of one generation were both first placements, one on each side of a partition, and
// then the earlier goes on.
func (c *Copy) outranks(other *Copy) bool {
	return cmp.Or(cmp.Compare(c.Generation, other.Generation), other.Began.Compare(c.Began), cmp.Compare(other.ID, c.ID)) > 0
}

// DataAction is what a person wants done with data.
type DataAction string

// The actions.
const (
	// MoveData carries it to another node, with its work.
	MoveData DataAction = "move"
	// ReleaseData lets its work start elsewhere without it.
	ReleaseData DataAction = "release"
	// DeleteData deletes it or, if it is not Caravan's own, forgets it.
	DeleteData DataAction = "delete"
)

// DataOrder is a person's order about data on one node. Any node may write it, and the node that has the data deletes
// it once it has been carried out. It names a copy and not a job, so it can never hit the data of a later namesake.
type DataOrder struct {
	Stamp
	Action DataAction
	Node   NodeID
	// Either Copy is set, or Alloc: one that may have written data of which its node has not told.
	Copy  CopyID
	Alloc AllocID
	// Only, if set, limits a release to a job that merely names the storage. The data stays its owner's home.
	Only JobKey
	// To is where the work is to go. If it is empty, the scheduler chooses.
	To NodeID
}

// DataReport is a node's word on the data of one alloc.
type DataReport struct {
	// Kind is that of the piece that ties the alloc down most firmly.
	Kind   DataKind
	Copies []CopyID
}

// Inventory is what is known of the cluster's data at one moment.
type Inventory struct {
	// Copies is in the order of their IDs.
	Copies []*Copy
	latest map[DataID]*Copy
	orders []*DataOrder
}

// InventoryOf gathers the copies of some nodes, whether or not those can be reached.
func InventoryOf(nodes []*NodeState) *Inventory {
	inventory := &Inventory{latest: map[DataID]*Copy{}}
	for _, node := range nodes {
		inventory.orders = append(inventory.orders, node.Orders...)
		for _, c := range node.Copies {
			inventory.Copies = append(inventory.Copies, c)
			if top := inventory.latest[c.Data]; c.hasRivals() && !c.Incoming() && (top == nil || c.outranks(top)) {
				inventory.latest[c.Data] = c
			}
		}
	}
	slices.SortFunc(inventory.Copies, func(a, b *Copy) int { return cmp.Compare(a.ID, b.ID) })
	return inventory
}

func (c *Copy) hasRivals() bool { return !c.PerNode && c.Kind != SharedData }

// Copy returns a copy, or nil.
func (i *Inventory) Copy(id CopyID) *Copy {
	at, found := slices.BinarySearchFunc(i.Copies, id, func(c *Copy, id CopyID) int { return cmp.Compare(c.ID, id) })
	if !found {
		return nil
	}
	return i.Copies[at]
}

// Latest returns the rival that outranks all others, which may be the copy itself. One that has been left behind
// still outranks the older ones: otherwise giving up a dead node's data would bring a stale copy back unasked.
func (i *Inventory) Latest(c *Copy) *Copy {
	if latest := i.latest[c.Data]; latest != nil && c.hasRivals() {
		return latest
	}
	return c
}

// InCharge reports whether a copy says where its data is: it is the latest, and no person has let go of it.
func (i *Inventory) InCharge(c *Copy) bool {
	order := i.Order(c.ID)
	return i.Latest(c) == c && (c.State == CopyActive || c.State == CopyGivenUp) && (order == nil || order.Action == MoveData)
}

// Usable reports whether work may run on a copy.
func (i *Inventory) Usable(c *Copy) bool { return c.State == CopyActive && i.InCharge(c) }

// Order returns the order about a copy, or nil.
func (i *Inventory) Order(id CopyID) *DataOrder {
	return i.order(func(o *DataOrder) bool { return o.Copy == id && o.Only == JobKey{} })
}

// OrderFor returns the order that frees a job from following a copy, or nil.
func (i *Inventory) OrderFor(id CopyID, job JobKey) *DataOrder {
	return i.order(func(o *DataOrder) bool { return o.Copy == id && o.Only == job })
}

// OrderAbout returns the order that lets work go on without what an alloc may have written, or nil.
func (i *Inventory) OrderAbout(id AllocID) *DataOrder {
	return i.order(func(o *DataOrder) bool { return o.Alloc == id })
}

func (i *Inventory) order(matches func(*DataOrder) bool) *DataOrder {
	if at := slices.IndexFunc(i.orders, matches); at >= 0 {
		return i.orders[at]
	}
	return nil
}

// Deleting reports whether a person has ordered a copy deleted.
func (i *Inventory) Deleting(c *Copy) bool {
	order := i.Order(c.ID)
	return order != nil && order.Action == DeleteData
}
