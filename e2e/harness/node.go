package harness

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"caravan/internal/lab"
)

// The ports of every node. They are not the defaults, which a real agent may hold on all addresses.
const (
	HTTPPort   = 14646
	PeerPort   = 14647
	GossipPort = 14648
	DNSPort    = 18600
	ConsulPort = 18500
)

// Node is one agent and its config. A change to its fields takes effect at the next start or reload.
type Node struct {
	Name string
	// Addr is where it serves peers and tasks. On loopback its API and DNS are there too.
	Addr    netip.Addr
	DataDir string
	KeyFile string
	Join    []string
	// HTTP is the address of its API, if that is not to be on loopback.
	HTTP string
	// Consul has it serve Consul's API too.
	Consul bool
	// Config is more HCL for the top of its config, and Client for the client block.
	Config, Client string
	// Host is its machine. It is nil on loopback.
	Host *lab.Host
	// Wrap makes the agent's command, if it must run in another rig's namespaces. The agent must become the
	// process that Wrap's command starts.
	Wrap func(program string, args ...string) *exec.Cmd

	cluster *Cluster
	agent   *exec.Cmd
	ended   chan struct{}
	ids     []string
	unmute  func() // set by Crash
}

// GossipAddr returns the address by which others join the node.
func (n *Node) GossipAddr() string { return netip.AddrPortFrom(n.Addr, GossipPort).String() }

// WriteConfig writes the node's config, and returns its path.
func (n *Node) WriteConfig() string {
	n.cluster.tb.Helper()
	local := "127.0.0.1"
	if n.Host == nil {
		local = n.Addr.String()
	}
	http, client := local, n.Client
	if n.HTTP != "" {
		http = n.HTTP
	}
	// What fits on a node must not depend on the machine that runs the tests.
	for _, total := range []string{"cpu_total_compute", "memory_total_mb"} {
		if !strings.Contains(client, total) {
			client += "\n" + total + " = 100000"
		}
	}
	// Nor may a node find that machine's Docker.
	rest := n.Config
	if !strings.Contains(rest, `plugin "docker"`) {
		rest += fmt.Sprintf("\nplugin \"docker\" {\n  config { endpoint = %q }\n}", "unix://"+filepath.Join(n.cluster.Dir, "no-docker.sock"))
	}
	var consul string
	if n.Consul {
		consul = fmt.Sprint("consul = ", ConsulPort)
	}
	join, _ := json.Marshal(append([]string{}, n.Join...))
	return n.cluster.Write(n.Name+".hcl", fmt.Sprintf(`name = %q
data_dir = %q
bind_addr = %q
addresses {
  http = %q
  dns = %q
  consul = %q
}
ports {
  http = %d
  rpc = %d
  serf = %d
  dns = %d
  %s
}
cluster {
  key_file = %q
  join = %s
}
client {
%s
}
%s
`, n.Name, n.DataDir, n.Addr, http, local, local, HTTPPort, PeerPort, GossipPort, DNSPort, consul, n.KeyFile, join, client, rest))
}

// Launch starts the agent, and its host if that is off. It does not wait.
func (n *Node) Launch() {
	tb := n.cluster.tb
	tb.Helper()
	if n.Host != nil && !n.Host.On() {
		n.Host.Addr = n.Addr
		Must(tb, n.Host.Boot())
	}
	if n.unmute != nil {
		n.unmute()
	}
	command := exec.Command
	if n.Wrap != nil {
		command = n.Wrap
	}
	log, err := os.OpenFile(n.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	Must(tb, err)
	defer log.Close()
	agent, ended := command(n.cluster.binary, "start", "-config", n.WriteConfig()), make(chan struct{})
	agent.Env = append(environment(), markVariable+"="+n.mark())
	agent.Stdout, agent.Stderr = log, log
	Must(tb, n.start(agent))
	n.agent, n.ended = agent, ended
	go func() {
		_ = agent.Wait() // ProcessState has the outcome
		close(ended)
	}()
}

func (n *Node) start(cmd *exec.Cmd) error {
	if n.Host != nil {
		return n.Host.Start(cmd)
	}
	return cmd.Start()
}

// Start starts the agent, and waits until it answers.
func (n *Node) Start() {
	n.cluster.tb.Helper()
	n.Launch()
	n.awaitAnswer()
}

func (n *Node) awaitAnswer() {
	n.cluster.tb.Helper()
	Until(n.cluster.tb, n.Name+" to answer", func() error {
		if !n.Running() {
			n.cluster.tb.Fatalf("%s ended with %v", n.Name, n.agent.ProcessState)
		}
		_, err := n.Status()
		return err
	})
}

// Running reports whether the agent's process is there.
func (n *Node) Running() bool {
	select {
	case <-n.ended:
		return false
	default:
		return n.agent != nil
	}
}

// Signal sends a signal to the agent alone.
func (n *Node) Signal(signal syscall.Signal) {
	n.cluster.tb.Helper()
	Must(n.cluster.tb, n.agent.Process.Signal(signal))
}

// Wait waits for the agent to end, and returns its exit code.
func (n *Node) Wait() int {
	n.cluster.tb.Helper()
	select {
	case <-n.ended:
	case <-time.After(Patience):
		n.Signal(syscall.SIGQUIT) // for the stacks in its log
		<-n.ended
		n.cluster.tb.Fatalf("%s does not end", n.Name)
	}
	n.noteID()
	return n.agent.ProcessState.ExitCode()
}

// Stop ends the agent in good order. Its tasks go on.
func (n *Node) Stop() {
	n.cluster.tb.Helper()
	n.Signal(syscall.SIGTERM)
	if code := n.Wait(); code != 0 {
		n.cluster.tb.Fatalf("%s ended with %d on SIGTERM", n.Name, code)
	}
}

// Kill ends the agent at once. Its tasks go on.
func (n *Node) Kill() {
	n.cluster.tb.Helper()
	n.Signal(syscall.SIGKILL)
	n.Wait()
}

// Reload has the agent read its config and key file again.
func (n *Node) Reload() {
	n.cluster.tb.Helper()
	n.WriteConfig()
	n.Signal(syscall.SIGHUP)
}

// PowerOff ends the node's host, with the agent and every task. Start boots it again.
func (n *Node) PowerOff() {
	n.cluster.tb.Helper()
	n.noteID()
	Must(n.cluster.tb, n.Host.PowerOff())
	n.Wait()
	Must(n.cluster.tb, n.removeCgroups())
}

// Path returns the name by which the test reaches a file in the node's data folder.
func (n *Node) Path(name string) string {
	path := filepath.Join(n.DataDir, name)
	if n.Host != nil {
		return n.Host.Path(path)
	}
	return path
}

// ID returns the node's ID, or "" if it has none yet.
func (n *Node) ID() string {
	text, _ := os.ReadFile(n.Path("node-id"))
	id, _, _ := strings.Cut(string(text), "\n")
	return id
}

func (n *Node) noteID() {
	if id := n.ID(); id != "" && !slices.Contains(n.ids, id) {
		n.ids = append(n.ids, id)
	}
}

func (n *Node) logPath() string { return filepath.Join(n.cluster.Dir, n.Name+".log") }

// Log returns all that the node's agents have logged.
func (n *Node) Log() string {
	text, _ := os.ReadFile(n.logPath())
	return string(text)
}

// URL returns where a node on loopback serves its API over TCP.
func (n *Node) URL() string { return "http://" + netip.AddrPortFrom(n.Addr, HTTPPort).String() }
