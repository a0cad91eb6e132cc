// Package cluster connects a node to its peers: it finds them by gossip, keeps one multiplexed connection to
// each, decides which are reachable, replicates the store, and tells whether a majority has stored a write.
//
// Three exchanges keep the stores alike. A node pushes its own writes to every peer as it makes them. It pulls
// from a peer what it finds to be missing. And it can ask a peer to confirm that its writes are on disk there. A
// confirmation followed by a pull is a fence: the peer has stored the node's word, and the node has read all that
// the peer knew by then. Terms and claims rest on fences alone.
package cluster
