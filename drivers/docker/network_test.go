package docker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/system"

	"caravan/drivers"
	"caravan/drivers/drivertest"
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

	client := n.task("nc -w 30 localhost 80; hostname; for file in /etc/hosts /etc/resolv.conf; do cat $file; echo >> $file || exit 1; done",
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

// The driver runs outside the engine's network here, as with an engine on another machine.
func TestAResolverThatCannotAnswerIsNotHandedOut(t *testing.T) {
	n := newNode(t, NodeConfig{})
	contains(t, n.awaitHealth(true).Description, "service names do not resolve")
	if resolvers := printed(t, n.task("cat /etc/resolv.conf", nil)); strings.Contains(resolvers, rig.DockerGateway) {
		t.Fatalf("it was:\n%s", resolvers)
	}
	chosen := n.task("grep ^nameserver /etc/resolv.conf", nil)
	chosen.Spec.DNS = &model.DNS{Servers: []string{"192.0.2.53"}}
	drivertest.Equal(t, "the job's own resolvers", printed(t, chosen), "nameserver 192.0.2.53\n")
}

func TestMACAddressOnAnOwnNetwork(t *testing.T) {
	n, own := newNode(t, NodeConfig{}), string(model.NewID[model.AllocID]())
	_, err := n.engine.Client.NetworkCreate(t.Context(), own, network.CreateOptions{})
	must(t, err)
	task := n.task("cat /sys/class/net/eth0/address", block{"network_mode": own, "network_aliases": []string{"db"}, "mac_address": "02:00:00:00:00:08"})
	drivertest.Equal(t, "address", printed(t, task), "02:00:00:00:00:08\n")
}

func TestTheHolderIsBuiltForTheEngineAndNotTheKernel(t *testing.T) {
	n := newNodeBehindProxy(t, func(r *http.Response) error {
		if !strings.HasSuffix(r.Request.URL.Path, "/info") {
			return nil
		}
		var info system.Info
		readErr := json.NewDecoder(r.Body).Decode(&info)
		info.Architecture = "another"
		changed, writeErr := json.Marshal(info)
		r.Body = io.NopCloser(bytes.NewReader(changed))
		r.Header.Del("Content-Length")
		return errors.Join(readErr, writeErr)
	})
	_, _ = n.engine.Client.ImageRemove(t.Context(), holderImage, image.RemoveOptions{Force: true}) // another test may have made it
	task := n.task("echo ran", nil)
	n.sandbox(task, model.BridgeNetworking)
	drivertest.Equal(t, "output", printed(t, task), "ran\n")
}
