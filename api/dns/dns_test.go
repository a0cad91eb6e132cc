package dns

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

	"caravan/agent/agenttest"
	"caravan/model"
	"caravan/store"
)

func TestMain(m *testing.M) { agenttest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// catalogOf returns a store in which another node runs these services, by namespace.
func catalogOf(t testing.TB, services map[string][]model.ServiceInstance) *store.Store {
	catalog := agenttest.Start(t, 1)[0].Store()
	catalog.Write(func(tx *store.Tx) {
		node := &model.Node{ID: model.NewID[model.NodeID](), Name: "far", Datacenter: "dc1"}
		tx.Put(node)
		for namespace, instances := range services {
			job := &model.Job{
				Key: model.JobKey{Namespace: namespace, ID: "job"}, Revision: model.NewID[model.RevisionID](),
				Type: model.Service, Groups: []*model.Group{{Name: "g", Count: 1}},
			}
			id := model.NewID[model.AllocID]()
			tx.Put(job)
			tx.Put(&model.Placement{ID: id, Job: job.Key, Revision: job.Revision, Group: "g", Node: node.ID})
			tx.Put(&model.Report{Alloc: id, Job: job.Key, Node: node.ID, Services: instances})
		}
	})
	return catalog
}

func serve(t *testing.T, catalog *store.Store, f *forwarder) netip.AddrPort {
	s, err := Listen(catalog, netip.MustParseAddrPort("127.0.0.1:0"))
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
	failing := []model.CheckResult{{Status: model.CheckFailing}}
	server := serve(t, catalogOf(t, map[string][]model.ServiceInstance{
		"default": {
			{Name: "web", Address: "192.0.2.1", Port: 81, Tags: []string{"v1.2"}},
			{Name: "web", Address: "192.0.2.1", Port: 82, Tags: []string{"Blue"}},
			{Name: "web", Address: "2001:db8::1", Port: 83},
			{Name: "web", Address: "192.0.2.9", Port: 89, Checks: failing},
			{Name: "sick", Address: "192.0.2.9", Checks: failing},
			{Name: "named", Address: "db.example", Port: 5432},
		},
		"shop": {
			{Name: "web", Provider: "nomad", Address: "192.0.2.7"},
			{Name: "Cart", Provider: "consul", Address: "192.0.2.8"},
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
	var many []model.ServiceInstance
	for i := range 100 {
		many = append(many, model.ServiceInstance{Name: "web", Address: fmt.Sprint("192.0.2.", i)})
	}
	server := serve(t, catalogOf(t, map[string][]model.ServiceInstance{"default": many}), nil)
	if short := ask(t, "udp", server, "web.service.consul", dns.TypeA); !short.Truncated || len(short.Answer) == 0 {
		t.Errorf("over UDP: %v", short)
	}
	if whole := ask(t, "tcp", server, "web.service.consul", dns.TypeA); len(whole.Answer) != len(many) {
		t.Errorf("over TCP: %d answers", len(whole.Answer))
	}
}

func TestForwardingIsForTheBridgeAndTheHost(t *testing.T) {
	catalog := catalogOf(t, nil)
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
