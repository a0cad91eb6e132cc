package api

import (
	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/api/internal/events"
	"caravan/model"
)

// eventHandlers stream events.
type eventHandlers struct{ *backend }

func (h eventHandlers) streamEvents(c *call.Call) error {
	since := model.Index(c.Number("index"))
	interest, err := events.ParseInterest(c.Texts("topic"))
	if err != nil {
		return err
	}
	if err := c.Err(); err != nil {
		return err
	}
	if !interest.OnlyServices() {
		if err := c.Caller.Authorize(access.ReadJobs, c.Namespace()); err != nil {
			return err
		}
	}
	feed := events.Subscribe(h.store, events.Options{
		Interest: interest, Since: since, Covers: c.Covers, Passwords: c.Caller.SeesPasswords(), Now: h.agent.Now,
	})
	defer feed.Close()
	return c.Frames(func(stream *call.Stream) error {
		for {
			batch, err := feed.Next(c.Context())
			if err != nil {
				return err
			}
			if err := stream.Send(batch); err != nil {
				return err
			}
		}
	})
}
