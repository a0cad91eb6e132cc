package servicedns

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"caravan/model"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// catalogOf returns a catalog with one alloc in each namespace, which is named after it.
func catalogOf(services map[string][]Instance) *Catalog {
	catalog, update := NewCatalog(), Update{Allocs: map[model.AllocID][]Instance{}}
	for namespace, instances := range services {
		for i := range instances {
			instances[i].Namespace, instances[i].Datacenter = namespace, "dc1"
			instances[i].Healthy = instances[i].Address != sick
		}
		update.Allocs[model.AllocID(namespace)] = instances
	}
	catalog.Apply(update)
	return catalog
}

// sick is the address of instances that fail their checks.
const sick = "192.0.2.9"

func serve(t *testing.T, catalog *Catalog, f *forwarder) netip.AddrPort {
	s, err := Listen(catalog.Named, netip.MustParseAddrPort("127.0.0.1:0"))
	must(t, err)
	s.forwarder = f
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- s.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		must(t, <-stopped)
	})
	return s.Addr()
}

func ask(t *testing.T, network string, server netip.AddrPort, name string, kind uint16) *dns.Msg {
	t.Helper()
	client := dns.Client{Net: network, Timeout: time.Minute}
	reply, _, err := client.Exchange(new(dns.Msg).SetQuestion(dns.Fqdn(name), kind), server.String())
	must(t, err)
	return reply
}

// gist returns a reply's code, and the data of its records in order.
func gist(reply *dns.Msg) string {
	var data []string
	for _, record := range slices.Concat(reply.Answer, reply.Extra) {
		data = append(data, strings.TrimPrefix(record.String(), record.Header().String()))
	}
	slices.Sort(data)
	return strings.Join(append([]string{dns.RcodeToString[reply.Rcode]}, data...), ", ")
}

func TestCatalog(t *testing.T) {
	server := serve(t, catalogOf(map[string][]Instance{
		"default": {
			{Service: "web", Address: "192.0.2.1", Port: 81, Tags: []string{"v1.2"}},
			{Service: "web", Address: "192.0.2.1", Port: 82, Tags: []string{"Blue"}},
			{Service: "web", Address: "2001:db8::1", Port: 83},
			{Service: "web", Address: sick, Port: 89},
			{Service: "sick", Address: sick},
			{Service: "named", Address: "db.example", Port: 5432},
		},
		"shop": {
			{Service: "web", Provider: "nomad", Address: "192.0.2.7"},
			{Service: "Cart", Provider: "consul", Address: "192.0.2.8"},
		},
	}), nil)
	for _, c := range []struct {
		name string
		kind uint16
		want string
	}{
		{"web.service.consul", dns.TypeA, "NOERROR, 192.0.2.1"},
		{"WEB.Service.DC1.Consul", dns.TypeAAAA, "NOERROR, 2001:db8::1"},
		{"blue.web.service.consul", dns.TypeSRV, "NOERROR, 1 1 82 c0000201.addr.consul., 192.0.2.1"},
		{"v1.2.web.service.consul", dns.TypeSRV, "NOERROR, 1 1 81 c0000201.addr.consul., 192.0.2.1"},
		{"_web._blue.service.consul", dns.TypeSRV, "NOERROR, 1 1 82 c0000201.addr.consul., 192.0.2.1"},
		{"_named._tcp.consul", dns.TypeSRV, "NOERROR, 1 1 5432 db.example."},
		{"c0000201.addr.consul", dns.TypeA, "NOERROR, 192.0.2.1"},
		{"web.service.shop.ns.consul", dns.TypeA, "NOERROR, 192.0.2.7"},
		{"cart.service.consul", dns.TypeA, "NOERROR, 192.0.2.8"},
		{"cart.service.consul", dns.TypeAAAA, "NOERROR"},
		{"sick.service.consul", dns.TypeA, "NXDOMAIN"},
		{"red.web.service.consul", dns.TypeA, "NXDOMAIN"},
		{"web.service.dc2.consul", dns.TypeA, "NXDOMAIN"},
		{"web.consul", dns.TypeA, "NXDOMAIN"},
		{"example.test", dns.TypeA, "REFUSED"},
	} {
		for _, network := range []string{"udp", "tcp"} {
			reply := ask(t, network, server, c.name, c.kind)
			if got := gist(reply); got != c.want || reply.Authoritative != (c.want != "REFUSED") {
				t.Errorf("%s over %s: got %s, want %s", c.name, network, got, c.want)
			}
		}
	}
}

func TestLongAnswerMovesToTCP(t *testing.T) {
	var many []Instance
	for i := range 100 {
		many = append(many, Instance{Service: "web", Address: fmt.Sprint("198.51.100.", i)})
	}
	server := serve(t, catalogOf(map[string][]Instance{"default": many}), nil)
	if short := ask(t, "udp", server, "web.service.consul", dns.TypeA); !short.Truncated || len(short.Answer) == 0 {
		t.Errorf("over UDP: %v", short)
	}
	if whole := ask(t, "tcp", server, "web.service.consul", dns.TypeA); len(whole.Answer) != len(many) {
		t.Errorf("over TCP: %d answers", len(whole.Answer))
	}
}

