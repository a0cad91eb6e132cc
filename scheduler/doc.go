// Package scheduler decides what runs where. It is pure: it does no I/O, reads no clock and draws no
// randomness but from a seed in its input, and the order of its input never matters.
//
// A job's steward calls [Reconcile] whenever something changes, and stores the [Plan]. A node calls [Admit] on
// each offer, which runs the same feasibility code on the node's true state. [Preview] and [Why] are Reconcile
// with its reasons kept.
//
// The unit of reasoning is the slot: one index of a group or, for system and sysbatch jobs, one node. A slot has
// a head, the latest alloc to have held it, whose fate says what the slot is owed; and at most one keeper, the
// alloc that serves it now.
package scheduler
