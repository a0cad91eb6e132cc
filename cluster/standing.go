package cluster

import (
	"cmp"
	"slices"

	"caravan/model"
	"caravan/store"
)

// Standing is how this node stood with its peers at one moment.
//
// Its methods take indexes of this node's own writes since it started. Zero asks for no fence: only that a node is
// reachable, and so has been read since it last was not.
type Standing struct {
	// Peers is ordered by ID.
	Peers []Peer
	// Roster is the nodes that count, the oldest first.
	Roster []model.NodeID

	// changing has the members that are being put on the roster or taken off it.
	changing    []model.NodeID
	self        Peer
	rosterIndex model.Index
}

// Peer is how this node stands with one other.
type Peer struct {
	ID       model.NodeID
	Name     string
	Liveness model.Liveness
	// Relay is the node through which it is reached, if the link is not direct.
	Relay model.NodeID
	// Incompatible is set if it speaks a protocol version too far from this node's.
	Incompatible bool

	// Undecided is set while it is silent, and has yet to be given up.
	Undecided bool
	// Up to these indexes of this node's writes it has been fenced: on its present link, with the writes on its disk
	// too, and on any link.
	ReadUpTo, StoredUpTo, EverReadUpTo model.Index
	// Reading is of its clock.
	Reading Reading

	own, linked bool
}

// Observe calls observe with the standing and a view that agree with each other. The standing may be kept.
func (c *Cluster) Observe(observe func(*Standing, *store.View)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.store.Read(func(v *store.View) {
		if index := v.Index(store.KindMember.Topic()); c.standing == nil || c.standing.rosterIndex != index {
			c.standing = c.newStanding(v, index)
		}
		observe(c.standing, v)
	})
}

// Standing returns how this node stands with its peers now.
func (c *Cluster) Standing() (standing *Standing) {
	c.Observe(func(s *Standing, _ *store.View) { standing = s })
	return standing
}

func (c *Cluster) newStanding(v *store.View, rosterIndex model.Index) *Standing {
	var peers []Peer
	for _, p := range c.peers {
		peer := Peer{
			ID: p.id, Name: p.name, Liveness: p.liveness, Incompatible: p.incompatible,
			Undecided: p.undecided, EverReadUpTo: p.everRead, Reading: p.clock,
		}
		if l := p.link; l != nil {
			peer.linked, peer.Relay, peer.ReadUpTo, peer.StoredUpTo = true, l.relay, l.read, l.stored
		}
		peers = append(peers, peer)
	}
	s := NewStanding(c.self, c.stored, peers, v.Roster())
	s.rosterIndex = rosterIndex
	return s
}

// NewStanding returns the standing of a node that has its own writes on disk up to an index. It keeps peers.
func NewStanding(self model.NodeID, stored model.Index, peers []Peer, roster []*model.Member) *Standing {
	const always = ^model.Index(0)
	s := &Standing{Peers: peers, self: Peer{ID: self, own: true, ReadUpTo: always, EverReadUpTo: always, StoredUpTo: stored}}
	for _, member := range roster {
		s.Roster = append(s.Roster, member.Node)
		if member.Change != "" {
			s.changing = append(s.changing, member.Node)
		}
	}
	slices.SortFunc(s.Peers, func(a, b Peer) int { return cmp.Compare(a.ID, b.ID) })
	return s
}

// Node returns the standing with one node, which may be this one.
func (s *Standing) Node(id model.NodeID) Peer {
	if id == s.self.ID {
		return s.self
	}
	at, found := slices.BinarySearchFunc(s.Peers, id, func(p Peer, id model.NodeID) int { return cmp.Compare(p.ID, id) })
	if !found {
		return Peer{ID: id, Liveness: model.Unreachable}
	}
	return s.Peers[at]
}

// Gone reports whether the node is not merely silent for the moment, but given up, or known to have no agent
// that answers.
func (p Peer) Gone() bool { return p.Liveness != model.Reachable && !p.Undecided }

// Read reports whether every node that is reachable, or may be in a moment, has been fenced up to the index.
func (s *Standing) Read(upTo model.Index) bool {
	return !slices.ContainsFunc(s.Peers, func(p Peer) bool { return !p.Gone() && p.ReadUpTo < upTo })
}

// Unread returns a member of the roster that has never been fenced up to the index, preferably the suspect, or "".
func (s *Standing) Unread(upTo model.Index, suspect model.NodeID) (unread model.NodeID) {
	for _, id := range s.Roster {
		if s.Node(id).EverReadUpTo < upTo && (unread == "" || id == suspect) {
			unread = id
		}
	}
	return unread
}
