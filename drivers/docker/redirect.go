package docker

import (
	"encoding/binary"
	"errors"
	"math"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/xt"
	"golang.org/x/sys/unix"

	"caravan/drivers/firewall"
)

// redirect is the packet rules that lead port 53 of one address to the driver's resolver. resolv.conf cannot name a
// port, and a socket on port 53 of any address would keep a job such as Pi-hole from binding all of them.
type redirect netip.Addr

func (r redirect) table() *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyIPv4, Name: firewall.TablePrefix + "-dns-" + netip.Addr(r).String()}
}

func (r redirect) install() error {
	conn, address := new(nftables.Conn), netip.Addr(r).AsSlice()
	table := conn.AddTable(r.table())
	translate := firewall.Match{
		&expr.Immediate{Register: 1, Data: address},
		&expr.Immediate{Register: 2, Data: portBytes(resolverPort)},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: 1, RegProtoMin: 2},
	}
	// Ahead of Docker's rules, which would give these packets to a container that publishes port 53 on all addresses.
	early := nftables.ChainPriorityRef(*nftables.ChainPriorityNATDest - 1)
	for name, hook := range map[string]*nftables.ChainHook{"prerouting": nftables.ChainHookPrerouting, "output": nftables.ChainHookOutput} {
		firewall.SetChain(conn, &nftables.Chain{Table: table, Name: name, Type: nftables.ChainTypeNAT, Hooknum: hook, Priority: early},
			slices.Concat(r.to(unix.IPPROTO_UDP), toPort(dnsPort), translate),
			slices.Concat(r.to(unix.IPPROTO_TCP), toPort(dnsPort), translate))
	}
	// While one plugin takes over from another, the port is closed for a moment. A client that is told so fails its
	// lookup at once, whereas one that hears nothing asks again. The ICMP message quotes the packet that it refuses.
	const unreachable, quotedIP, quotedUDP = 3, 8, 28
	firewall.SetChain(conn, &nftables.Chain{
		Table: table, Name: "refusals", Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityFilter,
	}, slices.Concat(
		firewall.Meta(expr.MetaKeyL4PROTO, unix.IPPROTO_ICMP),
		firewall.Header(expr.PayloadBaseTransportHeader, 0, unreachable),
		firewall.Header(expr.PayloadBaseTransportHeader, quotedIP+firewall.DestinationAddress, address...),
		firewall.Header(expr.PayloadBaseTransportHeader, quotedUDP+firewall.DestinationPort, portBytes(resolverPort)...),
		firewall.Verdict(expr.VerdictDrop)))
	if err := conn.Flush(); err != nil {
		return err
	}
	return r.exception().Ensure()
}

// restore puts back whatever a reload of the firewall has taken away.
func (r redirect) restore() error {
	if !firewall.HasRules(r.table(), "prerouting") {
		return r.install()
	}
	return r.exception().Ensure()
}

func (r redirect) remove() error {
	conn := new(nftables.Conn)
	conn.DelTable(conn.AddTable(r.table())) // so that a table which has gone is no error
	return errors.Join(conn.Flush(), r.exception().Remove())
}

// exception opens the resolver's port in a firewall that denies by default, as ufw does.
func (r redirect) exception() firewall.Exception {
	return firewall.Exception{
		Comment: r.table().Name, Hook: nftables.ChainHookInput, First: true,
		Accept: func(iptables bool) []firewall.Match {
			udp, tcp := toPort(resolverPort), toPort(resolverPort)
			if iptables { // before 1.8.8 it knows ports only as its own extensions
				all, one := [2]uint16{0, math.MaxUint16}, [2]uint16{resolverPort, resolverPort}
				udp = firewall.Match{&expr.Match{Name: "udp", Info: &xt.Udp{SrcPorts: all, DstPorts: one}}}
				tcp = firewall.Match{&expr.Match{Name: "tcp", Info: &xt.Tcp{SrcPorts: all, DstPorts: one}}}
			}
			return []firewall.Match{slices.Concat(r.to(unix.IPPROTO_UDP), udp), slices.Concat(r.to(unix.IPPROTO_TCP), tcp)}
		},
	}
}

// to matches the packets of one protocol to the address.
func (r redirect) to(protocol byte) firewall.Match {
	return slices.Concat(
		firewall.Header(expr.PayloadBaseNetworkHeader, firewall.DestinationAddress, netip.Addr(r).AsSlice()...),
		firewall.Meta(expr.MetaKeyL4PROTO, protocol))
}

func toPort(port uint16) firewall.Match {
	return firewall.Header(expr.PayloadBaseTransportHeader, firewall.DestinationPort, portBytes(port)...)
}

func portBytes(port uint16) []byte { return binary.BigEndian.AppendUint16(nil, port) }
