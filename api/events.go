package api

import (
	"caravan/api/internal/call"
	"caravan/api/internal/events"
	"caravan/model"
)

// eventHandlers stream events.
type eventHandlers struct{ *backend }

func (h eventHandlers) streamEvents(c *call.Call) error {
	since := model.Index(c.Number("index"))
	interest, err := events.ParseInterest(c.Texts("topic"), c.Caller, c.Namespace())
	if err != nil {
		return err
	}
	if err := c.Err(); err != nil {
		return err
	}
	feed := h.events.Subscribe(interest, since)
	defer feed.Close()
	return c.Frames(func(stream *call.Stream) error {
		for {
			batch, err := feed.Next(c.Context())
			if err != nil {
				return err
			}
			if err := stream.SendLong(batch.Write); err != nil {
				return err
			}
		}
	})
}
