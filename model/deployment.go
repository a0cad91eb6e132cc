package model

import "time"

// DeploymentStatus is how far a deployment has come.
type DeploymentStatus string

// The deployment statuses.
const (
	DeploymentRunning    DeploymentStatus = "running"
	DeploymentPaused     DeploymentStatus = "paused"
	DeploymentSuccessful DeploymentStatus = "successful"
	DeploymentFailed     DeploymentStatus = "failed"
	DeploymentCancelled  DeploymentStatus = "cancelled"
)

// Deployment tracks the rollout of one version of a job. The job's steward writes it.
type Deployment struct {
	Stamp

	ID          DeploymentID
	Job         JobKey
	Revision    RevisionID
	Version     uint64
	Status      DeploymentStatus
	Description string
	Groups      []GroupRollout
	Created     time.Time
	Updated     time.Time

	// Digest is that of the version. A later version with the same one, which only differs in its counts,
	// takes over the deployment.
	Digest Digest
	// Term is that of the steward by whose clock the progress deadlines were set.
	Term Term
	// RevertTo is set on a failed deployment that calls for the job to go back to that version.
	RevertTo RevisionID
}

// Active reports whether the deployment has yet to end.
func (d *Deployment) Active() bool {
	return d.Status == DeploymentRunning || d.Status == DeploymentPaused
}

// GroupRollout is one group's part in a deployment.
type GroupRollout struct {
	Group            string
	AutoRevert       bool
	AutoPromote      bool
	Promoted         bool
	ProgressDeadline time.Duration
	ProgressBy       time.Time

	DesiredTotal    int
	DesiredCanaries int
	Canaries        []AllocID
	Placed          int
	Healthy         int
	Unhealthy       int
}
