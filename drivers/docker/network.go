package docker

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/go-connections/nat"

	"caravan/model"
)

// sandboxed reports whether the container joins its group's namespace. Its own network_mode opts out.
func (p *plan) sandboxed() bool { return p.spec.Sandbox != nil && p.config.NetworkMode == "" }

func (p *plan) setNetwork() error {
	c := p.config
	p.host.NetworkMode = container.NetworkMode(c.NetworkMode)
	ports, err := p.ports()
	if err != nil {
		return err
	}
	if p.sandboxed() {
		return p.joinSandbox()
	}
	if mode := p.host.NetworkMode; !mode.IsHost() && !mode.IsNone() && !mode.IsContainer() {
		p.container.ExposedPorts, p.host.PortBindings = publish(ports)
		p.setPortMap(ports)
	}
	p.container.Hostname, p.host.ExtraHosts = c.Hostname, c.ExtraHosts
	if len(c.NetworkAliases) == 0 && c.IPv4Address == "" && c.IPv6Address == "" {
		return nil
	}
	if c.NetworkMode == "" || !p.host.NetworkMode.IsUserDefined() {
		return errors.New("network_aliases, ipv4_address and ipv6_address need a network_mode that names a Docker network of your own")
	}
	p.network.EndpointsConfig = map[string]*network.EndpointSettings{c.NetworkMode: {
		Aliases:    c.NetworkAliases,
		IPAMConfig: &network.EndpointIPAMConfig{IPv4Address: c.IPv4Address, IPv6Address: c.IPv6Address},
	}}
	return nil
}

// setMACAddress puts the address where the engine reads it. Each kind ignores or refuses the other place.
func (p *plan) setMACAddress(apiVersion string) {
	address := p.config.MACAddress
	if address == "" {
		return
	}
	if versions.LessThan(apiVersion, "1.44") {
		p.container.MacAddress = address //nolint:staticcheck // only for those engines
		return
	}
	if mode := p.host.NetworkMode; mode == "" || mode.IsDefault() {
		p.host.NetworkMode = network.NetworkBridge
	}
	name := string(p.host.NetworkMode)
	endpoint := cmp.Or(p.network.EndpointsConfig[name], &network.EndpointSettings{})
	endpoint.MacAddress = address
	p.network.EndpointsConfig = map[string]*network.EndpointSettings{name: endpoint}
}

func (p *plan) joinSandbox() error {
	c := p.config
	switch {
	case p.spec.Sandbox.Container == "":
		return errors.New("a container can join only a network namespace that Docker made")
	case c.Hostname != "":
		return errors.New("hostname cannot be set for one task of a group that shares a network: set it in the group's network block")
	case c.MACAddress != "" || c.IPv4Address != "" || c.IPv6Address != "" || len(c.NetworkAliases) > 0 || len(c.PortMap) > 0:
		return errors.New("mac_address, ipv4_address, ipv6_address, network_aliases and port_map cannot be set in a group that shares a network")
	}
	p.host.NetworkMode = container.NetworkMode("container:" + p.spec.Sandbox.Container)
	return nil
}

// ports returns those that the config names, and those of the task's own resources, with port_map applied.
func (p *plan) ports() ([]model.PortBinding, error) {
	named := slices.AppendSeq(slices.Clone(p.config.Ports), maps.Keys(p.config.PortMap))
	var ports []model.PortBinding
	for _, port := range p.spec.Ports {
		if port.Task == p.spec.ID.Name || port.Task == "" && slices.Contains(named, port.Label) {
			if to := p.config.PortMap[port.Label]; to > 0 {
				port.To = to
			}
			ports = append(ports, port)
		}
	}
	for _, label := range p.config.Ports {
		if !slices.ContainsFunc(ports, func(port model.PortBinding) bool { return port.Label == label }) {
			return nil, fmt.Errorf("ports names %q, which the group's network block does not declare", label)
		}
	}
	return ports, nil
}

func (p *plan) setPortMap(ports []model.PortBinding) {
	p.portMap = map[string]int{}
	maps.Copy(p.portMap, p.config.PortMap)
	for _, port := range ports {
		p.portMap[port.Label] = port.Inside()
	}
	for label, port := range p.config.PortMap {
		name := "NOMAD_PORT_" + strings.ReplaceAll(label, "-", "_") + "="
		p.container.Env = slices.DeleteFunc(p.container.Env, func(entry string) bool { return strings.HasPrefix(entry, name) })
		p.container.Env = append(p.container.Env, name+strconv.Itoa(port))
	}
}

// publish maps ports for both TCP and UDP, since a job does not say which it speaks.
func publish(ports []model.PortBinding) (nat.PortSet, nat.PortMap) {
	exposed, bound := nat.PortSet{}, nat.PortMap{}
	for _, port := range ports {
		binding := nat.PortBinding{HostPort: strconv.Itoa(port.Port)}
		if port.IP.IsValid() {
			binding.HostIP = port.IP.String()
		}
		for _, protocol := range []string{"/tcp", "/udp"} {
			inner := nat.Port(strconv.Itoa(port.Inside()) + protocol)
			exposed[inner] = struct{}{}
			bound[inner] = append(bound[inner], binding)
		}
	}
	return exposed, bound
}
