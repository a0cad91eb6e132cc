package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"caravan/internal/lab"
	"caravan/internal/rig"
)

// Cluster is some nodes, n1 and onwards, that share a key. It is removed when its test ends, with every process
// that it started. If the test has failed, the ends of the agents' logs are printed.
type Cluster struct {
	Nodes []*Node
	// LAN joins the nodes' hosts. It is nil on loopback.
	LAN *lab.LAN
	// Dir holds all the cluster's files, and is the working folder of its commands.
	Dir string
	// Out is a folder that every task may write to. Job files have it as var.out, if they declare that.
	Out string

	tb     testing.TB
	binary string
	subnet [2]byte // of 127.0.0.0/8
}

// Loopback lays out a cluster on this machine. Each node has a loopback address of its own. None is started yet.
func Loopback(tb testing.TB, size int) *Cluster {
	tb.Helper()
	return newCluster(tb, size, nil)
}

// Hosts lays out a cluster on hosts of its own, which takes root. They are booted, but no agent is started yet.
func Hosts(tb testing.TB, size int) *Cluster {
	tb.Helper()
	rig.NeedRoot(tb)
	for _, program := range lab.Programs() {
		rig.NeedProgram(tb, program)
	}
	lan, err := lab.NewLAN()
	Must(tb, err)
	return newCluster(tb, size, lan)
}

func newCluster(tb testing.TB, size int, lan *lab.LAN) *Cluster {
	tb.Helper()
	dir, err := os.MkdirTemp("", "e2e") // tb.TempDir's names are too long for sockets
	Must(tb, err)
	c := &Cluster{
		LAN: lan, Dir: dir, Out: filepath.Join(dir, "out"), tb: tb, binary: Binary(tb),
		subnet: [2]byte{1 + rand.N[byte](254), rand.N[byte](255)},
	}
	tb.Cleanup(c.remove)
	Must(tb, errors.Join(os.Chmod(dir, 0o755), os.Mkdir(c.Out, 0), os.Chmod(c.Out, 0o777)))
	c.Write("cluster.key", c.Keygen())
	for range size {
		c.Add()
	}
	return c
}

// Add lays out one more node, which joins the first.
func (c *Cluster) Add() *Node {
	c.tb.Helper()
	number := len(c.Nodes) + 1
	name := "n" + strconv.Itoa(number)
	n := &Node{Name: name, DataDir: filepath.Join(c.Dir, name), KeyFile: filepath.Join(c.Dir, "cluster.key"), cluster: c}
	if c.LAN == nil {
		n.Addr = netip.AddrFrom4([4]byte{127, c.subnet[0], c.subnet[1], byte(number)})
	} else {
		n.Host = c.LAN.Add()
		n.Addr = n.Host.Addr
		Must(c.tb, n.Host.Boot())
	}
	if number > 1 {
		n.Join = []string{c.Nodes[0].GossipAddr()}
	}
	c.Nodes = append(c.Nodes, n)
	return n
}

// Start starts every agent, and waits until the cluster is whole.
func (c *Cluster) Start() *Cluster {
	c.tb.Helper()
	for _, n := range c.Nodes {
		n.Launch()
	}
	for _, n := range c.Nodes {
		n.awaitAnswer()
	}
	c.AwaitWhole()
	return c
}

// AwaitWhole waits until every node counts every other as a member, and as ready for work.
func (c *Cluster) AwaitWhole() {
	c.tb.Helper()
	for _, n := range c.Nodes {
		Until(c.tb, n.Name+" to see a whole cluster", func() error { return n.Sees(len(c.Nodes)) })
	}
}

// Node returns the node of a name.
func (c *Cluster) Node(name string) *Node {
	c.tb.Helper()
	for _, n := range c.Nodes {
		if n.Name == name {
			return n
		}
	}
	c.tb.Fatalf("there is no node %q", name)
	return nil
}

// Partition cuts the network between the sides, and mends all else. With no sides, it heals the network.
func (c *Cluster) Partition(sides ...[]*Node) {
	c.tb.Helper()
	hosts := make([][]*lab.Host, len(sides))
	for i, side := range sides {
		for _, n := range side {
			hosts[i] = append(hosts[i], n.Host)
		}
	}
	Must(c.tb, c.LAN.Cut(lab.Between(hosts...)...))
}

// Keygen returns a new cluster key, with its newline.
func (c *Cluster) Keygen() string {
	c.tb.Helper()
	key, err := c.Command("keygen").Output()
	Must(c.tb, err)
	return string(key)
}

// Write puts a private file into Dir, and returns its path.
func (c *Cluster) Write(name, text string) string {
	c.tb.Helper()
	path := filepath.Join(c.Dir, name)
	Must(c.tb, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Lines returns the whole lines that tasks have written to a file in Out.
func (c *Cluster) Lines(name string) []string {
	text, _ := os.ReadFile(filepath.Join(c.Out, name))
	lines := strings.Split(string(text), "\n")
	return lines[:len(lines)-1]
}

// Processes returns all that the cluster's commands have started and that still runs.
func (c *Cluster) Processes() []lab.Process {
	return lab.Processes(func(p lab.Process) bool { return strings.HasPrefix(p.Getenv(markVariable), c.Dir+"/") })
}

func (c *Cluster) remove() {
	for _, n := range c.Nodes {
		n.noteID()
		if log := strings.Split(n.Log(), "\n"); c.tb.Failed() && len(log) > 1 {
			c.tb.Logf("the end of %s's log:\n%s", n.Name, strings.Join(log[max(0, len(log)-20):], "\n"))
		}
	}
	var err error
	if c.LAN != nil {
		err = c.LAN.Close()
	}
	err = errors.Join(err, kill(c.Processes))
	for _, n := range c.Nodes {
		err = errors.Join(err, n.removeCgroups())
	}
	if c.tb.Failed() && os.Getenv("CARAVAN_TEST_KEEP") != "" {
		c.tb.Logf("the cluster's files are kept in %s", c.Dir)
	} else {
		err = errors.Join(err, removeAll(c.Dir))
	}
	if err != nil {
		c.tb.Error(fmt.Errorf("removing the cluster: %w", err))
	}
}

// removeAll removes a folder in which allocs may have left mounts and read-only folders.
func removeAll(dir string) error {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return errors.Join(unmountUnder(dir), os.RemoveAll(dir))
}
