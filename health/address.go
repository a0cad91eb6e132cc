package health

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// Address returns an address of this machine: on the named interface if there is a name, and within the
// prefix if that is valid. It prefers the interface of the default route, then IPv4, and takes loopback last.
func Address(name string, within netip.Prefix) (netip.Addr, error) {
	all, err := localAddresses()
	if err != nil {
		return netip.Addr{}, fmt.Errorf("list the network interfaces: %w", err)
	}
	return chooseAddress(all, name, within, defaultInterface(readText("/proc/net/route")))
}

type localAddress struct {
	device string
	ip     netip.Addr
}

// localAddresses returns those of the interfaces that are up, except link-local IPv6, which needs a zone.
func localAddresses() ([]localAddress, error) {
	devices, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var all []localAddress
	for _, device := range devices {
		if device.Flags&net.FlagUp == 0 {
			continue
		}
		addrs, err := device.Addrs()
		if err != nil {
			return nil, err
		}
		for _, addr := range addrs {
			prefix, err := netip.ParsePrefix(addr.String())
			if ip := prefix.Addr(); err == nil && (ip.Is4() || !ip.IsLinkLocalUnicast()) {
				all = append(all, localAddress{device.Name, ip})
			}
		}
	}
	return all, nil
}

func chooseAddress(all []localAddress, name string, within netip.Prefix, preferred string) (netip.Addr, error) {
	fitting := slices.DeleteFunc(slices.Clone(all), func(a localAddress) bool {
		return name != "" && a.device != name || within.IsValid() && !within.Contains(a.ip)
	})
	switch {
	case len(fitting) > 0:
		return slices.MinFunc(fitting, func(a, b localAddress) int {
			return cmp.Compare(a.drawbacks(preferred), b.drawbacks(preferred))
		}).ip, nil
	case name == "" && !within.IsValid():
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
	}
	wanted := ""
	if name != "" {
		wanted += fmt.Sprintf(" on interface %q", name)
	}
	if within.IsValid() {
		wanted += " in " + within.String()
	}
	have := make([]string, len(all))
	for i, a := range all {
		have[i] = a.device + " " + a.ip.String()
	}
	return netip.Addr{}, fmt.Errorf("this machine has no address%s; it has %s", wanted, cmp.Or(strings.Join(have, ", "), "none"))
}

// drawbacks is lower for the better address.
func (a localAddress) drawbacks(preferred string) int {
	score := 0
	for _, drawback := range []bool{a.ip.IsLoopback(), a.device != preferred, a.ip.IsLinkLocalUnicast(), !a.ip.Is4()} {
		score *= 2
		if drawback {
			score++
		}
	}
	return score
}

// defaultInterface finds the default route in /proc/net/route, which lists the lowest metric first.
func defaultInterface(routes string) string {
	const device, destination, mask = 0, 1, 7
	for line := range strings.Lines(routes) {
		if f := strings.Fields(line); len(f) > mask && f[destination] == "00000000" && f[mask] == "00000000" {
			return f[device]
		}
	}
	return ""
}
