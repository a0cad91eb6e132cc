package daemon

import (
	"context"
	"errors"
	"log/slog"

	"golang.org/x/sync/errgroup"

	"caravan/agent"
	"caravan/agent/config"
	"caravan/api"
)

// node is an agent with its API.
type node struct {
	*agent.Agent

	api *api.Server
	log *slog.Logger
}

// openNode takes the data folder and every port, or none of them.
func openNode(cfg *config.Config, log *slog.Logger) (*node, error) {
	a, err := agent.Open(cfg, log)
	if err != nil {
		return nil, err
	}
	server := api.New(a, log)
	if err := server.Listen(); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return &node{a, server, log}, nil
}

// run serves until ctx ends.
func (n *node) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return n.Run(ctx) })
	group.Go(func() error { return n.api.Run(ctx) })
	return group.Wait()
}
