package agent

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"

	"caravan/agent/config"
	"caravan/health"
	"caravan/model"
)

// nomadVersion is the release of Nomad whose job files and API Caravan follows. Job files constrain on it.
const nomadVersion = "1.11.3"

func fingerprint(cfg *config.Config) (*health.Machine, error) {
	client := cfg.Client
	return health.Fingerprint(cfg.DataDir, health.Overrides{
		Interface: client.NetworkInterface, CPU: client.CPUTotal, MemoryMB: client.MemoryTotalMB, DiskMB: client.DiskTotalMB,
	})
}

// describer returns [Parts.Describe] for this machine, as it was found under the configuration that the agent starts
// with. A reload looks at the machine again.
func describer(first *config.Config, found *health.Machine) func(*config.Config, *model.Node) error {
	return func(cfg *config.Config, node *model.Node) (err error) {
		machine := found
		if cfg != first {
			if machine, err = fingerprint(cfg); err != nil {
				return err
			}
		}
		return describeMachine(machine, cfg, node)
	}
}

// describeMachine fills in what a machine is and has.
func describeMachine(machine *health.Machine, cfg *config.Config, node *model.Node) (err error) {
	node.Attributes, node.Total = maps.Clone(machine.Attributes), machine.Total
	node.Attributes["caravan.version"] = node.Version
	if node.Attributes["unique.caravan.executable"], err = os.Executable(); err != nil {
		return err
	}
	node.Attributes["nomad.version"] = nomadVersion
	node.Attributes["nomad.service_discovery"] = "true"
	node.Attributes["unique.advertise.address"] = node.PeerAddr.String()

	reserved := cfg.Client.Reserved.Cores.Value()
	node.CoreIDs = slices.DeleteFunc(slices.Clone(machine.CoreIDs), func(core int) bool {
		return slices.ContainsFunc(reserved, func(r model.PortRange) bool { return r.Contains(core) })
	})
	node.Reserved.Cores = len(machine.CoreIDs) - len(node.CoreIDs)
	node.Reserved.CPU = max(node.Reserved.CPU, node.Reserved.Cores*node.Total.CPU/max(node.Total.Cores, 1))

	node.HostNetworks = map[string]netip.Addr{model.DefaultHostNetwork: machine.Address}
	if bind := cfg.BindAddr.Value(); cfg.Client.NetworkInterface == "" && !bind.IsUnspecified() {
		// The address that was chosen for peers is the one at which they can reach tasks too.
		node.HostNetworks[model.DefaultHostNetwork] = bind
	}
	node.MoreAddresses = map[string][]netip.Addr{}
	for _, network := range cfg.Client.HostNetworks {
		within, _ := netip.ParsePrefix(network.CIDR)
		// An interface that is not up, such as a VPN's, keeps only its own work off the node.
		if addrs, err := health.Addresses(network.Interface, within); err == nil {
			node.HostNetworks[network.Name], node.MoreAddresses[network.Name] = addrs[0], addrs[1:]
		}
	}

	node.HostVolumes = map[string]model.HostVolume{}
	for _, volume := range cfg.Client.HostVolumes {
		if _, err := os.Stat(volume.Path); err != nil {
			return fmt.Errorf("client.host_volume %q: %w", volume.Name, err)
		}
		node.HostVolumes[volume.Name] = model.HostVolume{Path: volume.Path, ReadOnly: volume.ReadOnly, Shared: volume.Shared}
	}
	return nil
}
