package wire

import "time"

// SnapshotKeyHeader holds the keys with which to read a snapshot, with spaces between, in place of the cluster's own.
const SnapshotKeyHeader = "X-Caravan-Snapshot-Key"

// Restored says what a snapshot put into the cluster or, in a dry run, would.
type Restored struct {
	// These count what was added or overwritten.
	Jobs       int
	Variables  int
	Shares     int
	Tokens     int
	Namespaces int
	// Taken is zero if the snapshot does not say.
	Taken time.Time
	Items []RestoredItem
}

// RestoredItem is one job, variable, share, token or namespace of a snapshot.
type RestoredItem struct {
	Kind      string
	Namespace string
	Name      string
	Outcome   RestoreOutcome
	// Detail says how the cluster's differs, or why it is not restored.
	Detail string
}

// RestoreOutcome is what a restore does with one thing.
type RestoreOutcome string

// The outcomes.
const (
	RestoreAdded       RestoreOutcome = "added"
	RestoreSame        RestoreOutcome = "same"
	RestoreKept        RestoreOutcome = "kept"
	RestoreOverwritten RestoreOutcome = "overwritten"
	RestoreSkipped     RestoreOutcome = "skipped"
	RestoreFailed      RestoreOutcome = "failed"
)
