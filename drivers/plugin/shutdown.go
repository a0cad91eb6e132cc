package plugin

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"caravan/drivers"
	"caravan/drivers/process"
)

// destroyers bounds how many tasks Shutdown destroys at once.
const destroyers = 16

// Shutdown destroys every task, and returns when the plugin has exited. It is for a node that will not come
// back, and whose allocs are no longer being run. It works before, during or after Run, and ends the host.
func (h *Host) Shutdown(ctx context.Context) error {
	if h.shut.Load() || h.dormant(ctx) {
		h.shut.Store(true)
		return nil
	}
	err := destroyAll(ctx, h)
	s, connectErr := h.connect(ctx, true)
	h.shut.Store(true)
	defer h.disconnect()
	if connectErr != nil {
		return errors.Join(err, connectErr)
	}
	return errors.Join(err, s.dismiss(ctx))
}

func destroyAll(ctx context.Context, driver drivers.Driver) error {
	tasks, err := driver.Tasks(ctx)
	var group errgroup.Group
	group.SetLimit(destroyers)
	for _, id := range tasks {
		group.Go(func() error { return driver.Destroy(ctx, id) })
	}
	return errors.Join(err, group.Wait())
}

func (s *session) dismiss(ctx context.Context) error {
	plugin, err := process.Open(s.welcome.PID)
	if errors.Is(err, process.ErrGone) {
		return nil
	} else if err != nil {
		return err
	}
	defer plugin.Close()
	s.client.Go("Plugin.Retire", None{}, &None{}, nil) // its exit is the answer
	if err := plugin.Wait(ctx); err != nil {
		return fmt.Errorf("waiting for plugin %d to exit: %w", s.welcome.PID, err)
	}
	return nil
}
