package workloads_test

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/docker/docker/api/types/network"
	nomad "github.com/hashicorp/nomad/api"
	"github.com/miekg/dns"

	"caravan/e2e/harness"
	"caravan/internal/rig"
)

func TestBridgeNetwork(t *testing.T) {
	t.Parallel()
	s := dockerSite(t, 1, "").start()
	for name, image := range map[string]string{"mixed": busybox, "native": ""} {
		// Each serves the page that the other has fetched from it on localhost.
		serve := func(own, other int) string {
			return fmt.Sprintf(`cd $NOMAD_TASK_DIR; echo $NOMAD_TASK_NAME > name; busybox httpd -p %d
				until busybox wget -q -O peer 127.0.0.1:%d/name; do sleep 0.05; done; %s`, own, other, idle)
		}
		s.launch(job{
			name:  name,
			group: block("network", `mode = "bridge"`, `port "http" { to = 80 }`) + service(name, check("http", `path = "/peer"`, `address_mode = "alloc"`)),
			tasks: []task{{name: "outer", script: serve(80, 81)}, {name: "inner", image: image, script: serve(81, 80)}},
		}, "running")
		s.awaitPage(s.address(name)+"/peer", "inner")
	}

	s.Kill()
	s.KillPlugins()
	s.Start()
	for _, name := range []string{"mixed", "native"} {
		id := s.AwaitAllocs(name, "running", 1)[0].ID
		s.awaitSaying([]string{"alloc", "fs", id, "inner/local/peer"}, "outer")
		s.Run("alloc", "restart", id)
		s.awaitPage(s.address(name)+"/peer", "inner")
		s.awaitSaying([]string{"alloc", "checks", id}, "success")
		s.must(harness.Equal(s.Run("alloc", "exec", "-task", "outer", id, "busybox", "wget", "-qO-", "127.0.0.1:80/name"), "outer\n"))
		s.Run("job", "stop", name)
	}
	s.awaitContainers(0)
	s.until("the links to go", func() error {
		return harness.Equal(strings.Contains(s.output(s.engine.Command("busybox", "ip", "link")), "caravan"), false)
	})
}

func TestServiceOnAnOwnNetworkHasTheContainersAddress(t *testing.T) {
	t.Parallel()
	s := dockerSite(t, 1, "").start()
	_, err := s.engine.Client.NetworkCreate(t.Context(), "own", network.CreateOptions{
		IPAM: &network.IPAM{Config: []network.IPAMConfig{{Subnet: "198.19.0.0/24"}}},
	})
	s.must(err)
	s.launch(job{name: "app", group: block("network", `port "http" { to = 80 }`), tasks: []task{{
		image: busybox, script: "echo here > /tmp/page; httpd -p 80 -h /tmp; " + idle,
		config: "ports = [\"http\"]\nnetwork_mode = \"own\"\nipv4_address = \"198.19.0.9\"",
		more:   service("auto") + service("host", `address_mode = "host"`),
	}}}, "running")
	s.must(harness.Equal(s.address("auto"), "198.19.0.9:80"))
	s.must(harness.Contains(s.address("host"), s.Addr.String()))
	s.awaitPage(s.address("auto")+"/page", "here")
	s.awaitPage(s.address("host")+"/page", "here")
}

// serveOutsideName gives the engine's host a resolver of its own, which knows only example.test.
func (s *site) serveOutsideName(address string) {
	server := &dns.Server{Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetRcode(query, dns.RcodeNameError)
		if record, _ := dns.NewRR("example.test. A " + address); query.Question[0].Name == record.Header().Name {
			reply.Rcode, reply.Answer = dns.RcodeSuccess, []dns.RR{record}
		}
		_ = w.WriteMsg(reply)
	})}
	s.must(s.engine.Do(func() (err error) {
		server.PacketConn, err = net.ListenPacket("udp", s.Addr.String()+":53")
		return err
	}))
	s.tb.Cleanup(func() { server.PacketConn.Close() })
	go func() { _ = server.ActivateAndServe() }()
	config := filepath.Join(s.cluster.Dir, "resolv.conf")
	s.must(os.WriteFile(config, []byte("nameserver "+s.Addr.String()+"\n"), 0o644))
	s.output(s.engine.Command("busybox", "mount", "--bind", config, "/etc/resolv.conf"))
}

