package install

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/health"
)

// likely returns the addresses that peers are most likely meant to use: IPv4 before IPv6, and then private before
// public. One is a clear choice.
func likely(all []health.LocalAddress) []health.LocalAddress {
	left := slices.DeleteFunc(slices.Clone(all), func(a health.LocalAddress) bool {
		return !a.IP.IsGlobalUnicast() || a.OnGuestBridge() || a.Temporary
	})
	for _, prefer := range []func(netip.Addr) bool{netip.Addr.Is4, netip.Addr.IsPrivate} {
		if better := slices.DeleteFunc(slices.Clone(left), func(a health.LocalAddress) bool { return !prefer(a.IP) }); len(better) > 0 {
			left = better
		}
	}
	return left
}

// bindFlag returns the address that -bind gives, which is not valid if there is none.
func bindFlag(c *verb.Call) (netip.Addr, error) {
	if !c.IsSet("bind") {
		return netip.Addr{}, nil
	}
	return ownAddress(c.String("bind"))
}

func ownAddress(text string) (netip.Addr, error) {
	all, err := health.LocalAddresses()
	if err != nil {
		return netip.Addr{}, err
	}
	ip, _ := netip.ParseAddr(text)
	if !ip.IsUnspecified() && !slices.ContainsFunc(all, func(a health.LocalAddress) bool { return a.IP == ip }) {
		return ip, fmt.Errorf("%q is not an address of this machine\n  Give -bind one of: %s", text, list(all))
	}
	return ip, nil
}

// chooseBind picks the address for peers and says which, or asks. route, if valid, is the one that reaches them.
func chooseBind(ctx context.Context, c *verb.Call, route netip.Addr) (netip.Addr, error) {
	if route.IsValid() {
		c.Out.Printf("Peers will reach this node at %s, its address on the way to them. To choose another, pass -bind.\n", route)
		return route, nil
	}
	all, err := health.LocalAddresses()
	if err != nil {
		return netip.Addr{}, err
	}
	choices := likely(all)
	if len(choices) == 1 {
		c.Out.Printf("Peers will reach this node at %s. To choose another, pass -bind.\n", choices[0])
		return choices[0].IP, nil
	}
	if len(choices) == 0 {
		choices = all
	}
	if _, onTerminal := screen.Terminal(c.Reader); !onTerminal {
		return netip.Addr{}, fmt.Errorf("it is not clear at which address peers should reach this node\n  Give -bind one of: %s", list(choices))
	}
	answer, err := c.Ask(ctx, fmt.Sprintf("This machine has %s. At which address should peers reach it?", list(choices)))
	if err != nil {
		return netip.Addr{}, err
	}
	return ownAddress(answer)
}

func list(addresses []health.LocalAddress) string {
	var words []string
	for _, a := range addresses {
		words = append(words, a.String())
	}
	return strings.Join(words, ", ")
}
