package api

import (
	"net/http"

	"caravan/api/internal/call"
	"caravan/api/wire"
)

// snapshotHandlers save and restore snapshots.
type snapshotHandlers struct{ *backend }

// maxSnapshot is the size in bytes of the largest snapshot that can be restored.
const maxSnapshot = 256 << 20

func (h snapshotHandlers) saveSnapshot(c *call.Call) error {
	c.SetIndex(h.index())
	return c.Send(http.StatusOK, call.Binary, h.agent.Snapshot())
}

func (h snapshotHandlers) restoreSnapshot(c *call.Call) error {
	snapshot, err := c.Body(maxSnapshot)
	if err != nil {
		return err
	}
	restored, err := h.agent.Restore(c.Context(), snapshot)
	if err != nil {
		return err
	}
	return h.written(c, wire.Restored(restored))
}
