package problem

import (
	"slices"
	"time"

	"caravan/health"
	"caravan/model"
)

// The codes of problems. Those of a node's conditions are codes too.
const (
	WorkHeld         model.ProblemCode = "work-held"
	DataAwaited      model.ProblemCode = "data-awaited"
	TickHeld         model.ProblemCode = "tick-held"
	NodeUnreachable  model.ProblemCode = "node-unreachable"
	NoMajority       model.ProblemCode = "no-majority"
	WriteLost        model.ProblemCode = "write-lost"
	DataOutranked    model.ProblemCode = "data-outranked"
	OutOfMemory      model.ProblemCode = "out-of-memory"
	CrashLoop        model.ProblemCode = "crash-loop"
	BelowCount       model.ProblemCode = "below-count"
	CheckFailing     model.ProblemCode = "check-failing"
	RestartHeld      model.ProblemCode = "restart-held"
	RolloutFailed    model.ProblemCode = "rollout-failed"
	RolloutReverted  model.ProblemCode = "rollout-reverted"
	BatchFailed      model.ProblemCode = "batch-failed"
	BatchTimedOut    model.ProblemCode = "batch-timed-out"
	BatchCutShort    model.ProblemCode = "batch-cut-short"
	DependencyFailed model.ProblemCode = "dependency-failed"
	TickMissed       model.ProblemCode = "tick-missed"
	Unplaced         model.ProblemCode = "unplaced"
	StorageAwaited   model.ProblemCode = "storage-awaited"
	ValueAwaited     model.ProblemCode = "value-awaited"
	ShareAwaited     model.ProblemCode = "share-awaited"
	VaultAwaited     model.ProblemCode = "vault-awaited"
	NoEligibleNode   model.ProblemCode = "no-eligible-node"
	OutputDropped    model.ProblemCode = "output-dropped"
	ReceiverFailing  model.ProblemCode = "receiver-failing"
)

// declaration is what all problems of one code have in common.
type declaration struct {
	code     model.ProblemCode
	critical bool
	// wait is how long the problem must have lasted before an alert is sent, so that what mends itself pages nobody.
	wait time.Duration
	// In the remedy JOB and NAME stand for the subject, PROBLEM for the problem's ID, and PART for the ID of its part.
	remedy string
}

// nodeGone is how long a node may be silent before somebody is told. An upgrade of its agent takes less.
const nodeGone = 30 * time.Second

// declarations is constant. The worst come first.
var declarations = [...]declaration{
	{WorkHeld, true, nodeGone, "Bring the missing nodes back; `agent job why JOB` names the command that lets the work go on without them."},
	{DataAwaited, true, nodeGone, "Bring back the node that has the data; `agent job why JOB` names the command that lets the work go on without it."},
	{TickHeld, true, nodeGone, "Mend what the cause names; the latest tick then fires."},
	{NodeUnreachable, false, nodeGone, "Check its machine, its agent and its network. If it is gone for good, run `agent node forget NAME`."},
	{NoMajority, false, nodeGone, "Restore the network, or run `agent node forget` for each node that is gone for good."},
	{WriteLost, false, 0, "`agent problem value PROBLEM` prints what was written. `agent problem ack PROBLEM` deletes it."},
	{DataOutranked, false, 0, "Look at it with `agent volume status PART`, and then delete it with `agent volume delete`."},
	{OutOfMemory, false, 0, "Raise the task's `memory` or `memory_max`, or find what makes it grow."},
	{CrashLoop, false, 30 * time.Second, "Read `agent job logs -stderr JOB`, and mend the task or revert the job."},
	{BelowCount, false, time.Minute, "`agent job why JOB` says what happened, and when the next attempt is."},
	{CheckFailing, false, time.Minute, "Read `agent job logs JOB`, and mend the service or its check."},
	{RestartHeld, false, 30 * time.Second, "Mend the variable or secret that has changed; the restarts then go on by themselves. `agent job logs JOB` may say what is wrong."},
	{RolloutFailed, false, 0, "Submit a mended version, or go back with `agent job revert`."},
	{RolloutReverted, false, 0, "Submit a mended version, or run `agent problem ack PROBLEM`."},
	{BatchFailed, false, 0, "Mend it and run it again, or run `agent problem ack PROBLEM`."},
	{BatchTimedOut, false, 0, "Raise `max_run_duration` and run it again, or run `agent problem ack PROBLEM`."},
	{BatchCutShort, false, 0, "Run it again, or run `agent problem ack PROBLEM`."},
	{DependencyFailed, false, time.Minute, "Submit or mend what it waits for, or take that out of `caravan_after`; the work then starts by itself."},
	{TickMissed, false, 0, "Launch it with `agent job periodic force JOB` if the work is still needed. It clears with the next tick."},
	{Unplaced, false, 2 * time.Minute, "`agent job why JOB` says what would make it fit on each node."},
	{StorageAwaited, false, time.Minute, "Mend the storage on that node; the work then starts by itself."},
	{ValueAwaited, false, time.Minute, "Supply what is missing; the task then starts by itself."},
	{ShareAwaited, false, time.Minute, "Let the job read the variable with `agent var share`."},
	{VaultAwaited, false, time.Minute, "Unseal Vault, or mend the role that the task logs in with."},
	{NoEligibleNode, false, 5 * time.Minute, "Run `agent node eligibility -enable` for a node, or end a drain."},
	{OutputDropped, false, 0, "See that the node's disk keeps some room, and run `agent problem ack PROBLEM`."},
	{ReceiverFailing, false, time.Minute, "Try it with `agent alert test NAME`, and add it again if its URL has changed."},
}

func declarationOf(code model.ProblemCode) (declaration, bool) {
	at := slices.IndexFunc(declarations[:], func(d declaration) bool { return d.code == code })
	if at < 0 {
		return declaration{}, false
	}
	return declarations[at], true
}

// Wait returns how long a problem must have lasted before an alert is sent.
func Wait(p model.Problem) time.Duration {
	if declared, ok := declarationOf(p.Code); ok {
		return declared.wait
	}
	switch model.ConditionCode(p.Code) {
	case health.GCBacklog, health.StartQueue, health.IOStall, health.MemoryStall, health.StoreSlow, health.PeersIncompatible:
		return 10 * time.Minute // a burst of work or an upgrade brings these about, and they pass
	default:
		return nodeGone
	}
}
