package bridge

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netns"

	"caravan/drivers"
	"caravan/drivers/drivertest"
	"caravan/internal/rig"
	"caravan/model"
)

const (
	isolatedVariable = "CARAVAN_TEST_ISOLATED"
	hostIP, peerIP   = "192.0.2.1", "192.0.2.2"
	here             = "/proc/self/ns/net"
)

// isolated runs a test again in a process with network and mount namespaces of its own, which stand for the
// host. There it returns the namespace of a second machine on the host's network; outside it returns false.
func isolated(t *testing.T) (peer string, inside bool) {
	rig.NeedRoot(t)
	rig.NeedProgram(t, "ip")
	if os.Getenv(isolatedVariable) == "" {
		again := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
		again.Env = append(os.Environ(), isolatedVariable+"=1")
		again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
		if output, err := again.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return "", false
	}
	sh(t, `mount -t tmpfs tmpfs /run; ip link set lo up; ip netns add peer
		ip link add lan type veth peer name lan netns peer
		ip addr add `+hostIP+`/24 dev lan; ip link set lan up
		ip -n peer addr add `+peerIP+`/24 dev lan; ip -n peer link set lan up`)
	return "/run/netns/peer", true
}

func sh(t *testing.T, script string) string {
	t.Helper()
	output, err := exec.Command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

// in opens a socket inside a namespace.
func in[T any](t *testing.T, path string, open func() (T, error)) (T, error) {
	t.Helper()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, homeErr := netns.Get()
	there, thereErr := netns.GetFromPath(path)
	drivertest.Equal(t, "entering", errors.Join(homeErr, thereErr, netns.Set(there)), nil)
	defer func() { drivertest.Equal(t, "leaving", errors.Join(netns.Set(home), home.Close(), there.Close()), nil) }()
	return open()
}

// serve answers TCP and UDP on port 80 with a name and the client's address.
func serve(t *testing.T, ns, name string) {
	t.Helper()
	tcp, err := in(t, ns, func() (net.Listener, error) { return net.Listen("tcp4", ":80") })
	drivertest.Equal(t, "listening", err, nil)
	udp, err := in(t, ns, func() (net.PacketConn, error) { return net.ListenPacket("udp4", ":80") })
	drivertest.Equal(t, "listening", err, nil)
	t.Cleanup(func() { tcp.Close(); udp.Close() })
	go func() {
		for conn, err := tcp.Accept(); err == nil; conn, err = tcp.Accept() {
			fmt.Fprint(conn, name, " ", conn.RemoteAddr().(*net.TCPAddr).IP)
			conn.Close()
		}
	}()
	go func() {
		buf := make([]byte, 16)
		for _, from, err := udp.ReadFrom(buf); err == nil; _, from, err = udp.ReadFrom(buf) {
			_, _ = udp.WriteTo([]byte(name), from)
		}
	}()
}

const patience = 10 * time.Second

func ask(t *testing.T, ns, address string, wait time.Duration) string {
	t.Helper()
	conn, err := in(t, ns, func() (net.Conn, error) { return net.DialTimeout("tcp", address, wait) })
	if err != nil {
		return "no answer"
	}
	defer conn.Close()
	answer, _ := io.ReadAll(conn)
	return string(answer)
}

func askUDP(t *testing.T, conn net.Conn) string {
	t.Helper()
	_, err := conn.Write([]byte("?"))
	drivertest.Equal(t, "sending", errors.Join(err, conn.SetDeadline(time.Now().Add(patience))), nil)
	answer := make([]byte, 16)
	n, _ := conn.Read(answer)
	return string(answer[:n])
}

func spec(ip string, port int) drivers.SandboxSpec {
	return drivers.SandboxSpec{
		Alloc: model.NewID[model.AllocID](), Mode: model.BridgeNetworking,
		Ports: []model.PortBinding{{Label: "http", IP: netip.MustParseAddr(ip), Port: port, To: 80}},
	}
}

func create(t *testing.T, s *Sandboxer, spec drivers.SandboxSpec) drivers.Sandbox {
	t.Helper()
	sandbox, err := s.CreateSandbox(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	return sandbox
}

func TestMappedPortsAnswerFromEverywhere(t *testing.T) {
	iptables := rig.NeedProgram(t, "iptables-nft")
	peer, inside := isolated(t)
	if !inside {
		return
	}
	sh(t, iptables+" -P FORWARD DROP; "+iptables+" -A FORWARD -o docker0 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT")
	// Two agents share the machine.
	a, b := create(t, New("/run/a"), spec(hostIP, 8001)), create(t, New("/run/b"), spec("127.0.0.1", 8002))
	serve(t, a.NetNS, "a")
	serve(t, b.NetNS, "b")
	serve(t, peer, "peer")

	for _, test := range []struct{ what, from, to, want string }{
		{"from another host", peer, hostIP + ":8001", "a " + peerIP},
		{"from the node", here, hostIP + ":8001", "a " + hostIP},
		{"from itself", a.NetNS, hostIP + ":8001", "a 172.26.64.1"},
		{"from another alloc", b.NetNS, hostIP + ":8001", "a 172.26.64.1"},
		{"on loopback", here, "127.0.0.1:8002", "b 172.26.64.1"},
		{"by its own address", here, a.Address.String() + ":80", "a 172.26.64.1"},
		{"between its tasks", a.NetNS, "127.0.0.1:80", "a 127.0.0.1"},
		{"outwards", a.NetNS, peerIP + ":80", "peer " + hostIP},
		{"a loopback port from another host", peer, hostIP + ":8002", "no answer"},
	} {
		drivertest.Equal(t, test.what, ask(t, test.from, test.to, patience), test.want)
	}
	sh(t, "ip -n peer route add default via "+hostIP)
	drivertest.Equal(t, "past the map", ask(t, peer, a.Address.String()+":80", 200*time.Millisecond), "no answer")
	drivertest.Equal(t, "rules that iptables shows", strings.Count(sh(t, iptables+" -S FORWARD"), "caravan+"), 2)
}

func TestSandboxOutlivesItsAgentAndLeavesNothing(t *testing.T) {
	nft := rig.NeedProgram(t, "nft")
	peer, inside := isolated(t)
	if !inside {
		return
	}
	first, second := spec(hostIP, 8001), spec(hostIP, 8001)
	sandbox := create(t, New("/run/a"), first)
	serve(t, sandbox.NetNS, "first")

	s := New("/run/a")
	sh(t, nft+" flush ruleset")
	drivertest.Equal(t, "after a restart", create(t, s, first), sandbox)
	drivertest.Equal(t, "once more", create(t, s, first), sandbox)
	client, err := in(t, peer, func() (net.Conn, error) { return net.Dial("udp", hostIP+":8001") })
	drivertest.Equal(t, "dialling", err, nil)
	drivertest.Equal(t, "UDP", askUDP(t, client), "first")

	if _, err := s.CreateSandbox(t.Context(), second); err == nil || !strings.Contains(err.Error(), "another alloc") {
		t.Fatalf("a port was mapped twice: %v", err)
	}
	drivertest.Equal(t, "destroying", s.DestroySandbox(t.Context(), first.Alloc), nil)
	serve(t, create(t, s, second).NetNS, "second")
	drivertest.Equal(t, "the same UDP flow", askUDP(t, client), "second")

	for range 2 {
		drivertest.Equal(t, "destroying", s.DestroySandbox(t.Context(), second.Alloc), nil)
	}
	left := sh(t, "ip -o link; ls /run/a; "+nft+" list map ip caravan ports")
	for _, trace := range []string{": caravan", "elements", string(first.Alloc), string(second.Alloc)} {
		if strings.Contains(left, trace) {
			t.Errorf("%q is left in:\n%s", trace, left)
		}
	}

	sandbox = create(t, s, first)
	sh(t, nft+" flush ruleset")
	drivertest.Equal(t, "destroying without a table", s.DestroySandbox(t.Context(), first.Alloc), nil)
	drivertest.Equal(t, "still mounted", isNamespace(sandbox.NetNS), false)
}

func TestModeNoneHasOnlyLoopback(t *testing.T) {
	if _, inside := isolated(t); !inside {
		return
	}
	s, alloc := New("/run/a"), model.NewID[model.AllocID]()
	sandbox := create(t, s, drivers.SandboxSpec{Alloc: alloc, Mode: model.NoNetworking})
	serve(t, sandbox.NetNS, "alone")
	serve(t, here, "host")
	drivertest.Equal(t, "loopback", ask(t, sandbox.NetNS, "127.0.0.1:80", patience), "alone 127.0.0.1")
	drivertest.Equal(t, "the host", ask(t, sandbox.NetNS, hostIP+":80", patience), "no answer")
	drivertest.Equal(t, "destroying", s.DestroySandbox(t.Context(), alloc), nil)
}

func TestPortsComeBackAfterAReloadOfTheFirewall(t *testing.T) {
	nft := rig.NeedProgram(t, "nft")
	peer, inside := isolated(t)
	if !inside {
		return
	}
	serve(t, create(t, New("/run/a"), spec(hostIP, 8001)).NetNS, "old")
	awaitAnswer := func(port, name string) {
		drivertest.Eventually(t, name+" to answer", func() bool { return ask(t, peer, hostIP+port, 200*time.Millisecond) == name+" "+peerIP })
	}

	// The agent is down during the first reload, and starts another alloc before it looks.
	sh(t, nft+" flush ruleset")
	s := New("/run/a")
	serve(t, create(t, s, spec(hostIP, 8002)).NetNS, "new")
	go func() { _ = s.Run(t.Context(), slog.Default()) }()
	awaitAnswer(":8001", "old")

	for _, reload := range []string{
		"flush table ip caravan",
		"flush ruleset; add table inet filter; add chain inet filter forward { type filter hook forward priority 0; policy drop; }",
	} {
		sh(t, nft+" '"+reload+"'")
		awaitAnswer(":8001", "old")
		awaitAnswer(":8002", "new")
	}
}

func TestPortsPassTheLegacyFirewall(t *testing.T) {
	iptables := rig.NeedProgram(t, "iptables-legacy")
	peer, inside := isolated(t)
	if !inside {
		return
	}
	sh(t, iptables+" -P FORWARD DROP")
	s := New("/run/a")
	create(t, s, spec(hostIP, 8001))
	serve(t, create(t, s, spec(hostIP, 8002)).NetNS, "a")
	drivertest.Equal(t, "from another host", ask(t, peer, hostIP+":8002", patience), "a "+peerIP)
	drivertest.Equal(t, "rules", strings.Count(sh(t, iptables+" -S FORWARD"), "caravan+"), 2)
}

func TestTheRulesAreRemovedOnceNoAllocNeedsThem(t *testing.T) {
	nft := rig.NeedProgram(t, "nft")
	peer, inside := isolated(t)
	if !inside {
		return
	}
	sh(t, nft+" 'add table inet filter; add chain inet filter forward { type filter hook forward priority 0; policy drop; }'")
	before := sh(t, nft+" list ruleset")
	drivertest.Equal(t, "removing none", RemoveRules(), nil)

	s, wanted := New("/run/a"), spec(hostIP, 8001)
	serve(t, create(t, s, wanted).NetNS, "a")
	drivertest.Equal(t, "removing them in use", RemoveRules(), nil)
	drivertest.Equal(t, "from another host", ask(t, peer, hostIP+":8001", patience), "a "+peerIP)

	drivertest.Equal(t, "destroying", s.DestroySandbox(t.Context(), wanted.Alloc), nil)
	drivertest.Equal(t, "removing", RemoveRules(), nil)
	drivertest.Equal(t, "the firewall", sh(t, nft+" list ruleset"), before)
}
