package servicedns

import (
	"context"
	"encoding/hex"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"caravan/model"
)

const (
	zone = "consul."
	// addressZone holds the targets of SRV records: an address in hexadecimal names itself.
	addressZone = ".addr." + zone
)

// lookup is what a name under the zone asks for.
type lookup struct {
	service, tag string
	// Each of these is empty if the name does not say.
	namespace, datacenter string
}

// parseName reads [TAG.]NAME.service[.PLACE].consul or _NAME._TAG[.service][.PLACE].consul, in lower case.
// PLACE is DATACENTER or NAMESPACE.ns, and the tags tcp and udp in the second form stand for none.
func parseName(name string) (l lookup, ok bool) {
	labels := dns.SplitDomainName(strings.TrimSuffix(name, zone))
	var subject, place []string
	switch at := lastIndex(labels, "service"); {
	case at > 0:
		subject, place = labels[:at], labels[at+1:]
	case len(labels) >= 2 && strings.HasPrefix(labels[0], "_"):
		subject, place = labels[:2], labels[2:]
	default:
		return l, false
	}
	last := len(subject) - 1
	l.service, l.tag = subject[last], strings.Join(subject[:last], ".")
	if last == 1 && strings.HasPrefix(subject[0], "_") && strings.HasPrefix(subject[1], "_") {
		l.service, l.tag = subject[0][1:], subject[1][1:]
		if l.tag == "tcp" || l.tag == "udp" {
			l.tag = ""
		}
	}
	switch {
	case len(place) == 1:
		l.datacenter = place[0]
	case len(place) == 2 && place[1] == "ns":
		l.namespace = place[0]
	case len(place) > 0:
		return l, false
	}
	return l, true
}

func lastIndex(labels []string, label string) int {
	for i, candidate := range slices.Backward(labels) {
		if candidate == label {
			return i
		}
	}
	return -1
}

// pick returns the healthy ones of a service's instances that a lookup finds, in random order, which spreads the load.
func (l lookup) pick(found []Instance, askersNamespace func() string) []Instance {
	namespace := l.namespace
	if namespace == "" {
		namespace = ImpliedNamespace(found, askersNamespace)
	}
	found = slices.DeleteFunc(found, func(i Instance) bool {
		return !i.Healthy || !strings.EqualFold(i.Namespace, namespace) || !l.covers(i)
	})
	rand.Shuffle(len(found), func(i, j int) { found[i], found[j] = found[j], found[i] })
	return found
}

// ImpliedNamespace picks the one namespace that answers for a bare name, or none. Instances that are not healthy count too:
// while production's database fails its check, production must not be sent to staging's.
func ImpliedNamespace(all []Instance, askersNamespace func() string) string {
	in := map[string]bool{}
	// Consul knows nothing of Nomad's namespaces, so the jobs that were written for it expect one catalog.
	var inConsul []string
	for _, instance := range all {
		in[instance.Namespace] = true
		if instance.Provider == "consul" && !slices.Contains(inConsul, instance.Namespace) {
			inConsul = append(inConsul, instance.Namespace)
		}
	}
	inDefault := in[model.DefaultNamespace]
	delete(in, model.DefaultNamespace)
	if len(in) > 0 { // or else it does not matter who asks, which may take a moment to find out
		if own := askersNamespace(); in[own] {
			return own
		}
	}
	switch {
	case inDefault:
		return model.DefaultNamespace
	case len(inConsul) == 1:
		return inConsul[0]
	default:
		return ""
	}
}

func (l lookup) covers(i Instance) bool {
	tagged := l.tag == "" || slices.ContainsFunc(i.Tags, func(tag string) bool { return strings.EqualFold(tag, l.tag) })
	return tagged && (l.datacenter == "" || strings.EqualFold(l.datacenter, i.Datacenter))
}

// answer answers a query about a name in the zone. Nothing may be cached, since an instance can go at any moment.
func answer(ctx context.Context, source Source, query *dns.Msg, askersNamespace func() string) *dns.Msg {
	question := query.Question[0]
	name := strings.ToLower(question.Name)
	reply := new(dns.Msg).SetReply(query)
	reply.Authoritative = true

	exists := name == zone || name == "service."+zone
	if address, ok := addressIn(name); ok {
		exists, reply.Answer = true, addressRecords(question.Name, question.Qtype, address)
	} else if l, ok := parseName(name); ok {
		named, err := source(ctx, l.service)
		if err != nil {
			return new(dns.Msg).SetRcode(query, dns.RcodeServerFailure)
		}
		instances := l.pick(named, askersNamespace)
		exists = len(instances) > 0
		for _, instance := range instances {
			describe(reply, question, instance)
		}
		reply.Answer, reply.Extra = dns.Dedup(reply.Answer, nil), dns.Dedup(reply.Extra, nil)
	}
	if !exists {
		reply.Rcode = dns.RcodeNameError
	}
	if len(reply.Answer) == 0 {
		reply.Ns = []dns.RR{&dns.SOA{Hdr: header(zone, dns.TypeSOA), Ns: "ns." + zone, Mbox: "hostmaster." + zone, Serial: 1}}
	}
	return reply
}

func describe(reply *dns.Msg, question dns.Question, instance Instance) {
	address, err := netip.ParseAddr(instance.Address)
	target := dns.Fqdn(instance.Address) // a service may give a host's name as its address
	if err == nil {
		address = address.Unmap()
		target = hex.EncodeToString(address.AsSlice()) + addressZone
	}
	if _, valid := dns.IsDomainName(target); !valid {
		return
	}
	if question.Qtype != dns.TypeSRV {
		reply.Answer = append(reply.Answer, addressRecords(question.Name, question.Qtype, address)...)
		return
	}
	reply.Answer = append(reply.Answer, &dns.SRV{
		Hdr: header(question.Name, dns.TypeSRV), Priority: 1, Weight: 1, Port: uint16(instance.Port), Target: target,
	})
	reply.Extra = append(reply.Extra, addressRecords(target, dns.TypeANY, address)...)
}

func addressIn(name string) (netip.Addr, bool) {
	digits, inZone := strings.CutSuffix(name, addressZone)
	raw, err := hex.DecodeString(digits)
	address, ok := netip.AddrFromSlice(raw)
	return address, inZone && err == nil && ok
}

// addressRecords returns the record for an address, if it is of the type that was asked for.
func addressRecords(name string, asked uint16, address netip.Addr) []dns.RR {
	switch {
	case address.Is4() && (asked == dns.TypeA || asked == dns.TypeANY):
		return []dns.RR{&dns.A{Hdr: header(name, dns.TypeA), A: address.AsSlice()}}
	case address.Is6() && (asked == dns.TypeAAAA || asked == dns.TypeANY):
		return []dns.RR{&dns.AAAA{Hdr: header(name, dns.TypeAAAA), AAAA: address.AsSlice()}}
	default:
		return nil
	}
}

func header(name string, kind uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: kind, Class: dns.ClassINET}
}
