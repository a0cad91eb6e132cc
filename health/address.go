package health

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Address returns an address of this machine: on the named interface if there is a name, and within the
// prefix if that is valid. It prefers the interface of the default route, then IPv4, and takes loopback last.
func Address(name string, within netip.Prefix) (netip.Addr, error) {
	addrs, err := Addresses(name, within)
	if err != nil {
		return netip.Addr{}, err
	}
	return addrs[0], nil
}

// Addresses returns what Address does, and after it the lasting ones of the same family that fit too.
func Addresses(name string, within netip.Prefix) ([]netip.Addr, error) {
	all, err := LocalAddresses()
	if err != nil {
		return nil, fmt.Errorf("list the network interfaces: %w", err)
	}
	preferred := cmp.Or(defaultInterface(readText("/proc/thread-self/net/route")), defaultInterface6(readText("/proc/thread-self/net/ipv6_route")))
	return chooseAddresses(all, name, within, preferred)
}

// LocalAddress is one of this machine's addresses.
type LocalAddress struct {
	Device string
	IP     netip.Addr
	// Temporary is set for an IPv6 address that is meant to go away: a privacy address, or one of an old prefix.
	Temporary bool
}

// String returns the address with its device.
func (a LocalAddress) String() string { return fmt.Sprintf("%s (%s)", a.IP, a.Device) }

// OnGuestBridge reports whether the device's name is that of a bridge for containers or virtual machines. Those have
// the same address on every machine, so a peer that dialled one would reach itself.
func (a LocalAddress) OnGuestBridge() bool {
	prefixes := []string{"docker", "br-", "veth", "virbr", "lxcbr", "lxdbr", "incusbr", "podman", "cni", "caravan", "nomad"}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(a.Device, prefix) })
}

// LocalAddresses returns those of the interfaces that are up. It leaves out link-local IPv6, which needs a zone, and
// 192.0.0.0/29, which an IPv6-only host gives itself so that its own programs can use IPv4 (RFC 7335).
func LocalAddresses() ([]LocalAddress, error) {
	devices, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	up := map[int]string{}
	for _, device := range devices {
		if device.Flags&net.FlagUp != 0 {
			up[device.Index] = device.Name
		}
	}
	addrs, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	// The list is interrupted whenever a container starts meanwhile, and is then as good as one of a moment before.
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil, err
	}
	var all []LocalAddress
	translated := netip.MustParsePrefix("192.0.0.0/29")
	for _, addr := range addrs {
		ip, _ := netip.AddrFromSlice(addr.IP)
		ip = ip.Unmap()
		if device, isUp := up[addr.LinkIndex]; isUp && !translated.Contains(ip) && (ip.Is4() || !ip.IsLinkLocalUnicast()) {
			all = append(all, LocalAddress{device, ip, ip.Is6() && addr.Flags&(unix.IFA_F_TEMPORARY|unix.IFA_F_DEPRECATED) != 0})
		}
	}
	return all, nil
}

func chooseAddresses(all []LocalAddress, name string, within netip.Prefix, preferred string) ([]netip.Addr, error) {
	fitting := slices.DeleteFunc(slices.Clone(all), func(a LocalAddress) bool {
		return name != "" && a.Device != name || within.IsValid() && !within.Contains(a.IP)
	})
	switch {
	case len(fitting) > 0:
		slices.SortStableFunc(fitting, func(a, b LocalAddress) int { return cmp.Compare(a.drawbacks(preferred), b.drawbacks(preferred)) })
		addrs := []netip.Addr{fitting[0].IP}
		for _, a := range fitting[1:] {
			// Work that does well on the first must do as well on any other.
			if first := addrs[0]; a.IP.Is4() == first.Is4() && a.IP.IsLoopback() == first.IsLoopback() &&
				a.IP.IsLinkLocalUnicast() == first.IsLinkLocalUnicast() && !a.Temporary && !slices.Contains(addrs, a.IP) {
				addrs = append(addrs, a.IP)
			}
		}
		return addrs, nil
	case name == "" && !within.IsValid():
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}, nil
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
		have[i] = a.Device + " " + a.IP.String()
	}
	return nil, fmt.Errorf("this machine has no address%s; it has %s", wanted, cmp.Or(strings.Join(have, ", "), "none"))
}

// drawbacks is lower for the better address.
func (a LocalAddress) drawbacks(preferred string) int {
	score := 0
	for _, drawback := range []bool{ // the worst first
		a.IP.IsLoopback(), a.Device != preferred, a.OnGuestBridge(), a.IP.IsLinkLocalUnicast(), !a.IP.Is4(), a.Temporary,
	} {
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

// defaultInterface6 does the same for /proc/net/ipv6_route, where the route that rejects everything is on loopback.
func defaultInterface6(routes string) string {
	const prefixLength, device = 1, 9
	for line := range strings.Lines(routes) {
		if f := strings.Fields(line); len(f) > device && f[prefixLength] == "00" && f[device] != "lo" {
			return f[device]
		}
	}
	return ""
}
