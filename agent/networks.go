package agent

import (
	"context"

	"golang.org/x/sync/errgroup"

	"caravan/agent/dnsfeed"
	"caravan/drivers/bridge"
	"caravan/drivers/plugin"
)

// keepNetworks looks after the networks of tasks until ctx ends: it gives the catalog to the drivers that resolve service
// names, and puts mapped ports back after a reload of the firewall.
func (a *Agent) keepNetworks(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, driver := range a.parts.Drivers {
		if host, ok := driver.(*plugin.Host); ok {
			group.Go(func() error { return host.ShareCatalog(ctx, dnsfeed.Of(a.store)) })
		}
	}
	if sandboxer, ok := a.parts.Sandboxer.(*bridge.Sandboxer); ok {
		group.Go(func() error { return sandboxer.Run(ctx, a.log) })
	}
	return group.Wait()
}
