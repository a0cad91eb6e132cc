package supervisor

import (
	"context"
	"maps"

	"caravan/drivers/cgroup"
	"caravan/model"
)

// Limits says whether the limits of tasks can be enforced.
type Limits struct {
	Kind    string // "cgroup v1", "cgroup v2" or "none"
	Missing error  // the reason for "none"
}

// TryLimits returns the limits that a supervisor would have, without making one.
func TryLimits(treeName string) Limits {
	// A tree of another name, because closing the driver's own could take it from under a supervisor.
	tree, err := cgroup.Open(treeName + "-trial")
	if err == nil {
		defer tree.Close()
	}
	return limitsOf(tree, err)
}

func limitsOf(tree *cgroup.Tree, missing error) Limits {
	if missing != nil {
		return Limits{Kind: "none", Missing: missing}
	}
	return Limits{Kind: tree.String()}
}

// Status implements [drivers.Driver]. The status never changes.
func (s *Supervisor) Status(ctx context.Context, known model.DriverStatus) (model.DriverStatus, error) {
	if err := await(ctx, s.ready); err != nil {
		return known, err
	}
	now := s.status
	if now.Detected != known.Detected || now.Healthy != known.Healthy ||
		now.Description != known.Description || !maps.Equal(now.Attributes, known.Attributes) {
		return now, nil
	}
	<-ctx.Done()
	return known, ctx.Err()
}