// containersOnEveryNetwork starts an idle container on each kind of network, and returns the allocs' IDs.
func (s *site) containersOnEveryNetwork(namespace string) (ids []string) {
	_, err := s.engine.Client.NetworkCreate(s.tb.Context(), "own", network.CreateOptions{})
	s.must(err)
	for name, j := range map[string]job{
		"default": {tasks: []task{{}}},
		"host":    {tasks: []task{{config: `network_mode = "host"`}}},
		"own":     {tasks: []task{{config: `network_mode = "own"`}}},
		"group":   {tasks: []task{{}}, group: block("network", `mode = "bridge"`)},
	} {
		// Each looks the database up the moment that it starts.
		j.name, j.tasks[0].image, j.tasks[0].script = name, busybox, "nslookup -type=a db.service.consul.; echo asked; "+idle
		s.RunJob(j.String(), "-detach", "-namespace", namespace)
	}
	s.until("the containers to run", func() error {
		allocs, _, err := s.API().Allocations().List(&nomad.QueryOptions{Namespace: namespace, Filter: `ClientStatus == "running" and JobID != "db"`})
		ids = nil
		for _, a := range allocs {
			ids = append(ids, a.ID)
		}
		return errors.Join(err, harness.Equal(len(ids), 4))
	})
	return ids
}

func (s *site) offerDatabase(namespace, address string) {
	db := job{name: "db", group: block("network", `port "http" {}`) + service("db", fmt.Sprintf("address = %q", address)), tasks: []task{{script: idle}}}
	s.RunJob(db.String(), "-detach", "-namespace", namespace)
	s.awaitSaying([]string{"service", "info", "-namespace", namespace, "db"}, address)
}

// inContainer runs a script in an alloc's container, without the agent's help.
func (s *site) inContainer(alloc, script string) string {
	text, _ := s.engine.Command("docker", "-H", s.engine.Endpoint, "exec", "main-"+alloc, "sh", "-c", script).CombinedOutput()
	return string(text)
}

func TestNamesAlwaysResolveInContainers(t *testing.T) {
	t.Parallel()
	s := dockerSite(t, 1, "")
	s.serveOutsideName("203.0.113.7")
	s.start().offerDatabase("default", "203.0.113.5")
	ids := s.containersOnEveryNetwork("default")
	resolve := func() (err error) {
		for _, id := range ids {
			answers := s.inContainer(id, "nslookup -type=a db.service.consul.; nslookup -type=a example.test.")
			err = errors.Join(err, harness.Contains(answers, "203.0.113.5", "203.0.113.7"))
		}
		return err
	}
	for _, id := range ids {
		// With a second resolver, musl would take whichever answer came first.
		s.must(harness.Equal(s.inContainer(id, "grep -c ^nameserver /etc/resolv.conf"), "1\n"))
	}
	s.must(resolve())

	s.Kill()
	s.must(resolve())
	s.KillPlugins()
	if answer := s.inContainer(ids[0], "timeout 1 nslookup -type=a db.service.consul."); strings.Contains(answer, "refused") {
		t.Errorf("a lookup between two plugins is not left to try again:\n%s", answer)
	}
	s.Start()
	s.awaitDocker(true)
	s.until("names to resolve through a new plugin", resolve)

	for _, firewall := range []string{
		"iptables -A INPUT -i lo -j ACCEPT; iptables -P INPUT DROP",
		"iptables -F INPUT; iptables -A INPUT -i lo -j ACCEPT; iptables -A INPUT -j REJECT",
		"iptables-save | iptables-restore; iptables -S INPUT | grep -c 'dport 8653' | grep -x 2",
		"iptables-legacy -A INPUT -i lo -j ACCEPT; iptables-legacy -P INPUT DROP; nft add table wake", // its first use ever is noticed only with some other change
		"nft 'flush ruleset; add table inet f; add chain inet f in { type filter hook input priority 0; policy drop; }; add rule inet f in iif lo accept'",
	} {
		s.output(s.engine.Command("sh", "-ec", firewall))
		s.until("names to resolve after "+firewall, resolve)
	}
}

