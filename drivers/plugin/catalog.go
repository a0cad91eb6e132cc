package plugin

import (
	"context"

	"caravan/internal/servicedns"
)

// Resolver is a driver that answers its tasks' lookups of service names itself, so that they work while the agent is away.
type Resolver interface {
	// UpdateCatalog changes the driver's copy of the service catalog.
	UpdateCatalog(update servicedns.Update)
}

// ShareCatalog keeps a [Resolver]'s catalog up to date until ctx ends. Each new plugin gets all of it. It launches none.
func (h *Host) ShareCatalog(ctx context.Context, feed servicedns.Feed) error {
	for h.config.Resolves {
		select {
		case <-h.greeted:
			h.session.Load().shareCatalog(ctx, feed)
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

// shareCatalog returns when the session or ctx ends.
func (s *session) shareCatalog(ctx context.Context, feed servicedns.Feed) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		select {
		case <-s.conn.closed:
		case <-ctx.Done():
		}
	}()
	// An update fails only with its session, and the next session starts over.
	_ = feed(ctx, func(update servicedns.Update) error {
		_, err := send[None](ctx, s, "UpdateCatalog", s.nextCall(), update)
		return err
	})
}

func (s *service) UpdateCatalog(r Request[servicedns.Update], _ *Reply[None]) error {
	if resolver, ok := s.driver.(Resolver); ok {
		resolver.UpdateCatalog(r.Args)
	}
	return nil
}
