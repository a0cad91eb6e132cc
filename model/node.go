package model

import (
	"net/netip"
	"time"
)

// Node is what a node says about itself. Only that node writes it.
type Node struct {
	Stamp

	ID         NodeID
	Name       string
	Datacenter string
	Pool       string
	Class      string
	Attributes map[string]string // under Nomad's names, without "attr."
	Meta       map[string]string // from the config; see NodeState.Property for the whole

	Total         Resources // CPU is that of all cores together
	Reserved      Resources // kept back from allocs
	CoreIDs       []int     // the cores that allocs may reserve
	ReservedPorts []PortRange
	DynamicPorts  PortRange
	HostNetworks  map[string]netip.Addr // always has DefaultHostNetwork
	// MoreAddresses has the other addresses of those host networks that have several.
	MoreAddresses map[string][]netip.Addr
	HostVolumes   map[string]HostVolume
	Drivers       map[DriverName]DriverStatus

	// MovesData is set by the releases that can send and receive a copy of some data, and fetch artifacts ahead.
	MovesData bool

	PeerAddr   netip.AddrPort
	GossipAddr netip.AddrPort
	Version    string
	Phase      Phase
	BootID     string
	Started    time.Time
	// HasVault is set if the node's config names a Vault.
	HasVault bool
	// Schema says which records and requests the node's release understands.
	Schema Schema
}

// Schema numbers the releases that added records or requests. The first release's is 0. A node keeps and relays
// records that it does not understand, but cannot act on them.
type Schema int

// CurrentSchema is this release's.
const CurrentSchema Schema = 1

// Addresses returns the node's addresses on a host network, the preferred first.
func (n *Node) Addresses(network string) []netip.Addr {
	if first, has := n.HostNetworks[network]; has {
		return append([]netip.Addr{first}, n.MoreAddresses[network]...)
	}
	return nil
}

// Capacity returns what the node can give to allocs in all.
func (n *Node) Capacity() Resources { return n.Total.Sub(n.Reserved) }

// Phase says whether a node's agent means to stay.
type Phase string

// The phases.
const (
	// Serving is the normal phase.
	Serving Phase = "serving"
	// Restarting means that the agent has stopped, its tasks go on, and it should be back within RestartGrace.
	Restarting Phase = "restarting"
	// ShuttingDown means that the machine is going off, and hands over what other nodes will take.
	ShuttingDown Phase = "shutting down"
)

// RestartGrace is how long the allocs of a restarting node are left alone.
const RestartGrace = time.Minute

// HostVolume is a folder that a node lets jobs mount.
type HostVolume struct {
	Path     string
	ReadOnly bool
	// Shared is the operator's word that every node with a volume of this name sees the same files.
	Shared bool
}

// DriverStatus says whether a node can run a driver's tasks.
type DriverStatus struct {
	Detected bool
	Healthy  bool
	// Pulls is set if the driver can get a task's image before the task's predecessor is stopped.
	Pulls       bool
	Description string
	Attributes  map[string]string // under Nomad's names, such as driver.docker.version
}

// NodeControl is what operators have said about a node. Any node may write it.
type NodeControl struct {
	Stamp

	Node       NodeID
	Ineligible bool
	Drain      *Drain // nil unless a drain is under way
	LastDrain  *DrainOutcome
	Meta       map[string]*string // laid over the config's meta; nil removes a key
	Forgotten  bool               // the operator vouches that the node runs nothing

	// Versions lets concurrent writes to different parts all hold. The store fills it in.
	Versions map[ControlPart]PartVersion
}

// EndDrain turns the drain that is under way into the last one.
func (c *NodeControl) EndDrain(at time.Time, canceled bool) {
	c.LastDrain, c.Drain = &DrainOutcome{Started: c.Drain.Started, Ended: at, Canceled: canceled, Meta: c.Drain.Meta}, nil
}

// Drain is an order to move a node's allocs elsewhere.
type Drain struct {
	Started      time.Time
	Deadline     time.Duration // as asked for: zero for none, negative for at once
	ForceAt      time.Time     // when what is left is stopped; zero for never
	IgnoreSystem bool
	Meta         map[string]string
}

// DrainOutcome says how a node's latest drain ended.
type DrainOutcome struct {
	Started, Ended time.Time
	Canceled       bool
	Meta           map[string]string
}

// Member puts a node on the roster: the nodes that count towards a majority.
// The member with the lowest CreateIndex is the oldest.
type Member struct {
	Stamp

	Node NodeID
	// Change is set while the node is being put on the roster or taken off it. A majority must then be one both with
	// the node and without it.
	Change MemberChange
}

// MemberChange is what is under way for a member.
type MemberChange string

// The changes.
const (
	Joining MemberChange = "joining"
	Leaving MemberChange = "leaving"
)

// Liveness is what one node knows about whether another is there. It is never stored.
type Liveness uint8

// The degrees of liveness.
const (
	// Reachable nodes answer, directly or through a relay.
	Reachable Liveness = iota
	// Away nodes do not answer just now, but are not given up: they have been silent only briefly, are within
	// their restart grace, or speak another protocol version. Their allocs count as running, and they get no
	// new ones.
	Away
	// Unreachable nodes have crashed or are cut off; nobody can tell which.
	Unreachable
)

// String returns the liveness in a word.
func (l Liveness) String() string { return [...]string{"reachable", "away", "unreachable"}[l] }

// NodeState is all that is known about a node at one moment.
type NodeState struct {
	*Node
	Control  *NodeControl // never nil
	Health   *NodeHealth  // never nil
	Usage    Usage        // of live allocs, and of offers that the node has not answered yet
	Liveness Liveness
	// Silent is when the node was last heard from, by this node's clock. It is zero while the node is reachable.
	Silent time.Time
	// Since is when the node last became reachable, by this node's clock.
	Since time.Time
	// Member is nil unless the node is on the roster.
	Member *Member

	// Copies is the data that the node has, and Orders what people have asked to be done with it.
	Copies []*Copy
	Orders []*DataOrder
	// Preparations is what the node has got ready for allocs that it has yet to be offered.
	Preparations []*Preparation
	// AgentDown is set if its machine has answered since its agent last did, or its agent has announced a restart. Its
	// tasks may then be running with nobody to stop them. It stays set until the agent is back.
	AgentDown bool
}

// Eligible reports whether operators let the node take new allocs.
func (n *NodeState) Eligible() bool { return !n.Control.Ineligible && n.Control.Drain == nil }
