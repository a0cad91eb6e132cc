// Package firewall keeps Caravan's packet rules in force beside the host's own firewall.
package firewall

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"github.com/google/nftables/xt"
	"golang.org/x/sys/unix"
)

// TablePrefix starts the name of each of Caravan's own tables.
const TablePrefix = "caravan"

// Offsets in the IPv4 header, and in those of TCP and UDP.
const (
	SourceAddress      = 12
	DestinationAddress = 16
	DestinationPort    = 2
)

// Match is a rule, or part of one.
type Match = []expr.Any

// Verdict ends a rule.
func Verdict(kind expr.VerdictKind) Match { return Match{&expr.Verdict{Kind: kind}} }

// Meta matches packets with a property that starts with some bytes.
func Meta(key expr.MetaKey, value ...byte) Match {
	return Match{&expr.Meta{Key: key, Register: 1}, &expr.Cmp{Register: 1, Data: value}}
}

// Header matches packets that have some bytes at an offset in one of their headers.
func Header(base expr.PayloadBase, offset uint32, value ...byte) Match {
	return Match{&expr.Payload{DestRegister: 1, Base: base, Offset: offset, Len: uint32(len(value))}, &expr.Cmp{Register: 1, Data: value}}
}

// SetChain queues the making of a chain, with these rules in place of any that it has.
func SetChain(conn *nftables.Conn, chain *nftables.Chain, rules ...Match) {
	conn.FlushChain(conn.AddChain(chain))
	for _, rule := range rules {
		conn.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: rule})
	}
}

// HasRules reports whether a chain is there and has not been flushed.
func HasRules(table *nftables.Table, chain string) bool {
	rules, err := new(nftables.Conn).GetRules(table, &nftables.Chain{Name: chain})
	return err == nil && len(rules) > 0
}

// Exception lets some IPv4 packets through the host's firewall. A packet must pass every chain on its hook, and no verdict
// in Caravan's own table overrules a drop in another. So an exception's rules go into each of the others.
type Exception struct {
	// Comment marks the rules.
	Comment string
	Hook    *nftables.ChainHook
	// First puts them before the chain's own rules. Otherwise they overrule only its policy.
	First bool
	// Accept returns what to accept. For a chain of iptables it must use only what iptables can read back, or that
	// program refuses to touch the table, and so do Docker and ufw.
	Accept func(iptables bool) []Match
	// Legacy says the same in the options of iptables.
	Legacy []string
}

func (e Exception) isNeeded(dropsTheRest, hasRules bool) bool {
	return dropsTheRest || e.First && hasRules
}

// Ensure adds the rules to each chain that could drop a packet, and lacks them.
func (e Exception) Ensure() error { return errors.Join(e.ensure(), e.ensureLegacy()) }

func (e Exception) ensure() error {
	return e.inEachChain(func(conn *nftables.Conn, chain *nftables.Chain, rules []*nftables.Rule) {
		dropsTheRest := chain.Policy != nil && *chain.Policy == nftables.ChainPolicyDrop
		if slices.ContainsFunc(rules, e.marks) || !e.isNeeded(dropsTheRest, len(rules) > 0) {
			return
		}
		var onlyIPv4 Match
		if chain.Table.Family == nftables.TableFamilyINet {
			onlyIPv4 = Meta(expr.MetaKeyNFPROTO, unix.NFPROTO_IPV4)
		}
		iptables := chain.Table.Family == nftables.TableFamilyIPv4 && (chain.Name == "INPUT" || chain.Name == "FORWARD")
		for _, match := range e.Accept(iptables) {
			rule := &nftables.Rule{
				Table: chain.Table, Chain: chain, UserData: e.userData(),
				Exprs: slices.Concat(onlyIPv4, match, Verdict(expr.VerdictAccept)),
			}
			if e.First {
				conn.InsertRule(rule)
			} else {
				conn.AddRule(rule)
			}
		}
	})
}

// Remove takes the rules out again.
func (e Exception) Remove() error { return errors.Join(e.remove(), e.removeLegacy()) }

func (e Exception) remove() error {
	return e.inEachChain(func(conn *nftables.Conn, _ *nftables.Chain, rules []*nftables.Rule) {
		for _, rule := range rules {
			if e.marks(rule) {
				_ = conn.DelRule(rule) // it fails only for a rule that has not come from the kernel
			}
		}
	})
}

// inEachChain makes one transaction for each of the host's own filter chains on the hook.
func (e Exception) inEachChain(change func(*nftables.Conn, *nftables.Chain, []*nftables.Rule)) error {
	chains, failure := new(nftables.Conn).ListChains()
	for _, chain := range chains {
		ipv4 := chain.Table.Family == nftables.TableFamilyIPv4 || chain.Table.Family == nftables.TableFamilyINet
		onHook := chain.Type == nftables.ChainTypeFilter && chain.Hooknum != nil && *chain.Hooknum == *e.Hook
		if !ipv4 || !onHook || strings.HasPrefix(chain.Table.Name, TablePrefix) {
			continue
		}
		conn := new(nftables.Conn)
		rules, err := conn.GetRules(chain.Table, chain)
		if err == nil {
			change(conn, chain, rules)
			err = conn.Flush()
		}
		// firewalld locks its table, but passes packets whose address was translated. A chain may also go meanwhile.
		if !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.ENOENT) {
			failure = errors.Join(failure, err)
		}
	}
	return failure
}

func (e Exception) userData() []byte {
	return userdata.AppendString(nil, userdata.TypeComment, e.Comment)
}

// marks reports whether a rule is the exception's. After iptables-save and iptables-restore its comment is a match.
func (e Exception) marks(rule *nftables.Rule) bool {
	return bytes.Equal(rule.UserData, e.userData()) || slices.ContainsFunc(rule.Exprs, func(part expr.Any) bool {
		match, ok := part.(*expr.Match)
		if !ok {
			return false
		}
		comment, ok := match.Info.(*xt.Comment)
		return ok && string(*comment) == e.Comment
	})
}
