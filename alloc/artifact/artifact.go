// Package artifact downloads what a task needs before it starts.
package artifact

import (
	"context"
	"errors"
	"time"

	"caravan/model"
)

// Limits bounds one artifact. A zero field stands for its default.
type Limits struct {
	Bytes   int64         // of the download, and again of what it unpacks to
	Files   int           // that an archive unpacks to
	Timeout time.Duration // for all of it
}

// Task says where artifacts go.
type Task struct {
	AllocDir string
	Name     string
	// UID and GID are given the artifacts that say chown. Nil leaves them to the agent's user.
	UID, GID *int
}

// Fetch downloads an artifact, whose strings must be interpolated already. Its errors hold no credentials.
func Fetch(ctx context.Context, spec model.Artifact, task Task, limits Limits) error {
	return errors.ErrUnsupported
}

// Retryable reports whether an error from Fetch may go away if it is called again.
func Retryable(err error) bool { return false }

// Describe returns a source without its credentials, for events and logs.
func Describe(source string) string { return "" }
