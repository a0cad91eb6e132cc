package harness

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"caravan/internal/lab"
)

// markVariable is handed down from an agent to its plugins and tasks. It finds them once their parents are gone.
const markVariable = "E2E_STARTED_FOR"

func (n *Node) mark() string { return filepath.Join(n.cluster.Dir, n.Name) }

func (n *Node) processes(match func(lab.Process) bool) []lab.Process {
	mark := n.mark()
	return lab.Processes(func(p lab.Process) bool { return p.Getenv(markVariable) == mark && match(p) })
}

// Plugins returns the processes of the node's drivers.
func (n *Node) Plugins() []lab.Process {
	return n.processes(func(p lab.Process) bool { return slices.Index(p.Args(), "plugin") == 1 })
}

// Tasks returns the processes that a job really has on this node, whatever any agent says.
func (n *Node) Tasks(job string) []lab.Process {
	return n.processes(func(p lab.Process) bool { return p.Getenv("NOMAD_JOB_ID") == job })
}

// Tasks returns the processes that a job really has on all nodes.
func (c *Cluster) Tasks(job string) []lab.Process {
	return slices.DeleteFunc(c.Processes(), func(p lab.Process) bool { return p.Getenv("NOMAD_JOB_ID") != job })
}

// KillPlugins kills the processes of the node's drivers, and waits until they are gone.
func (n *Node) KillPlugins() {
	n.cluster.tb.Helper()
	plugins := n.Plugins()
	Must(n.cluster.tb, kill(func() []lab.Process {
		plugins = slices.DeleteFunc(plugins, func(p lab.Process) bool { return !p.Alive() })
		return plugins
	}))
}

// kill kills what a function lists, until it lists nothing.
func kill(list func() []lab.Process) error {
	return Poll(Patience, func() error {
		left := list()
		for _, p := range left {
			p.Signal(syscall.SIGKILL)
		}
		if len(left) > 0 {
			return fmt.Errorf("the processes %v do not end", left)
		}
		return nil
	})
}

// removeCgroups removes the trees of the IDs that the node has had. A process leaves its cgroup a little after
// it is last seen, and one that was in the middle of an exec had no environment to be found by.
func (n *Node) removeCgroups() (err error) {
	n.noteID()
	for _, id := range n.ids {
		os.Remove(filepath.Join("/run/caravan-writes", id)) // Only a node on loopback leaves one.
		err = errors.Join(err, Poll(Patience, func() error {
			return errors.Join(n.killAll(), lab.RemoveCgroups("caravan-"+id))
		}))
	}
	return err
}

func unmountUnder(dir string) error {
	mounts, err := os.ReadFile("/proc/self/mounts")
	for _, line := range slices.Backward(strings.Split(string(mounts), "\n")) {
		if fields := strings.Fields(line); len(fields) > 1 && strings.HasPrefix(fields[1], dir+"/") {
			err = errors.Join(err, syscall.Unmount(fields[1], syscall.MNT_DETACH))
		}
	}
	return err
}

// Crash ends the agent, its plugins and every task. On loopback it is the nearest thing to a power cut: until the
// next start, the node's peers get no answer, not even a refusal.
func (n *Node) Crash() {
	n.cluster.tb.Helper()
	n.Kill()
	if n.Host == nil && n.Wrap == nil {
		n.unmute = mute(n.cluster.tb, netip.AddrPortFrom(n.Addr, PeerPort))
	}
	Must(n.cluster.tb, n.killAll())
}

// mute has the kernel drop every attempt to connect to an address, as it does for a listener whose queue is full.
func mute(tb testing.TB, addr netip.AddrPort) (unmute func()) {
	tb.Helper()
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr))
	Must(tb, err)
	unmute = func() { listener.Close() }
	tb.Cleanup(unmute)
	socket, err := listener.SyscallConn()
	Must(tb, err)
	Must(tb, socket.Control(func(fd uintptr) { Must(tb, syscall.Listen(int(fd), 0)) }))
	// One connection fills a queue of length zero. If this one fails, a peer's has.
	if filler, err := net.DialTimeout("tcp", addr.String(), 100*time.Millisecond); err == nil {
		filler.Close()
	}
	return unmute
}

func (n *Node) killAll() error {
	return kill(func() []lab.Process { return n.processes(func(lab.Process) bool { return true }) })
}
