package docker

import (
	"context"
	"fmt"

	cerrdefs "github.com/containerd/errdefs"

	"caravan/drivers"
)

// Freeze pauses the task's container.
func (d *Driver) Freeze(ctx context.Context, id drivers.TaskID) error {
	return d.setPaused(ctx, id, true)
}

// Thaw lets the task's container go on.
func (d *Driver) Thaw(ctx context.Context, id drivers.TaskID) error {
	return d.setPaused(ctx, id, false)
}

func (d *Driver) setPaused(ctx context.Context, id drivers.TaskID, paused bool) error {
	t, err := d.task(id)
	if err != nil {
		return err
	}
	e, err := d.awaitEngine(ctx)
	if err != nil {
		return err
	}
	container := t.record().Container
	found, err := e.ContainerInspect(ctx, container)
	switch {
	case cerrdefs.IsNotFound(err), err == nil && (!found.State.Running || found.State.Paused == paused):
		return nil
	case err != nil:
	case paused:
		// A request that is given up on may yet take effect, and would then do so after the thaw.
		err = e.ContainerPause(context.WithoutCancel(ctx), container)
	default:
		err = e.ContainerUnpause(ctx, container)
	}
	if err != nil {
		return fmt.Errorf("container %s: %w", containerName(id), err)
	}
	return nil
}
