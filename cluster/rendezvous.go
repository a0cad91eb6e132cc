package cluster

import (
	"crypto/sha256"
	"encoding/binary"

	"caravan/model"
)

// Score is a node's rendezvous hash for a subject. Every node works out the same scores, and one node's coming or
// going changes the best node for no subject but its own.
func Score(subject string, node model.NodeID) uint32 {
	sum := sha256.Sum256([]byte(subject + "\x00" + string(node)))
	return binary.BigEndian.Uint32(sum[:])
}

// Best returns the node with the highest score among those that qualify, or "".
func Best(subject string, nodes []*model.NodeState, qualifies func(*model.NodeState) bool) model.NodeID {
	var best model.NodeID
	var highest uint32
	for _, node := range nodes {
		if !qualifies(node) {
			continue
		}
		if score := Score(subject, node.ID); best == "" || score > highest || score == highest && node.ID < best {
			best, highest = node.ID, score
		}
	}
	return best
}
