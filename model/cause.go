package model

// Cause is why an alloc ended. It, and never an exit code, decides the alloc's status and what comes next.
type Cause string

// The causes.
const (
	CauseFinished      Cause = "finished"
	CauseTaskFailed    Cause = "task failed"
	CauseOutOfMemory   Cause = "out of memory"
	CauseDrained       Cause = "drained"
	CauseDrainDeadline Cause = "drain deadline"
	CauseAllocStopped  Cause = "alloc stopped"
	CauseJobStopped    Cause = "job stopped"
	CauseScaledDown    Cause = "scaled down"
	CauseReplaced      Cause = "replaced"
	CauseTimedOut      Cause = "timed out"
	CauseDuplicate     Cause = "duplicate"
	CauseNodeLost      Cause = "node lost"
	// CauseMoved makes way for the alloc's data to go to another node, or ends an alloc that is not where its data is.
	CauseMoved Cause = "data moved"
	// CauseNoData ends an alloc that cannot have its data on its node.
	CauseNoData Cause = "data unavailable"
	// CausePreempted makes room for more important work.
	CausePreempted Cause = "preempted"
	// CauseInterrupted is a reboot, or an exit whose status cannot be known.
	CauseInterrupted Cause = "interrupted"
)

// Failure reports whether the alloc's own tasks are to blame, so that replacing it spends a reschedule attempt.
func (c Cause) Failure() bool { return c == CauseTaskFailed || c == CauseOutOfMemory }

// Status returns the status of an alloc that ended for this cause.
func (c Cause) Status() AllocStatus {
	switch {
	case c.Failure():
		return AllocFailed
	case c == CauseNodeLost || c == CauseInterrupted:
		return AllocLost
	default:
		return AllocComplete
	}
}
