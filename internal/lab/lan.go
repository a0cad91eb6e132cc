// Package lab makes throw-away hosts out of Linux namespaces, joined by a network that has no way out.
//
// It needs root, and the programs that [Programs] names. Nothing that it starts outlives the calling process.
package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"
)

// Programs returns the programs that must be on the PATH.
func Programs() []string { return []string{"ip", "nft", "mount"} }

// Address returns an address on every LAN. The last, 254, is the LAN's own.
func Address(number uint8) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, number}) }

// LAN is a switch, in a network namespace of its own, and the hosts that are plugged into it.
type LAN struct {
	hub   *namespaces
	hosts []*Host
}

// NewLAN makes an empty network.
func NewLAN() (*LAN, error) {
	hub, err := newNamespaces(syscall.CLONE_NEWNET, `
		ip link set lo up
		ip link add switch up address 02:00:00:00:01:00 type bridge
		ip address add "$1/24" dev switch`, Address(254).String())
	if err != nil {
		return nil, err
	}
	return &LAN{hub: hub}, nil
}

// Add plugs in the next host, which is switched off. The first has Address(1).
func (l *LAN) Add() *Host {
	number := uint8(len(l.hosts) + 1)
	host := &Host{Addr: Address(number), lan: l, number: number}
	l.hosts = append(l.hosts, host)
	return host
}

// DialContext connects to an IP address and port from the switch, which no cut affects.
func (l *LAN) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return l.hub.dial(ctx, network, address)
}

// Link is the way from one host to another, in that direction only.
type Link struct{ From, To *Host }

// Between returns the links, in both directions, that join hosts on different sides.
func Between(sides ...[]*Host) []Link {
	var links []Link
	for i, side := range sides {
		for _, other := range sides[:i] {
			for _, a := range side {
				for _, b := range other {
					links = append(links, Link{a, b}, Link{b, a})
				}
			}
		}
	}
	return links
}

// Cut silently drops all that is sent over these links, and mends every other, in one step. The cut is in the
// switch, so it outlasts a host's reboot.
func (l *LAN) Cut(links ...Link) error {
	var rules strings.Builder
	for _, link := range links {
		fmt.Fprintf(&rules, "iifname %q oifname %q drop\n", link.From.port(), link.To.port())
	}
	return l.hub.shell(`nft "$1"`, "flush ruleset\ntable bridge cuts { chain cut { type filter hook forward priority 0\n"+
		rules.String()+"}\n}")
}

// Heal mends every link.
func (l *LAN) Heal() error { return l.Cut() }

// Close powers every host off and removes the network.
func (l *LAN) Close() (err error) {
	for _, host := range l.hosts {
		err = errors.Join(err, host.PowerOff())
	}
	l.hub.close()
	return err
}
