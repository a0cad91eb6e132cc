package bridge

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
)

// Addresses come from 172.26.64.0/20, as Nomad's do. The host's end of the link caravanN leads to the Nth.
const (
	linkPrefix  = "caravan"
	innerName   = "eth0"
	gatewaySlot = 1
	firstSlot   = 2
	slots       = 4093
)

func slotAddress(slot int) netip.Addr {
	return netip.AddrFrom4([4]byte{172, 26, 64 + byte(slot>>8), byte(slot)})
}

// link is a veth pair between the host and a namespace.
type link struct {
	outer, inner netlink.Link
	slot         int
}

func (l *link) address() netip.Addr { return slotAddress(l.slot) }

func (l *link) remove() error { return netlink.LinkDel(l.outer) }

// uplink returns the namespace's link to the host, or nil if it has none.
func (n *namespace) uplink() (*link, error) {
	inner, err := n.inside.LinkByName(innerName)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	outer, err := netlink.LinkByIndex(inner.Attrs().ParentIndex)
	if err != nil {
		return nil, err
	}
	number, ours := strings.CutPrefix(outer.Attrs().Name, linkPrefix)
	slot, err := strconv.Atoi(number)
	if !ours || err != nil {
		return nil, fmt.Errorf("%s leads to %s, which Caravan did not make", innerName, outer.Attrs().Name)
	}
	return &link{outer: outer, inner: inner, slot: slot}, nil
}

// connect gives the namespace a link if it has none, and sets up both ends. Every step can be repeated.
func (n *namespace) connect() (*link, error) {
	l, err := n.uplink()
	if err == nil && l == nil {
		l, err = n.addLink()
	}
	if err != nil {
		return nil, err
	}
	gateway, own := hostOnly(slotAddress(gatewaySlot)), hostOnly(l.address())
	return l, errors.Join(
		enable("ip_forward"),
		enable("conf/"+l.outer.Attrs().Name+"/route_localnet"), // for ports that are mapped on 127.0.0.1
		netlink.LinkSetUp(l.outer),
		netlink.AddrReplace(l.outer, &netlink.Addr{IPNet: gateway, Peer: own}),
		n.inside.LinkSetUp(l.inner),
		n.inside.AddrReplace(l.inner, &netlink.Addr{IPNet: own, Peer: gateway}),
		n.inside.RouteReplace(&netlink.Route{LinkIndex: l.inner.Attrs().Index, Gw: gateway.IP}),
	)
}

// addLink makes a link in a free slot. It starts at random, so that few tries are needed and an address is
// seldom reused soon.
func (n *namespace) addLink() (*link, error) {
	start := rand.N(slots)
	for i := range slots {
		attrs := netlink.NewLinkAttrs()
		attrs.Name = linkPrefix + strconv.Itoa(firstSlot+(start+i)%slots)
		pair := netlink.NewVeth(attrs)
		pair.PeerName, pair.PeerNamespace = innerName, netlink.NsFd(n.file)
		if err := netlink.LinkAdd(pair); err == nil {
			return n.uplink()
		} else if !errors.Is(err, fs.ErrExist) {
			return nil, fmt.Errorf("adding a veth pair: %w", err)
		}
	}
	return nil, fmt.Errorf("all %d addresses for allocs on this machine are taken", slots)
}

func hostOnly(address netip.Addr) *net.IPNet { return netlink.NewIPNet(address.AsSlice()) }

func enable(setting string) error {
	return os.WriteFile("/proc/sys/net/ipv4/"+setting, []byte("1"), 0)
}
