package wire

import nomad "github.com/hashicorp/nomad/api"

// JobSummary is Nomad's, with the result of a job that runs allocs itself.
type JobSummary struct {
	*nomad.JobSummary

	Result *Result `json:",omitempty"`
}

// Result says how the work of a job's current version stands.
type Result struct {
	// Since is the version with which the job was last changed or started again. Allocs of earlier ones do not count.
	Since uint64
	// Over is set once nothing more will run unless a person acts.
	Over bool
	// Ready is set if batch work has succeeded, or a service is healthy. Otherwise Reason completes "The job ...".
	Ready  bool
	Reason string
	// Waiting says why some of the work has not started, if any has not. Stuck is set if that is a dependency which has
	// failed or is missing.
	Waiting string
	Stuck   bool
}
