package docker

import (
	"context"
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/network"
	"github.com/miekg/dns"

	"caravan/drivers"
	"caravan/drivers/drivertest"
	"caravan/drivers/logs"
	"caravan/internal/rig"
	"caravan/model"
)

const greeter = "echo $NOMAD_PORT_http; exec nc -ll -p 80 -e echo hello"

func binding(port, to int) model.PortBinding {
	return model.PortBinding{Label: "http", IP: netip.MustParseAddr(rig.DockerGateway), Port: port, To: to}
}

func (n *node) awaitGreeting(port int) {
	drivertest.Eventually(n.tb, "an answer on the port", func() bool {
		conn, err := n.engine.DialContext(n.tb.Context(), "tcp", net.JoinHostPort(rig.DockerGateway, strconv.Itoa(port)))
		if err != nil {
			return false
		}
		defer conn.Close()
		answer, _ := io.ReadAll(conn)
		return string(answer) == "hello\n"
	})
}

// sandbox gives a task's alloc a namespace, or returns the one that it has.
func (n *node) sandbox(task *drivertest.Task, mode model.NetworkMode) drivers.Sandbox {
	spec := drivers.SandboxSpec{Alloc: task.Spec.ID.Alloc, Mode: mode, Hostname: "group", Ports: task.Spec.Ports}
	sandbox, err := n.driver.CreateSandbox(n.tb.Context(), spec)
	must(n.tb, err)
	n.tb.Cleanup(func() { must(n.tb, n.driver.DestroySandbox(context.Background(), spec.Alloc)) })
	task.Spec.Sandbox = &sandbox
	return sandbox
}

func TestPorts(t *testing.T) {
	n := newNode(t, NodeConfig{})
	modern := n.task(greeter, block{"ports": []string{"http"}})
	modern.Spec.Ports = []model.PortBinding{binding(21001, 80)}
	run := modern.Start()
	n.awaitGreeting(21001)
	drivertest.Equal(t, "has an address", run.Address.IsValid(), true)
	drivertest.Equal(t, "inner port", run.PortMap["http"], 80)

	legacy := n.task(greeter, block{"port_map": []block{{"http": 80}}})
	legacy.Spec.Ports, legacy.Spec.Env = []model.PortBinding{binding(21002, 0)}, []string{"NOMAD_PORT_http=21002"}
	legacy.Spec.Ports[0].Task = legacy.Spec.ID.Name
	legacy.Start()
	n.awaitGreeting(21002)
	legacy.AwaitOutput("80\n")
}

func TestGroupSharesASandbox(t *testing.T) {
	n := newNode(t, NodeConfig{})
	server := n.task(greeter, nil)
	server.Spec.Ports = []model.PortBinding{binding(21003, 80)}
	sandbox := n.sandbox(server, model.BridgeNetworking)
	server.Start()
	n.awaitGreeting(21003)
	n.Restart()
	drivertest.Equal(t, "asked again", n.sandbox(server, model.BridgeNetworking), sandbox)

	client := n.task("nc -w 30 localhost 80; hostname; cat /etc/hosts /etc/resolv.conf",
		block{"extra_hosts": []string{"db:192.0.2.7"}, "dns_servers": []string{"127.0.0.9"}, "interactive": true})
	client.Spec.Sandbox = &sandbox
	contains(t, printed(t, client), "hello\ngroup\n", "192.0.2.7\tdb", sandbox.Address.String()+"\tgroup", "nameserver 127.0.0.9")

	joined, err := n.engine.Command("nsenter", "--net="+sandbox.NetNS, "busybox", "ip", "addr").CombinedOutput()
	must(t, err)
	contains(t, string(joined), sandbox.Address.String())
	drivertest.Equal(t, "garbage", len(n.garbage()), 0)
}

func TestSandboxWithoutNetwork(t *testing.T) {
	n := newNode(t, NodeConfig{})
	task := n.task("ip -o addr | cut -d' ' -f2 | sort -u", nil)
	n.sandbox(task, model.NoNetworking)
	drivertest.Equal(t, "links with addresses", printed(t, task), "lo\n")
	n.destroy(task)
	must(t, n.driver.DestroySandbox(t.Context(), task.Spec.ID.Alloc))
	drivertest.Equal(t, "containers", len(n.containers()), 0)
}

func TestServiceNamesResolve(t *testing.T) {
	n := newNode(t, NodeConfig{})
	if resolvers := printed(t, n.task("cat /etc/resolv.conf", nil)); strings.Contains(resolvers, rig.DockerGateway) {
		t.Fatalf("a resolver that does not answer was handed out:\n%s", resolvers)
	}

	address, _ := n.options.Config.ResolverAddr(n.awaitHealth(true))
	server := &dns.Server{Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		reply.Authoritative = true
		if record, _ := dns.NewRR("db.service.consul. A 192.0.2.7"); query.Question[0].Name == record.Header().Name {
			reply.Answer = []dns.RR{record}
		}
		_ = w.WriteMsg(reply)
	})}
	must(t, n.engine.Do(func() (err error) {
		server.PacketConn, err = net.ListenPacket("udp", address.String())
		return err
	}))
	defer server.PacketConn.Close()
	go func() { _ = server.ActivateAndServe() }()

	own := filepath.Base(filepath.Dir(n.dir))
	_, err := n.engine.Client.NetworkCreate(t.Context(), own, network.CreateOptions{})
	must(t, err)
	const lookUp = "nslookup -type=a db.service.consul. || true"
	for _, mode := range []string{"", "host", own} {
		contains(t, printed(t, n.task(lookUp, block{"network_mode": mode})), "192.0.2.7")
	}
	grouped := n.task(lookUp, nil)
	n.sandbox(grouped, model.BridgeNetworking)
	contains(t, printed(t, grouped), "192.0.2.7")

	chosen := n.task("grep nameserver /etc/resolv.conf", nil)
	chosen.Spec.DNS = &model.DNS{Servers: []string{"192.0.2.53"}}
	printed(t, chosen)
	drivertest.Equal(t, "the job's own resolvers", chosen.Output(logs.Stdout), "nameserver 192.0.2.53\n")
}
