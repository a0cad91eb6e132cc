package bridge

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"golang.org/x/sys/unix"
)

// match is part of a rule.
type match = []expr.Any

// Offsets in the IPv4 header, and in those of TCP and UDP.
const sourceAddress, destinationAddress, destinationPort = 12, 16, 2

// installRules writes the rules that all allocs share, in one transaction. It leaves the port map's entries.
func installRules() error {
	conn, ports := new(nftables.Conn), portMap()
	table := conn.AddTable(ports.Table)
	if err := conn.AddSet(ports, nil); err != nil {
		return err
	}
	chain := func(name string, kind nftables.ChainType, hook *nftables.ChainHook, priority *nftables.ChainPriority, rules ...match) {
		c := conn.AddChain(&nftables.Chain{Table: table, Name: name, Type: kind, Hooknum: hook, Priority: priority})
		conn.FlushChain(c)
		for _, rule := range rules {
			conn.AddRule(&nftables.Rule{Table: table, Chain: c, Exprs: rule})
		}
	}
	fromAlloc, toAlloc := onLink(expr.MetaKeyIIFNAME), onLink(expr.MetaKeyOIFNAME)
	accept, drop, masquerade := verdict(expr.VerdictAccept), verdict(expr.VerdictDrop), match{&expr.Masq{}}
	tcp, udp := redirect(unix.IPPROTO_TCP, ports), redirect(unix.IPPROTO_UDP, ports)
	const translated = 1 << 5 // IPS_DST_NAT
	known := tracked(expr.CtKeySTATE, expr.CtStateBitESTABLISHED|expr.CtStateBitRELATED)

	chain("prerouting", nftables.ChainTypeNAT, nftables.ChainHookPrerouting, nftables.ChainPriorityNATDest,
		slices.Concat(loopback(destinationAddress), accept), // a port on 127.0.0.1 is for the host alone
		tcp, udp)
	chain("output", nftables.ChainTypeNAT, nftables.ChainHookOutput, nftables.ChainPriorityNATDest, tcp, udp)
	chain("postrouting", nftables.ChainTypeNAT, nftables.ChainHookPostrouting, nftables.ChainPriorityNATSource,
		slices.Concat(fromAlloc, masquerade),
		slices.Concat(toAlloc, loopback(sourceAddress), masquerade))
	// route_localnet must let only answers through to the host's loopback.
	chain("input", nftables.ChainTypeFilter, nftables.ChainHookInput, nftables.ChainPriorityFilter,
		slices.Concat(fromAlloc, known, accept),
		slices.Concat(fromAlloc, loopback(destinationAddress), drop),
		slices.Concat(fromAlloc, loopback(sourceAddress), drop))
	// Other hosts reach an alloc only by its mapped ports.
	chain("forward", nftables.ChainTypeFilter, nftables.ChainHookForward, nftables.ChainPriorityFilter,
		slices.Concat(fromAlloc, accept),
		slices.Concat(known, accept),
		slices.Concat(tracked(expr.CtKeySTATUS, translated), accept),
		slices.Concat(toAlloc, drop))

	if err := passIptables(conn, slices.Concat(fromAlloc, accept), slices.Concat(toAlloc, accept)); err != nil {
		return err
	}
	return conn.Flush()
}

// passIptables appends rules, once, to the FORWARD chain of iptables if there is one. Docker and ufw make
// that chain drop what it does not know, which no verdict in another table can overrule.
func passIptables(conn *nftables.Conn, rules ...match) error {
	chains, err := conn.ListChainsOfTableFamily(nftables.TableFamilyIPv4)
	at := slices.IndexFunc(chains, func(c *nftables.Chain) bool { return c.Table.Name == "filter" && c.Name == "FORWARD" })
	if at < 0 {
		return err
	}
	table, chain := chains[at].Table, chains[at]
	present, err := conn.GetRules(table, chain)
	comment := userdata.AppendString(nil, userdata.TypeComment, "caravan")
	if err != nil || slices.ContainsFunc(present, func(r *nftables.Rule) bool { return bytes.Equal(r.UserData, comment) }) {
		return err
	}
	for _, rule := range rules {
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: rule, UserData: comment})
	}
	return nil
}

// redirect is: meta l4proto PROTOCOL dnat to ip daddr . th dport map @ports.
func redirect(protocol byte, ports *nftables.Set) match {
	const address, port = unix.NFT_REG_1, unix.NFT_REG32_01 // side by side, so that they form one key
	return match{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
		&expr.Cmp{Register: 1, Data: []byte{protocol}},
		&expr.Payload{DestRegister: address, Base: expr.PayloadBaseNetworkHeader, Offset: destinationAddress, Len: 4},
		&expr.Payload{DestRegister: port, Base: expr.PayloadBaseTransportHeader, Offset: destinationPort, Len: 2},
		&expr.Lookup{SourceRegister: address, DestRegister: address, IsDestRegSet: true, SetName: ports.Name, SetID: ports.ID},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: address, RegProtoMin: port},
	}
}

// onLink matches packets whose way in, or out, is the link of an alloc.
func onLink(direction expr.MetaKey) match {
	return match{&expr.Meta{Key: direction, Register: 1}, &expr.Cmp{Register: 1, Data: []byte(linkPrefix)}}
}

// loopback matches packets with an address in 127.0.0.0/8.
func loopback(offset uint32) match {
	return match{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: 1},
		&expr.Cmp{Register: 1, Data: []byte{127}},
	}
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

func verdict(kind expr.VerdictKind) match { return match{&expr.Verdict{Kind: kind}} }
