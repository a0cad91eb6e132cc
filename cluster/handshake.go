package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"caravan/model"
	"caravan/store"
)

// Protocol is the version of the peer protocol that this release speaks, and OldestProtocol the oldest that it
// still works with. The greeting itself never changes.
const (
	Protocol       = 1
	OldestProtocol = 1
)

const (
	handshakeTimeout = 5 * time.Second
	// cloneTimeout is how long an earlier process of a node gets to show that it is still there.
	cloneTimeout = time.Second
)

// ErrClone ends a node whose ID is in use by another machine.
var ErrClone = errors.New("another machine is running with this node's ID, so this data folder is a copy of that one's: " +
	"empty the data folder here and start again")

var errNoPeer = errors.New("it is not another node")

// processID tells one start of an agent from every other.
type processID uint64

// greeting is the first message each way on a connection.
type greeting struct {
	Node    model.NodeID
	Name    string
	Addr    netip.AddrPort
	Process processID `codec:"Writer"`
	// Writer is zero from the first release, in which each process is a writer of its own, with the same number.
	Writer         store.Writer `codec:"WritesAs"`
	Protocol       int
	OldestProtocol int
	Uptime         time.Duration
	Clock          time.Time
	// Generation is the dialler's count of its attempts. Of two live links both ends keep the later.
	Generation uint64
}

// verdict is the second message each way.
type verdict struct {
	// Clone tells the other end that its ID is taken.
	Clone bool
}

// origin says how a connection came about.
type origin struct {
	dialled    bool
	generation uint64
	relay      model.NodeID
}

// admit greets the other end of a connection, and hands the link to whichever peer that turns out to be. It
// reports whether that is known to be a node of the cluster.
func (c *Cluster) admit(ctx context.Context, conn net.Conn, from origin) bool {
	theirs, err := c.greet(ctx, conn, from.generation)
	if err != nil {
		c.log.Debug("a connection with a peer failed", "address", conn.RemoteAddr(), "error", err)
		conn.Close()
		return errors.Is(err, errNoPeer)
	}
	l := c.newLink(conn, theirs, from)
	select {
	case c.peer(theirs.Node).offers <- l:
	case <-c.stopped:
		l.close()
	}
	return true
}

func (c *Cluster) greet(ctx context.Context, conn net.Conn, generation uint64) (*greeting, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	defer keep()

	ours := greeting{
		Node: c.self, Name: c.options.Name, Addr: c.options.Addr, Process: c.process, Writer: c.store.Writer(),
		Protocol: c.protocol, OldestProtocol: c.oldestProtocol,
		Uptime: time.Since(c.started), Clock: c.options.Now(), Generation: generation,
	}
	theirs := new(greeting)
	if err := c.swap(conn, &ours, theirs); err != nil {
		return nil, err
	}
	if theirs.Node == "" || theirs.Process == ours.Process {
		return nil, errNoPeer
	}
	if theirs.Node != c.self {
		compatible := theirs.Protocol >= ours.OldestProtocol && ours.Protocol >= theirs.OldestProtocol
		c.peer(theirs.Node).greeted(theirs, compatible)
		if !compatible {
			return nil, fmt.Errorf("it speaks protocol %d, and this node %d", theirs.Protocol, ours.Protocol)
		}
	}

	mine, answer := verdict{Clone: c.isClone(ctx, &ours, theirs)}, verdict{}
	switch err := c.swap(conn, &mine, &answer); {
	case err != nil:
		return nil, err
	case answer.Clone:
		c.fail(ErrClone)
		return nil, ErrClone
	case mine.Clone || theirs.Node == c.self:
		c.log.Warn("refused a copy of a running node", "name", theirs.Name, "address", theirs.Addr)
		return nil, errors.New("it is a copy of a running node")
	case !keep():
		return nil, context.Cause(ctx)
	}
	return theirs, nil
}

func (c *Cluster) swap(conn net.Conn, ours, theirs any) error {
	if err := c.frames.write(conn, ours); err != nil {
		return err
	}
	return c.frames.read(conn, maxGreeting, theirs)
}

// isClone reports whether a node with the greeter's ID was running before the greeter, and still is.
func (c *Cluster) isClone(ctx context.Context, ours, theirs *greeting) bool {
	if theirs.Node == c.self {
		return theirs.Uptime < ours.Uptime
	}
	earlier := c.peer(theirs.Node).current()
	if earlier == nil || earlier.process == theirs.Process {
		return false
	}
	select {
	case <-earlier.ping():
		return true
	case <-earlier.closed():
	case <-time.After(cloneTimeout):
	case <-ctx.Done():
	}
	return false
}
