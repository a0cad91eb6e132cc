package docker

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/network"
	"github.com/miekg/dns"

	"caravan/drivers"
	"caravan/model"
)

// connect completes a plan with the parts of its network that depend on the moment.
func (d *Driver) connect(ctx context.Context, e *engine, p *plan) error {
	c, group := p.config, valueOf(p.spec.DNS)
	want := model.DNS{
		Servers:  firstOf(c.DNSServers, group.Servers),
		Searches: firstOf(c.DNSSearchDomains, group.Searches),
		Options:  firstOf(c.DNSOptions, group.Options),
	}
	if p.sandboxed() {
		return d.enterSandbox(ctx, e, p, want)
	}
	if len(want.Servers) == 0 && reachesHost(ctx, e, p) {
		want.Servers = e.resolvers
	}
	p.asker = e.askerWith(want.Servers, asker{Namespace: p.spec.Job.Namespace, HostNetwork: p.host.NetworkMode.IsHost()})
	p.setMACAddress(e.ClientVersion())
	p.host.DNS, p.host.DNSSearch, p.host.DNSOptions = want.Servers, want.Searches, want.Options
	return nil
}

// enterSandbox gives a container its own resolv.conf and hosts where its config differs from its group's. The
// engine takes no such settings for a container that joins another's namespace.
func (d *Driver) enterSandbox(ctx context.Context, e *engine, p *plan, want model.DNS) error {
	holder, err := startHolder(ctx, e, p.spec.Sandbox.Container)
	if err != nil {
		return err
	}
	files, c := map[string]string{}, p.config
	p.asker = e.askerWith(firstOf(want.Servers, holder.HostConfig.DNS), asker{Namespace: p.spec.Job.Namespace, Shared: addressOf(holder, false)})
	access := "rw" // as the engine's own files are
	if c.ReadonlyRootfs {
		access = "ro"
	}
	if len(c.DNSServers)+len(c.DNSSearchDomains)+len(c.DNSOptions) > 0 {
		want.Servers = firstOf(want.Servers, holder.HostConfig.DNS, hostResolvers())
		files["resolv.conf"] = drivers.ResolvConf(want)
	}
	if len(c.ExtraHosts) > 0 {
		entries := []string{"localhost:127.0.0.1", "localhost:::1"}
		if address := addressOf(holder, false); address.IsValid() {
			entries = append(entries, holder.Config.Hostname+":"+address.String())
		}
		files["hosts"] = hostsFile(append(entries, c.ExtraHosts...), e.gateway)
	}
	for name, text := range files {
		path := filepath.Join(d.taskDir(p.spec.ID), name)
		if err := errors.Join(os.WriteFile(path, []byte(text), 0o644), p.giveToRoot(os.Lchown, path)); err != nil {
			return err
		}
		if err := p.bind(path, "/etc/"+name, access, d.settings.volumes.SELinuxLabel); err != nil {
			return err
		}
	}
	return nil
}

// reachesHost reports whether the container has a resolv.conf of its own and a way to the host.
func reachesHost(ctx context.Context, e *engine, p *plan) bool {
	switch mode := p.host.NetworkMode; {
	case mode == "", mode.IsDefault(), mode.IsBridge(), mode.IsHost():
		return true
	case mode.IsNone(), mode.IsContainer():
		return false
	default:
		found, err := e.NetworkInspect(ctx, string(mode), network.InspectOptions{})
		return err == nil && found.Driver == "bridge" && !found.Internal
	}
}

// hostResolvers returns the host's name servers that a container can reach, found as the engine finds them:
// behind the loopback stub of systemd-resolved lie those in its own file.
func hostResolvers() []string {
	for _, path := range []string{"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"} {
		config, err := dns.ClientConfigFromFile(path)
		if err != nil {
			continue
		}
		servers := slices.DeleteFunc(config.Servers, func(server string) bool {
			address, err := netip.ParseAddr(server)
			return err != nil || address.Zone() != "" || address.IsLoopback() || address.Is6()
		})
		if len(servers) > 0 {
			return servers
		}
	}
	return nil
}

// hostsFile writes NAME:ADDRESS entries as /etc/hosts does.
func hostsFile(entries []string, gateway netip.Addr) string {
	var text strings.Builder
	for _, entry := range entries {
		name, address, _ := strings.Cut(entry, ":")
		if address == hostGateway {
			address = gateway.String()
		}
		fmt.Fprintf(&text, "%s\t%s\n", address, name)
	}
	return text.String()
}

// firstOf returns the first list that is not empty.
func firstOf(lists ...[]string) []string {
	for _, list := range lists {
		if len(list) > 0 {
			return list
		}
	}
	return nil
}