func TestThePluginTakesItsRulesWithIt(t *testing.T) {
	t.Parallel()
	s := dockerSite(t, 1, "")
	s.output(s.engine.Command("sh", "-ec", "iptables -A INPUT -p tcp --dport 23 -j DROP; iptables-legacy -A INPUT -p tcp --dport 23 -j DROP"))
	rules := func() int {
		return strings.Count(s.output(s.engine.Command("sh", "-c", "nft list tables; iptables -S; iptables-legacy -S")), "caravan-dns")
	}
	s.start()
	s.must(harness.Equal(rules(), 5))
	s.Stop()
	for _, plugin := range s.Plugins() {
		plugin.Signal(syscall.SIGTERM)
	}
	s.until("the rules to go", func() error { return harness.Equal(rules(), 0) })
}

func TestContainersKeepTheResolverThatTheyWereGiven(t *testing.T) {
	t.Parallel()
	s := dockerSite(t, 1, "").start()
	s.offerDatabase("default", "203.0.113.5")
	before := s.launch(job{name: "before", tasks: []task{{image: busybox, script: idle}}}, "running")
	s.Stop()
	s.Config = strings.Replace(s.Config, "endpoint", "disable_service_dns = true\nendpoint", 1)
	s.Start()
	after := s.launch(job{name: "after", tasks: []task{{image: busybox, script: idle}}}, "running")
	s.must(harness.Equal(strings.Contains(s.inContainer(after, "cat /etc/resolv.conf"), "nameserver "+rig.DockerGateway), false))
	s.must(harness.Contains(s.inContainer(before, "nslookup -type=a db.service.consul."), "203.0.113.5"))
}

func TestAJobCanHavePort53(t *testing.T) {
	t.Parallel()
	s := dockerSite(t, 1, "").start()
	s.offerDatabase("default", "203.0.113.5")
	id := s.launch(job{name: "dns", group: block("network", `port "dns" { static = 53 }`), tasks: []task{{
		image: busybox, config: `network_mode = "host"`,
		script: "echo mine > /tmp/page; httpd -p 53 -h /tmp; " + idle,
	}}}, "running")
	s.awaitPage(s.Addr.String()+":53/page", "mine")
	s.must(s.engine.Do(func() error { // busybox serves nothing over UDP
		socket, err := net.ListenPacket("udp", ":53")
		if err == nil {
			t.Cleanup(func() { socket.Close() })
		}
		return err
	}))
	s.must(harness.Contains(s.inContainer(id, "nslookup -type=a db.service.consul."), "203.0.113.5"))
}

func TestABareNameFindsTheAskersOwnNamespace(t *testing.T) {
	t.Parallel()
	s := dockerSite(t, 1, "").start()
	s.offerDatabase("default", "203.0.113.1")
	for namespace, address := range map[string]string{"prod": "203.0.113.2", "staging": "203.0.113.3"} {
		s.Run("namespace", "apply", namespace)
		s.offerDatabase(namespace, address)
	}
	for _, id := range s.containersOnEveryNetwork("prod") {
		logs := []string{"alloc", "logs", "-namespace", "prod", id}
		s.awaitSaying(logs, "asked")
		s.must(harness.Equal(fmt.Sprint(regexp.MustCompile(`203\.0\.113\.\d`).FindAllString(s.Run(logs...), -1)), "[203.0.113.2]"))
	}
}

func TestDNSListsHealthyInstancesOnly(t *testing.T) {
	t.Parallel()
	s := plainSite(t, 2).start()
	s.RunJob(job{
		name: "pool",
		group: "count = 2\n" + block("network", `port "http" {}`) + service("pool",
			check("script", `task = "main"`, `command = "/bin/sh"`, `args = ["-c", "[ ! -e $OUT/sick-$NOMAD_ALLOC_INDEX ] || exit 2"]`)),
		tasks: []task{{script: idle}},
	}.String(), "-detach")
	expect := func(count int) {
		t.Helper()
		for _, n := range s.cluster.Nodes {
			for _, kind := range []uint16{dns.TypeA, dns.TypeSRV} {
				s.until(fmt.Sprint(count, " records of type ", dns.Type(kind)), func() error {
					reply, err := dns.Exchange(new(dns.Msg).SetQuestion("pool.service.consul.", kind), netip.AddrPortFrom(n.Addr, harness.DNSPort).String())
					s.must(err)
					return harness.Equal(len(reply.Answer), count)
				})
			}
		}
	}
	expect(2)
	sick := s.cluster.Write("out/sick-0", "")
	expect(1)
	s.must(os.Remove(sick))
	expect(2)
	s.Run("job", "stop", "pool")
	expect(0)
}
