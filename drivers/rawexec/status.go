package rawexec

import (
	"context"
	"maps"

	"caravan/drivers/rawexec/cgroup"
	"caravan/model"
)

// Status returns the status that a driver with these options would have, without making one.
func (o Options) Status() model.DriverStatus {
	// A tree of another name, because closing the node's own could take it from under a driver.
	tree, noLimits := cgroup.Open(o.Node + "-trial")
	if noLimits == nil {
		defer tree.Close()
	}
	return describe(o.Settings.enabled(), tree, noLimits)
}

func describe(enabled bool, tree *cgroup.Tree, noLimits error) model.DriverStatus {
	if !enabled {
		return model.DriverStatus{Description: "disabled in the agent's config"}
	}
	description, limits := "Healthy", "none"
	if noLimits == nil {
		limits = tree.String()
	} else {
		description = "memory and CPU limits are not enforced: " + noLimits.Error()
	}
	return model.DriverStatus{Detected: true, Healthy: true, Description: description, Attributes: map[string]string{
		"driver.raw_exec": "1", "driver.raw_exec.limits": limits,
	}}
}

// Status implements [drivers.Driver]. The status never changes.
func (d *Driver) Status(ctx context.Context, known model.DriverStatus) (model.DriverStatus, error) {
	if err := await(ctx, d.ready); err != nil {
		return known, err
	}
	if s := d.status; s.Detected != known.Detected || s.Healthy != known.Healthy ||
		s.Description != known.Description || !maps.Equal(s.Attributes, known.Attributes) {
		return s, nil
	}
	<-ctx.Done()
	return known, ctx.Err()
}
