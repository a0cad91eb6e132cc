package firewall

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/xt"
	"golang.org/x/sys/unix"
)

const (
	dnsPort = 53
	// ResolverPort is where a driver answers lookups, so that port 53 stays free for a job. See [DNSRedirect].
	ResolverPort = 8653
)

// DNSRedirect is the packet rules that lead port 53 of one address to a driver's resolver. resolv.conf cannot name a
// port, and a socket on port 53 of any address would keep a job such as Pi-hole from binding all of them.
type DNSRedirect netip.Addr

func (r DNSRedirect) table() *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyIPv4, Name: TablePrefix + "-dns-" + netip.Addr(r).String()}
}

// Install puts the rules in the calling thread's network namespace.
func (r DNSRedirect) Install() error {
	conn, address := new(nftables.Conn), netip.Addr(r).AsSlice()
	table := conn.AddTable(r.table())
	translate := Match{
		&expr.Immediate{Register: 1, Data: address},
		&expr.Immediate{Register: 2, Data: portBytes(ResolverPort)},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: 1, RegProtoMin: 2},
	}
	// Ahead of Docker's rules, which would give these packets to a container that publishes port 53 on all addresses.
	early := nftables.ChainPriorityRef(*nftables.ChainPriorityNATDest - 1)
	for name, hook := range map[string]*nftables.ChainHook{"prerouting": nftables.ChainHookPrerouting, "output": nftables.ChainHookOutput} {
		SetChain(conn, &nftables.Chain{Table: table, Name: name, Type: nftables.ChainTypeNAT, Hooknum: hook, Priority: early},
			slices.Concat(r.to(unix.IPPROTO_UDP), toPort(dnsPort), translate),
			slices.Concat(r.to(unix.IPPROTO_TCP), toPort(dnsPort), translate))
	}
	// While one plugin takes over from another, the port is closed for a moment. A client that is told so fails its
	// lookup at once, whereas one that hears nothing asks again. The ICMP message quotes the packet that it refuses.
	const unreachable, quotedIP, quotedUDP = 3, 8, 28
	SetChain(conn, &nftables.Chain{
		Table: table, Name: "refusals", Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityFilter,
	}, slices.Concat(
		Meta(expr.MetaKeyL4PROTO, unix.IPPROTO_ICMP),
		Header(expr.PayloadBaseTransportHeader, 0, unreachable),
		Header(expr.PayloadBaseTransportHeader, quotedIP+DestinationAddress, address...),
		Header(expr.PayloadBaseTransportHeader, quotedUDP+DestinationPort, portBytes(ResolverPort)...),
		Verdict(expr.VerdictDrop)))
	if err := conn.Flush(); err != nil {
		return err
	}
	return r.exception().Ensure()
}

// Restore puts back whatever a reload of the firewall has taken away.
func (r DNSRedirect) Restore() error {
	if !HasRules(r.table(), "prerouting") {
		return r.Install()
	}
	return r.exception().Ensure()
}

// Remove takes the rules out, if they are there.
func (r DNSRedirect) Remove() error {
	conn := new(nftables.Conn)
	conn.DelTable(conn.AddTable(r.table())) // so that a table which has gone is no error
	return errors.Join(conn.Flush(), r.exception().Remove())
}

// exception opens the resolver's port in a firewall that denies by default, as ufw does.
func (r DNSRedirect) exception() Exception {
	port := fmt.Sprintf(" -d %s --dport %d", netip.Addr(r), ResolverPort)
	return Exception{
		Comment: r.table().Name, Hook: nftables.ChainHookInput, First: true,
		Legacy: []string{"-p udp" + port, "-p tcp" + port},
		Accept: func(iptables bool) []Match {
			udp, tcp := toPort(ResolverPort), toPort(ResolverPort)
			if iptables { // before 1.8.8 it knows ports only as its own extensions
				all, one := [2]uint16{0, math.MaxUint16}, [2]uint16{ResolverPort, ResolverPort}
				udp = Match{&expr.Match{Name: "udp", Info: &xt.Udp{SrcPorts: all, DstPorts: one}}}
				tcp = Match{&expr.Match{Name: "tcp", Info: &xt.Tcp{SrcPorts: all, DstPorts: one}}}
			}
			return []Match{slices.Concat(r.to(unix.IPPROTO_UDP), udp), slices.Concat(r.to(unix.IPPROTO_TCP), tcp)}
		},
	}
}

// to matches the packets of one protocol to the address.
func (r DNSRedirect) to(protocol byte) Match {
	return slices.Concat(
		Header(expr.PayloadBaseNetworkHeader, DestinationAddress, netip.Addr(r).AsSlice()...),
		Meta(expr.MetaKeyL4PROTO, protocol))
}

func toPort(port uint16) Match {
	return Header(expr.PayloadBaseTransportHeader, DestinationPort, portBytes(port)...)
}

func portBytes(port uint16) []byte { return binary.BigEndian.AppendUint16(nil, port) }
