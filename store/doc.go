// Package store holds a node's copy of the cluster's state: an indexed view in memory that serves every read,
// kept on disk by group commit, and merged with other nodes' copies by rules that need no coordination.
//
// A write is visible at once and durable shortly after; whoever must not act before it is durable calls Sync.
// That a write can thus reach a peer and be lost here is harmless, because a node that may have lost a write goes on
// as a new Writer.
package store
