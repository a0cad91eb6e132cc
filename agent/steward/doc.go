// Package steward reconciles the jobs that a node looks after, and carries out the requests that change jobs and
// variables.
//
// All decisions are made by a state machine (machine.go). An event goes in, and writes and effects come out. It has no
// store, clock or lock, so the transcripts in testdata replay exactly. [Steward] is the loop around it, which reads
// the clocks, stores the writes and talks to peers.
//
// The machine's parts each have a file: who is in charge (term.go), what needs a majority (claim.go), requests
// (execute.go, receipt.go), which job is next (news.go, agenda.go), planning (pass.go), ticks (tick.go), yielding to
// more important work (yield.go), waiting for other jobs (dependency.go) or for a turn (queue.go), throttling
// (throttle.go), and deleting old records (collect.go, sweep.go).
package steward
