package bridge

import (
	"encoding/binary"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"caravan/drivers/firewall"
)

// match is part of a rule.
type match = firewall.Match

// installRules writes the rules that all allocs share, in one transaction. It leaves the port map's entries.
func installRules() error {
	conn, ports := new(nftables.Conn), portMap()
	table := conn.AddTable(ports.Table)
	if err := conn.AddSet(ports, nil); err != nil {
		return err
	}
	chain := func(name string, kind nftables.ChainType, hook *nftables.ChainHook, priority *nftables.ChainPriority, rules ...match) {
		firewall.SetChain(conn, &nftables.Chain{Table: table, Name: name, Type: kind, Hooknum: hook, Priority: priority}, rules...)
	}
	fromAlloc, toAlloc := onLink(expr.MetaKeyIIFNAME), onLink(expr.MetaKeyOIFNAME)
	accept, drop, masquerade := firewall.Verdict(expr.VerdictAccept), firewall.Verdict(expr.VerdictDrop), match{&expr.Masq{}}
	tcp, udp := redirect(unix.IPPROTO_TCP, ports), redirect(unix.IPPROTO_UDP, ports)
	const translated = 1 << 5 // IPS_DST_NAT
	known := tracked(expr.CtKeySTATE, expr.CtStateBitESTABLISHED|expr.CtStateBitRELATED)

	chain("prerouting", nftables.ChainTypeNAT, nftables.ChainHookPrerouting, nftables.ChainPriorityNATDest,
		slices.Concat(loopback(firewall.DestinationAddress), accept), // a port on 127.0.0.1 is for the host alone
		tcp, udp)
	chain("output", nftables.ChainTypeNAT, nftables.ChainHookOutput, nftables.ChainPriorityNATDest, tcp, udp)
	chain("postrouting", nftables.ChainTypeNAT, nftables.ChainHookPostrouting, nftables.ChainPriorityNATSource,
		slices.Concat(fromAlloc, masquerade),
		slices.Concat(toAlloc, loopback(firewall.SourceAddress), masquerade))
	// route_localnet must let only answers through to the host's loopback.
	chain("input", nftables.ChainTypeFilter, nftables.ChainHookInput, nftables.ChainPriorityFilter,
		slices.Concat(fromAlloc, known, accept),
		slices.Concat(fromAlloc, loopback(firewall.DestinationAddress), drop),
		slices.Concat(fromAlloc, loopback(firewall.SourceAddress), drop))
	// Other hosts reach an alloc only by its mapped ports.
	chain("forward", nftables.ChainTypeFilter, nftables.ChainHookForward, nftables.ChainPriorityFilter,
		slices.Concat(fromAlloc, accept),
		slices.Concat(known, accept),
		slices.Concat(tracked(expr.CtKeySTATUS, translated), accept),
		slices.Concat(toAlloc, drop))

	return conn.Flush()
}

// passFirewall lets the traffic of allocs past a policy that drops what is forwarded, as Docker's and ufw's do.
func passFirewall() firewall.Exception {
	return firewall.Exception{
		Comment: "caravan", Hook: nftables.ChainHookForward,
		Legacy: []string{"-i " + linkPrefix + "+", "-o " + linkPrefix + "+"},
		Accept: func(bool) []match { return []match{onLink(expr.MetaKeyIIFNAME), onLink(expr.MetaKeyOIFNAME)} },
	}
}

// RemoveRules takes the table, and the exception in the host's firewall, off the machine. It leaves them if an alloc
// still has a link, as one of another agent may.
func RemoveRules() error {
	links, err := net.Interfaces()
	if err != nil || slices.ContainsFunc(links, func(l net.Interface) bool { return strings.HasPrefix(l.Name, linkPrefix) }) {
		return err
	}
	if found, _ := hasTable(); !found { // a kernel without nftables has none
		return nil
	}
	conn := new(nftables.Conn)
	conn.DelTable(portMap().Table)
	return errors.Join(passFirewall().Remove(), conn.Flush())
}

func hasTable() (bool, error) {
	tables, err := new(nftables.Conn).ListTablesOfFamily(nftables.TableFamilyIPv4)
	return slices.ContainsFunc(tables, func(t *nftables.Table) bool { return t.Name == tableName }), err
}

// redirect is: meta l4proto PROTOCOL dnat to ip daddr . th dport map @ports.
func redirect(protocol byte, ports *nftables.Set) match {
	const address, port = unix.NFT_REG_1, unix.NFT_REG32_01 // side by side, so that they form one key
	return match{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
		&expr.Cmp{Register: 1, Data: []byte{protocol}},
		&expr.Payload{DestRegister: address, Base: expr.PayloadBaseNetworkHeader, Offset: firewall.DestinationAddress, Len: 4},
		&expr.Payload{DestRegister: port, Base: expr.PayloadBaseTransportHeader, Offset: firewall.DestinationPort, Len: 2},
		&expr.Lookup{SourceRegister: address, DestRegister: address, IsDestRegSet: true, SetName: ports.Name, SetID: ports.ID},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: address, RegProtoMin: port},
	}
}

// onLink matches packets whose way in, or out, is the link of an alloc.
func onLink(direction expr.MetaKey) match {
	return firewall.Meta(direction, []byte(linkPrefix)...)
}

// loopback matches packets with an address in 127.0.0.0/8.
func loopback(offset uint32) match {
	return firewall.Header(expr.PayloadBaseNetworkHeader, offset, 127)
}

// tracked matches packets whose connection has any of the bits.
func tracked(key expr.CtKey, bits uint32) match {
	zero := make([]byte, 4)
	return match{
		&expr.Ct{Key: key, Register: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: binary.NativeEndian.AppendUint32(nil, bits), Xor: zero},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: zero},
	}
}
