package e2e_test

import (
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"

	"caravan/e2e/harness"
)

// tryStart runs an agent that is expected to refuse to start.
func tryStart(n *harness.Node) harness.Result { return n.Try("start", "-config", n.WriteConfig()) }

func TestAnUnknownConfigKeyIsRefused(t *testing.T) {
	t.Parallel()
	n := harness.Loopback(t, 1).Nodes[0]
	n.Client = `node_klass = "edge"`
	expectRefusal(t, tryStart(n), "n1.hcl:", `"node_klass"`, `"node_class"`)
	_, err := os.Stat(n.DataDir)
	expect(t, "no data folder was made", os.IsNotExist(err), true)
}

func TestASecondAgentOnADataFolderIsRefused(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 1).Start()
	first, second := c.Nodes[0], c.Add()
	second.DataDir = first.DataDir
	expectRefusal(t, tryStart(second), "another agent", first.DataDir)
	harness.Must(t, first.Sees(1))
}

func TestAPortInUseIsNamed(t *testing.T) {
	t.Parallel()
	n := harness.Loopback(t, 1).Nodes[0]
	for setting, port := range map[string]uint16{
		"http": harness.HTTPPort, "rpc": harness.PeerPort, "serf": harness.GossipPort, "dns": harness.DNSPort,
	} {
		address := netip.AddrPortFrom(n.Addr, port).String()
		squatter, err := net.Listen("tcp", address)
		harness.Must(t, err)
		result := tryStart(n)
		squatter.Close()
		expectRefusal(t, result, address, "in use", setting)
	}
	n.Start()
}

func TestAMissingOrMalformedKeyFileIsRefused(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 1)
	n := c.Nodes[0]
	for _, file := range []string{
		c.Dir + "/missing.key", c.Write("empty.key", "\n"), c.Write("short.key", c.Keygen()[4:]), c.Write("prose.key", "open sesame"),
	} {
		n.KeyFile = file
		expectRefusal(t, tryStart(n), file, "agent keygen")
	}
}

func TestANodeWithTheWrongKeyIsToldSoOnce(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 1).Start()
	member, stranger := c.Nodes[0], c.Add()
	stranger.KeyFile = c.Write("other.key", c.Keygen())
	stranger.Start()
	awaitOutput(t, stranger, "status", "cluster key", member.GossipAddr())
	expect(t, "messages in\n"+stranger.Log(), strings.Count(stranger.Log(), "another cluster key"), 1)
	harness.Must(t, member.Sees(1))

	// The remedy works, although each has founded a cluster of its own by now.
	stranger.Stop()
	stranger.KeyFile = member.KeyFile
	stranger.Start()
	c.AwaitWhole()
}
