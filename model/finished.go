package model

// FinishedWork is the part of a batch or sysbatch job that was over when a snapshot was taken. A snapshot holds no
// allocs, so without this a restored job would do that work again.
type FinishedWork struct {
	// Run is the one in which the work counts as done. A job that is changed or started again does all of it anew.
	Run uint64
	// Indexes has, for each group of a batch job, those that are over, in rising order.
	Indexes map[string][]int
	// Nodes has, for each group of a sysbatch job, the names of the nodes on which it is over.
	Nodes map[string][]string
	// Failed has the groups in which some of that work did not succeed.
	Failed []string
	// Everywhere is set for a sysbatch job that had nothing left to do.
	Everywhere bool
}
