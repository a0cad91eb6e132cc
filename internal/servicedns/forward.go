package servicedns

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/semaphore"
)

const (
	// maxForwards is how many queries may wait for the host's resolvers. Any more fail at once.
	maxForwards = 256
	// resolverTimeout is how long one resolver gets before the next is tried.
	resolverTimeout = 2 * time.Second
)

// forwarder resolves, for containers, the names that are not Caravan's.
type forwarder struct {
	gateway netip.Addr
	// bridge is the gateway's network, once it has been seen.
	bridge atomic.Pointer[net.IPNet]
	// resolvers is asked for each query, because a DHCP lease or a VPN may change them at any time.
	resolvers func() ([]netip.AddrPort, error)
	waiting   *semaphore.Weighted
}

func newForwarder(gateway netip.Addr, resolvers func() ([]netip.AddrPort, error)) *forwarder {
	return &forwarder{gateway: gateway, resolvers: resolvers, waiting: semaphore.NewWeighted(maxForwards)}
}

// serves reports whether a client is on Docker's default bridge, on this host, or on one of the networks that Docker
// has made since. Any of the host's addresses counts, as Docker masquerades what is sent from the bridge's as another.
func (f *forwarder) serves(client net.Addr) bool {
	from, err := netip.ParseAddrPort(client.String())
	return err == nil && (f.onBridge(from.Addr()) || IsHostAddress(from.Addr()) || onDockerNetwork(from.Addr()))
}

func (f *forwarder) onBridge(client netip.Addr) bool {
	bridge := f.bridge.Load()
	if bridge == nil {
		bridge = linkWith(f.gateway)
		f.bridge.Store(bridge)
	}
	return bridge != nil && bridge.Contains(client.AsSlice())
}

// IsHostAddress reports whether an address is one of this host's own.
func IsHostAddress(address netip.Addr) bool { return linkWith(address) != nil }

// linkWith returns the network of one of this host's addresses, and nil for any other.
func linkWith(address netip.Addr) *net.IPNet {
	own, _ := net.InterfaceAddrs()
	for _, candidate := range own {
		if network := candidate.(*net.IPNet); network.IP.Equal(address.AsSlice()) {
			return network
		}
	}
	return nil
}

func onDockerNetwork(client netip.Addr) bool {
	links, _ := net.Interfaces()
	return slices.ContainsFunc(links, func(link net.Interface) bool {
		// Docker names a network's bridge after the first twelve digits of its ID.
		if id, ok := strings.CutPrefix(link.Name, "br-"); !ok || len(id) != 12 {
			return false
		}
		subnets, _ := link.Addrs()
		return slices.ContainsFunc(subnets, func(subnet net.Addr) bool { return subnet.(*net.IPNet).Contains(client.AsSlice()) })
	})
}

func (f *forwarder) forward(ctx context.Context, network string, query *dns.Msg) *dns.Msg {
	reply := new(dns.Msg).SetRcode(query, dns.RcodeServerFailure)
	if !f.waiting.TryAcquire(1) {
		return reply
	}
	defer f.waiting.Release(1)
	resolvers, _ := f.resolvers()
	client := dns.Client{Net: network, Timeout: resolverTimeout}
	for _, resolver := range resolvers {
		if answer, _, err := client.ExchangeContext(ctx, query, resolver.String()); err == nil {
			reply = answer
			if answer.Rcode != dns.RcodeServerFailure && answer.Rcode != dns.RcodeRefused {
				break
			}
		}
	}
	return reply
}

// resolversIn reads a resolv.conf. It leaves out this server, which would otherwise ask itself for ever.
func resolversIn(path string, self netip.AddrPort) (resolvers []netip.AddrPort, err error) {
	config, err := dns.ClientConfigFromFile(path)
	if err != nil {
		return nil, err
	}
	if len(config.Servers) == 0 {
		config.Servers = []string{"127.0.0.1"} // as the C libraries take it
	}
	for _, server := range config.Servers {
		if address, err := netip.ParseAddr(server); err == nil && address != self.Addr() {
			resolvers = append(resolvers, netip.AddrPortFrom(address, standardPort))
		}
	}
	return resolvers, nil
}
