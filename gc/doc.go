// Package gc decides what to collect and when, and collects it without holding up a start.
//
// Plan, a pure function, picks the alloc folders that go. A Collector observes the node for it, renames what
// it picks into the trash, and deletes that in the background. Retention is the pure policy for records,
// which the steward of each job applies.
package gc
