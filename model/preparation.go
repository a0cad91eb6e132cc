package model

// PreparationRequest asks a node to get ready for a slot's next alloc, while the present one still runs: to pull
// its images and fetch its artifacts. The steward lists these in the job's ledger. They take up no room.
type PreparationRequest struct {
	Node     NodeID
	Group    string
	Index    int
	Revision RevisionID
	// Preempts is set if other allocs are to be stopped for it. The node then also waits for its variables and storage.
	Preempts bool `codec:",omitempty"`
}

// Preparation is a node's answer. Only that node writes it.
type Preparation struct {
	Stamp
	Node NodeID
	Slot Slot
	// RunDigest is that of the group's version, so that a new count does not make it start over.
	RunDigest Digest

	Done bool
	// Startable follows Done for a request that preempts, once the alloc would not have to wait for anything.
	Startable bool `codec:",omitempty"`
	Progress  string
	// Failure is why the last try failed. The node tries again, though if it is Final that is unlikely to help.
	Failure string
	Final   bool
}
