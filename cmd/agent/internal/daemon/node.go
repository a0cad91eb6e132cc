package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"

	"golang.org/x/sync/errgroup"

	"caravan/agent"
	"caravan/agent/config"
	"caravan/api"
	"caravan/api/dns"
	"caravan/drivers/plugin"
	"caravan/model"
	"caravan/store"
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
	for name, settings := range n.Config().Drivers {
		if settings, ok := settings.(plugin.DNSSettings); ok {
			group.Go(func() error { return n.serveContainerDNS(ctx, name, settings) })
		}
	}
	return group.Wait()
}

// serveContainerDNS answers on a driver's bridge once there is one, and follows it if it moves.
func (n *node) serveContainerDNS(ctx context.Context, driver model.DriverName, settings plugin.DNSSettings) error {
	var addr netip.AddrPort
	moved := func(v *store.View) bool {
		now, ok := settings.ResolverAddr(v.Node(n.ID()).Drivers[driver])
		if !ok || now == addr {
			return false
		}
		addr = now
		return true
	}
	for stop := func() {}; ; {
		err := n.Store().Until(ctx, moved, store.KindNode.Topic())
		stop()
		if err != nil {
			return nil
		}
		stop = n.startContainerDNS(ctx, addr)
	}
}

func (n *node) startContainerDNS(ctx context.Context, addr netip.AddrPort) (stop func()) {
	server, err := dns.ListenBridge(n.Store(), addr.Addr())
	if err != nil {
		n.log.Warn("service names will not resolve inside containers", "error", err)
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() { stopped <- server.Run(ctx) }()
	return func() {
		cancel()
		<-stopped
	}
}
