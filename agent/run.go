package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"caravan/agent/config"
	"caravan/model"
	"caravan/store"
)

// farewellTimeout bounds how long a stopping agent waits for its peers to hear of it.
const farewellTimeout = time.Second

type runner interface {
	Run(ctx context.Context) error
}

// Run runs the node until ctx ends, and leaves its tasks running. An agent runs only once.
//
// It stops in layers: first what decides, then what tells the peers, then what writes to disk.
func (a *Agent) Run(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	stopStore := layer(ctx, fail, a.store.Run)

	network := []func(context.Context) error{a.cluster.Run}
	if gossip := a.parts.Gossip; gossip != nil {
		network = append(network, func(ctx context.Context) error { return gossip.Run(ctx, a.cluster) })
	}
	stopNetwork := layer(ctx, fail, network...)

	work := []func(context.Context) error{
		a.admission.Run, a.data.Run, a.steward.Run, a.monitor.Run, a.collector.Run, a.self.run, a.reportFacts,
		a.endDrains, a.sendAlerts, a.reportDroppedOutput, a.prepareAhead, a.nameDiskUsers, a.stopWhenCutOff, a.keepNetworks, a.runVault,
	}
	for name, driver := range a.parts.Drivers {
		work = append(work, func(ctx context.Context) error { return a.watchDriver(ctx, name, driver) })
		if host, ok := driver.(runner); ok {
			work = append(work, host.Run)
		}
	}
	stopWork := layer(ctx, fail, work...)

	<-ctx.Done()
	err := stopWork()
	a.peerConns.Close()
	a.taskConns.Close()
	a.farewell(ctx)
	return errors.Join(err, stopNetwork(), stopStore(), a.close())
}

// layer runs some parts until stop is called, however ctx ends. If one of them fails, so does the agent.
func layer(ctx context.Context, fail context.CancelCauseFunc, parts ...func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var group errgroup.Group
	for _, run := range parts {
		group.Go(func() error {
			err := run(ctx)
			if err == nil || ctx.Err() != nil && errors.Is(err, context.Canceled) {
				return nil
			}
			fail(err)
			return err
		})
	}
	return func() error {
		cancel()
		return group.Wait()
	}
}

// farewell announces the restart grace, in which stewardship moves but allocs do not.
func (a *Agent) farewell(ctx context.Context) {
	a.self.edit(func(node *model.Node) {
		if node.Phase == model.Serving {
			node.Phase = model.Restarting
		}
	})
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout)
	defer cancel()
	if err := a.cluster.Announce(ctx); err != nil {
		a.log.Debug("not every peer has heard that this agent is stopping", "error", err)
	}
}

// Ready is closed once the tasks that were running when the agent started are managed again.
func (a *Agent) Ready() <-chan struct{} { return a.admission.Adopted() }

// Alive returns nil once the node's main loops have been seen to turn.
func (a *Agent) Alive(ctx context.Context) error {
	if err := a.admission.Alive(ctx); err != nil {
		return fmt.Errorf("admission is stuck: %w", err)
	}
	select {
	case <-a.cluster.Settled():
	default:
		return nil // The steward has yet to begin.
	}
	if err := a.steward.Alive(ctx); err != nil {
		return fmt.Errorf("the steward is stuck: %w", err)
	}
	return nil
}

// PowerOff hands over the services that other nodes take within a deadline, and stops every task, because the
// machine is shutting down. Call it while Run runs, and end Run afterwards.
func (a *Agent) PowerOff(ctx context.Context) {
	a.self.edit(func(node *model.Node) { node.Phase = model.ShuttingDown })
	a.admission.PowerOff(ctx)
}

// Discard kills every task, ends the plugins and undoes every mount, for a node that will not come back. Call it after Run.
func (a *Agent) Discard(ctx context.Context) (err error) {
	os.Remove(markPath(a.ID())) // There may be none, and a reboot removes it too.
	for _, report := range store.Get(a.store, func(v *store.View) []*model.Report { return v.Reports(a.ID()) }) {
		if report.Live() {
			known := store.Get(a.store, func(v *store.View) *model.Alloc { return v.Alloc(report.Alloc) })
			err = errors.Join(err, a.runners.Release(ctx, report.Alloc, known))
		}
	}
	for _, driver := range a.parts.Drivers {
		if host, ok := driver.(interface{ Shutdown(context.Context) error }); ok {
			err = errors.Join(err, host.Shutdown(ctx))
		}
	}
	return err
}

// Reload takes on a new configuration and rereads the key file. It returns the keys whose change needs a restart.
// If it fails, the old configuration stays.
func (a *Agent) Reload(next *config.Config) (waiting []string, err error) {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	cfg, waiting := a.Config().Reload(next)
	keyring, err := cfg.LoadKeyring()
	if err != nil {
		return nil, err
	}
	if err := a.self.describe(cfg); err != nil {
		return nil, err
	}
	if cfg.Vault.Enabled {
		keyring.SigningKey() // so that no task waits for it
	}
	a.settings.Store(&settings{cfg, keyring})
	a.cluster.KeyringChanged()
	a.store.Reseal(keyring)
	a.monitor.Configure(cfg.Thresholds())
	a.collector.Configure(cfg.Client.GC())
	a.steward.StandingChanged()
	if a.parts.Gossip != nil {
		err = a.parts.Gossip.Configure(keyring, cfg.Cluster.Join)
	}
	return waiting, err
}
