package api

import (
	"net/http"

	"caravan/api/internal/call"
	"caravan/api/wire"
)

// maxSnapshot is the size in bytes of the largest snapshot that can be restored.
const maxSnapshot = 256 << 20

func (s *Server) saveSnapshot(c *call.Call) error {
	c.SetIndex(s.index())
	return c.Send(http.StatusOK, call.Binary, s.agent.Snapshot())
}

func (s *Server) restoreSnapshot(c *call.Call) error {
	snapshot, err := c.Body(maxSnapshot)
	if err != nil {
		return err
	}
	restored, err := s.agent.Restore(c.Context(), snapshot)
	if err != nil {
		return err
	}
	return s.written(c, wire.Restored(restored))
}