func TestForwardingIsForTheBridgeAndTheHost(t *testing.T) {
	catalog := catalogOf(nil)
	refusing := serve(t, catalog, nil)
	upstream, err := Listen(nil, netip.MustParseAddrPort("127.0.0.1:0"))
	must(t, err)
	defer upstream.Close()
	go dns.ActivateAndServe(nil, upstream.udp, dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) { //nolint:errcheck // It ends with its socket.
		reply := new(dns.Msg).SetReply(query)
		reply.Answer = addressRecords(query.Question[0].Name, dns.TypeA, netip.MustParseAddr("192.0.2.5"))
		w.WriteMsg(reply) //nolint:errcheck // The test would see no answer.
	}))
	resolvers := func() ([]netip.AddrPort, error) { return []netip.AddrPort{refusing, upstream.Addr()}, nil }

	const forwarded = "NOERROR, 192.0.2.5"
	for _, c := range []struct{ gateway, from, want string }{
		{"127.0.0.1", "127.0.0.2", forwarded},
		{"172.17.0.1", "127.0.0.1", forwarded},
		{"172.17.0.1", "127.0.0.2", "REFUSED"},
	} {
		server := serve(t, catalog, newForwarder(netip.MustParseAddr(c.gateway), resolvers))
		client := dns.Client{Timeout: time.Minute, Dialer: &net.Dialer{LocalAddr: &net.UDPAddr{IP: net.ParseIP(c.from)}}}
		reply, _, err := client.Exchange(new(dns.Msg).SetQuestion("example.test.", dns.TypeA), server.String())
		must(t, err)
		if got := gist(reply); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestForwarderNeverAsksItself(t *testing.T) {
	path := filepath.Join(t.TempDir(), "resolv.conf")
	must(t, os.WriteFile(path, []byte("nameserver 172.17.0.1\nnameserver 192.0.2.53\n"), 0o600))
	got, err := resolversIn(path, netip.MustParseAddrPort("172.17.0.1:53"))
	if err != nil || fmt.Sprint(got) != "[192.0.2.53:53]" {
		t.Errorf("got %v, %v", got, err)
	}
}

func lookUp(catalog *Catalog, name, asker string) string {
	return gist(answer(context.Background(), catalog.Named, new(dns.Msg).SetQuestion(name+".service.consul.", dns.TypeA), func() string { return asker }))
}

func TestABareNameFindsOneNamespace(t *testing.T) {
	in := func(address string, names ...string) (instances []Instance) {
		for _, name := range names {
			instances = append(instances, Instance{Service: name, Provider: "consul", Address: address})
		}
		return instances
	}
	catalog := catalogOf(map[string][]Instance{
		"default": in("192.0.2.1", "db", "mail", "queue"),
		"prod":    slices.Concat(in("192.0.2.2", "db", "web"), in(sick, "queue"), []Instance{{Service: "own", Address: "192.0.2.2"}}),
		"staging": in("192.0.2.3", "db", "web", "queue", "tools"),
	})
	for _, c := range []struct{ name, asker, want string }{
		{"db", "prod", "NOERROR, 192.0.2.2"},
		{"db", "staging", "NOERROR, 192.0.2.3"},
		{"db", "", "NOERROR, 192.0.2.1"},
		{"mail", "prod", "NOERROR, 192.0.2.1"},
		{"tools", "prod", "NOERROR, 192.0.2.3"},
		{"queue", "prod", "NXDOMAIN"},
		{"web", "default", "NXDOMAIN"},
		{"own", "prod", "NOERROR, 192.0.2.2"},
		{"own", "staging", "NXDOMAIN"},
	} {
		if got := lookUp(catalog, c.name, c.asker); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestUpdatesLeaveNothingBehind(t *testing.T) {
	catalog := NewCatalog()
	web := func(name, address string) []Instance {
		return []Instance{{Service: name, Namespace: "default", Address: address, Healthy: true}}
	}
	type allocs = map[model.AllocID][]Instance
	for _, step := range []struct {
		update Update
		want   string
	}{
		{Update{Allocs: allocs{"a": web("Web", "192.0.2.1")}}, "NOERROR, 192.0.2.1"},
		{Update{Allocs: allocs{"b": web("web", "192.0.2.2")}}, "NOERROR, 192.0.2.1, 192.0.2.2"},
		{Update{Allocs: allocs{"a": web("other", "192.0.2.1")}}, "NOERROR, 192.0.2.2"},
		{Update{Allocs: allocs{"c": web("WEB", "192.0.2.3")}, Whole: true}, "NOERROR, 192.0.2.3"},
		{Update{Allocs: allocs{"c": nil}}, "NXDOMAIN"},
	} {
		catalog.Apply(step.update)
		if got := lookUp(catalog, "web", ""); got != step.want {
			t.Errorf("%+v: got %s", step, got)
		}
	}
	if len(catalog.allocs)+len(catalog.byName) > 0 {
		t.Errorf("left: %v, %v", catalog.allocs, catalog.byName)
	}
}

func BenchmarkAnswer(b *testing.B) {
	for _, count := range []int{0, 10_000} {
		var others []Instance
		for i := range count {
			others = append(others, Instance{Service: fmt.Sprint("other", i)})
		}
		catalog := catalogOf(map[string][]Instance{"default": {{Service: "web", Address: "192.0.2.1"}}, "rest": others})
		b.Run(fmt.Sprint(count, " others"), func(b *testing.B) {
			for b.Loop() {
				lookUp(catalog, "web", "")
			}
		})
	}
}
