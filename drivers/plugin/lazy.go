package plugin

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"caravan/model"
)

// awaitUse returns when the plugin is wanted or ctx has ended.
func (h *Host) awaitUse(ctx context.Context) {
	if !h.dormant(ctx) {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if h.config.Await != nil {
		go func() {
			// After any other error, the driver itself is best placed to say what is wrong.
			if err := h.config.Await(ctx); err == nil || ctx.Err() == nil {
				h.want()
			}
		}()
	}
	select {
	case <-h.wanted:
	case <-ctx.Done():
	}
}

// dormant reports whether a lazy plugin has had no reason to run, for this agent or the one before.
func (h *Host) dormant(ctx context.Context) bool {
	select {
	case <-h.wanted:
		return false
	default:
		// Run may not have looked yet, and a driver or task that is there must never be reported as missing.
		if h.needed(ctx) {
			h.want()
			return false
		}
		_, err := h.connect(ctx, false)
		return errors.Is(err, errAbsent)
	}
}

// needed reports, without waiting, whether a lazy plugin has to run though nothing has called it.
func (h *Host) needed(ctx context.Context) bool {
	if h.config.Await != nil {
		ended, end := context.WithCancel(ctx)
		end()
		return h.config.Await(ended) == nil
	}
	left, err := os.ReadDir(filepath.Join(h.config.Dir, stateDir))
	return len(left) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist)
}

// dormantStatus returns the status of a driver whose plugin has had no reason to run.
func (h *Host) dormantStatus() model.DriverStatus {
	if h.config.Standby != nil {
		return h.config.Standby()
	}
	return model.DriverStatus{Description: "not found on this node"}
}
