package install

import (
	"context"
	"fmt"
	"net/netip"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"caravan/agent/config"
	"caravan/systemd"
)

// resolvedDropIn has systemd-resolved ask the agent for service names, on behalf of raw_exec tasks and all else on the host.
const resolvedDropIn = "/etc/systemd/resolved.conf.d/caravan.conf"

// resolvedSteps routes the domain consul to the agent, where systemd-resolved runs. If it runs but cannot be set up so,
// advice says why.
func resolvedSteps(ctx context.Context, cfg *config.Config) (steps plan, advice string) {
	if systemd.Control(ctx, "is-active", "systemd-resolved") != nil {
		return nil, ""
	}
	servers, err := exec.CommandContext(ctx, "resolvectl", "dns").Output()
	if !exists(resolvedDropIn) && (err != nil || !onlyLinksHaveServers(string(servers))) {
		return nil, "Service names will resolve only in containers: systemd-resolved relies on its global DNS servers, and cannot\n" +
			"have another one for the domain consul. Set those servers on the network link, and run this again.\n"
	}
	agent := cfg.DNSAddr()
	if agent.Addr().IsUnspecified() {
		agent = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), agent.Port())
	}
	text := fmt.Sprintf("# Written by `agent install`, so that NAME.service.consul resolves.\n[Resolve]\nDNS=%s\nDomains=~consul\n", agent)
	return andRestartResolved(slices.Concat(folder(filepath.Dir(resolvedDropIn), 0o755), file(resolvedDropIn, []byte(text), 0o644))), ""
}

// onlyLinksHaveServers reads the output of `resolvectl dns`.
//
// systemd-resolved takes all its global servers for equals, so beside any others the agent would get only some lookups
// of service names. And its fallback servers are used only while there is no other, so on a machine that lives on
// those, the agent would be left to answer everything.
func onlyLinksHaveServers(output string) bool {
	var global, link bool
	for line := range strings.Lines(output) {
		scope, servers, _ := strings.Cut(line, ":")
		if strings.TrimSpace(servers) != "" {
			global, link = global || scope == "Global", link || strings.HasPrefix(scope, "Link ")
		}
	}
	return link && !global
}

// andRestartResolved follows changes to the drop-in, if there are any, with the restart that puts them in force.
func andRestartResolved(changes plan) plan {
	if len(changes) == 0 {
		return nil
	}
	restart := func(ctx context.Context) error { return systemd.Control(ctx, "try-restart", "systemd-resolved") }
	return append(changes, step{what: "Restart systemd-resolved", do: restart, resume: restart})
}
