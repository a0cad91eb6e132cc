package api

import (
	"caravan/api/internal/call"
	"caravan/api/internal/events"
	"caravan/model"
)

func (s *Server) streamEvents(c *call.Call) error {
	since := model.Index(c.Number("index"))
	interest, err := events.ParseInterest(c.Texts("topic"))
	if err != nil {
		return err
	}
	if err := c.Err(); err != nil {
		return err
	}
	if !interest.OnlyServices() {
		if err := c.Caller.Need(model.ReadOnly); err != nil {
			return err
		}
	}
	feed := events.Subscribe(s.store, events.Options{
		Interest: interest, Since: since, Covers: c.Covers, Passwords: c.Caller.SeesPasswords(), Now: s.agent.Now,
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
