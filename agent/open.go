package agent

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"caravan/agent/config"
	"caravan/cluster"
	"caravan/drivers"
	"caravan/drivers/bridge"
	"caravan/drivers/builtin"
	"caravan/drivers/plugin"
	"caravan/gc"
	"caravan/health"
	"caravan/model"
	"caravan/storage/mounts"
	"caravan/store"
)

// Open assembles a node on this machine: it takes the data folder and binds the ports for peers.
func Open(cfg *config.Config, log *slog.Logger) (a *Agent, err error) {
	keyring, err := cfg.LoadKeyring()
	if err != nil {
		return nil, err
	}
	current := new(atomic.Pointer[settings])
	current.Store(&settings{cfg, keyring})

	var undo []func() error
	defer func() {
		for i := len(undo) - 1; err != nil && i >= 0; i-- {
			undo[i]() //nolint:errcheck // The first error is the one to report.
		}
	}()
	folder, err := lockDataDir(cfg.DataDir)
	if err != nil {
		return nil, err
	}
	undo = append(undo, folder.Close)
	parts, err := hostParts(cfg, log)
	if err != nil {
		return nil, err
	}
	release := folder.Close
	if mark, err := store.OpenMarkFile(markPath(parts.ID)); err == nil {
		undo = append(undo, mark.Close)
		parts.Mark, release = mark, func() error { return errors.Join(mark.Close(), folder.Close()) }
	} else {
		log.Debug("each start of this agent adds 16 bytes to the cluster's state", "error", err)
	}

	bind := cfg.BindAddr.Value()
	advertise, err := advertised(cfg)
	if err != nil {
		return nil, err
	}
	network, err := cluster.Listen(netip.AddrPortFrom(bind, cfg.Ports.Peers), func() *cluster.Keyring { return current.Load().keyring })
	if err != nil {
		return nil, fmt.Errorf("%w; change bind_addr or ports.rpc, or stop what holds the port", err)
	}
	undo = append(undo, network.Close)
	parts.Network, parts.PeerAddr = network, netip.AddrPortFrom(advertise, network.Port())
	parts.Gossip, err = cluster.ListenGossip(netip.AddrPortFrom(bind, cfg.Ports.Gossip), advertise, log)
	if err != nil {
		return nil, fmt.Errorf("%w; change ports.serf, or stop what holds the port", err)
	}
	undo = append(undo, parts.Gossip.Close)
	if err := parts.Gossip.Configure(keyring, cfg.Cluster.Join); err != nil {
		return nil, err
	}

	a, err = assemble(current, parts, log)
	if err != nil {
		return nil, err
	}
	a.close = release
	return a, nil
}

// Close frees what Open took, for an agent that is not going to run.
func (a *Agent) Close() error {
	return errors.Join(a.parts.Network.Close(), a.parts.Gossip.Close(), a.parts.Disk.Close(), a.close())
}

// advertised returns the address that peers are told to connect to.
func advertised(cfg *config.Config) (netip.Addr, error) {
	if cfg.AdvertiseAddr != "" {
		return cfg.AdvertiseAddr.Value(), nil
	}
	if bind := cfg.BindAddr.Value(); !bind.IsUnspecified() {
		return bind, nil
	}
	addr, err := health.Address(cfg.Client.NetworkInterface, netip.Prefix{})
	if err != nil {
		return addr, fmt.Errorf("cannot tell which address peers should use: %w; set bind_addr", err)
	}
	return addr, nil
}

// hostParts returns the parts that the machine supplies, apart from its network.
func hostParts(cfg *config.Config, log *slog.Logger) (Parts, error) {
	parts := Parts{
		Disk:      store.NewBolt(filepath.Join(cfg.DataDir, "state.db")),
		Drivers:   map[model.DriverName]drivers.Driver{},
		Sandboxer: bridge.New(filepath.Join(cfg.DataDir, "netns")),
		Sample:    health.HostSampler(cfg.DataDir), DiskUse: gc.HostDisk(cfg.DataDir),
		Inspect: mounts.Inspect, PortFree: portFree, Root: os.Geteuid() == 0, Now: time.Now,
	}
	machine, err := fingerprint(cfg)
	if err != nil {
		return parts, err
	}
	parts.BootID, parts.Describe = machine.BootID, describer(cfg, machine)
	parts.ID, parts.Secret, parts.Known, err = identify(cfg.DataDir)
	if err != nil {
		return parts, err
	}
	node := plugin.Node{ID: parts.ID, CoreMHz: machine.Total.CPU / max(machine.Total.Cores, 1), ChrootEnv: cfg.Client.ChrootEnv}
	node.Private, err = cfg.PrivatePaths()
	if err != nil {
		return parts, err
	}
	for name, settings := range cfg.Drivers {
		launch := settings.Plugin(node)
		launch.Name, launch.Dir, launch.Log = name, filepath.Join(cfg.DataDir, "plugins", string(name)), log
		parts.Drivers[name] = plugin.NewHost(launch)
	}
	return parts, nil
}

// ServePlugin is the main function of a driver's process. A program that opens an agent must call it, and exit, when
// it is started with plugin.Verb as its first argument.
func ServePlugin() error { return plugin.Serve(builtin.Drivers()...) }

func portFree(addr netip.AddrPort) bool {
	tcp, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr))
	if err != nil {
		// A port that this user may not bind, or an address that is down, is the task's to find out about.
		return !errors.Is(err, syscall.EADDRINUSE)
	}
	tcp.Close()
	return true
}
