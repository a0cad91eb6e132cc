package cluster

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"caravan/internal/bell"
	"caravan/model"
	"caravan/store"
)

const (
	// settleTimeout is how long a node that expects peers waits for one before it goes on alone.
	settleTimeout = 10 * time.Second
	// maxHandshakes bounds the connections that have yet to show the cluster key.
	maxHandshakes = 256
)

// Options is what a cluster needs from its node.
type Options struct {
	Node    model.NodeID
	Name    string
	Addr    netip.AddrPort // where peers reach this node
	Store   *store.Store
	Network Network
	// Joins is set if the node was told of others to join. It then never founds a cluster on its own.
	Joins bool
	// Rebuilding is set if the node has lost state that peers, which it no longer knows of, may bring back.
	Rebuilding bool
	// Now reads the wall clock.
	Now func() time.Time
	// Changed is called when the standing of a peer has changed. It must not block or use the cluster.
	Changed func()
	Log     *slog.Logger
}

// Cluster is one node's connection to all the others.
type Cluster struct {
	options Options
	self    model.NodeID
	process processID
	store   *store.Store
	log     *slog.Logger
	frames  framing
	started time.Time
	// beat is the uptime at the latest turn of the ring, or zero while there is no link.
	beat atomic.Int64

	protocol, oldestProtocol int

	handlers map[Service]func(context.Context, *link, net.Conn)
	tasks    sync.WaitGroup
	stopped  chan struct{}
	fatal    chan error

	settled chan struct{}
	settle  func()
	// pulling admits one large pull at a time. Otherwise a newcomer would fetch the whole state from every peer.
	pulling chan struct{}

	newPeers    bell.Bell
	ownIDSeenAt chan netip.AddrPort
	linksMoved  bell.Bell
	rosterMoved bell.Bell
	syncWanted  bell.Bell
	alarmRaised bell.Bell

	// mu is taken before the store's lock, never after it.
	mu       sync.Mutex
	peers    map[model.NodeID]*peer
	silent   map[model.NodeID]bool // those of which the others have yet to be told
	wanted   model.Index           // this node's writes up to here are to be fenced on every link
	stored   model.Index           // and up to here they are on its own disk, as of the last fence
	standing *Standing             // nil when out of date
}

// New returns a cluster that has yet to connect.
func New(options Options) *Cluster {
	c := &Cluster{
		options: options, self: options.Node, process: processID(rand.Uint64()), store: options.Store, log: options.Log,
		frames: framing{options.Store.Codec()}, started: time.Now(),
		protocol: Protocol, oldestProtocol: OldestProtocol,
		handlers: map[Service]func(context.Context, *link, net.Conn){},
		stopped:  make(chan struct{}), fatal: make(chan error, 1),
		settled: make(chan struct{}), pulling: make(chan struct{}, 1),
		newPeers: bell.New(), ownIDSeenAt: make(chan netip.AddrPort, 1),
		linksMoved: bell.New(), rosterMoved: bell.New(), syncWanted: bell.New(),
		alarmRaised: bell.New(), peers: map[model.NodeID]*peer{}, silent: map[model.NodeID]bool{},
	}
	c.settle = sync.OnceFunc(func() { close(c.settled) })
	c.handlers[pushService] = c.receivePushes
	c.handlers[relayService] = c.relay
	c.handlers[tunnelService] = c.tunnel
	confirmMethod.Serve(c, c.confirm)
	pullMethod.serve(c, c.answerPull)
	expressMethod.Serve(c, c.receiveExpress)
	alarmMethod.Serve(c, c.receiveAlarm)
	clockMethod.serve(c, c.receiveClock)
	machineMethod.Serve(c, c.answerAboutMachine)

	c.store.SetLiveness(c.self, model.Reachable, time.Time{})
	c.learnNodes()
	if len(c.peers) == 0 && !options.Joins && !options.Rebuilding {
		c.settle()
	}
	return c
}

// Settled is closed once the node has synced with a peer, expects none, or has waited long enough. Until then its
// state may be stale: a job that it holds may have been purged long ago.
func (c *Cluster) Settled() <-chan struct{} { return c.settled }

// Run keeps the node connected until ctx ends, or the node turns out to be a clone.
func (c *Cluster) Run(ctx context.Context) error {
	defer c.tasks.Wait()
	defer close(c.stopped)
	defer time.AfterFunc(settleTimeout, c.settle).Stop()
	group, ctx := errgroup.WithContext(ctx)
	for _, run := range []func(context.Context) error{
		c.accept, c.runPeers, c.broadcast, c.watchRing, c.sendAlarms, c.syncOwnDisk, c.maintainRoster,
	} {
		group.Go(func() error { return run(ctx) })
	}
	return group.Wait()
}

// Discover tells the cluster where a node was seen.
func (c *Cluster) Discover(node model.NodeID, addr netip.AddrPort) {
	switch {
	case node != c.self:
		c.peer(node).locate(addr)
	case addr != c.options.Addr:
		// It is either an old address of this node's, or a clone.
		select {
		case c.ownIDSeenAt <- addr:
		default:
		}
	}
}

// KeyringChanged closes the links that were opened with a key which has been removed. A peer that has a newer key
// connects again at once.
func (c *Cluster) KeyringChanged() {
	for _, l := range c.links() {
		if l.revoked() {
			l.close()
		}
	}
}

func (c *Cluster) fail(err error) {
	select {
	case c.fatal <- err:
	default:
	}
}

func (c *Cluster) accept(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { c.options.Network.Close() })()
	handshakes := make(chan struct{}, maxHandshakes)
	for {
		conn, err := c.options.Network.Accept()
		if ctx.Err() != nil || errors.Is(err, net.ErrClosed) {
			return nil
		}
		if err != nil {
			// It is out of file descriptors or the like, which does not last.
			c.log.Warn("cannot accept a peer's connection", "error", err)
			time.Sleep(tick)
			continue
		}
		select {
		case handshakes <- struct{}{}:
			c.tasks.Go(func() {
				defer func() { <-handshakes }()
				c.admit(ctx, conn, origin{})
			})
		default:
			conn.Close()
		}
	}
}

// runPeers starts a loop for each node as it becomes known.
func (c *Cluster) runPeers(ctx context.Context) error {
	defer c.store.Watch(func(*store.View, store.Change) { c.newPeers.Ring() }, store.KindNode.Topic())()
	running := map[model.NodeID]bool{}
	for {
		c.learnNodes()
		c.mu.Lock()
		for id, p := range c.peers {
			if !running[id] {
				running[id] = true
				c.tasks.Go(func() { p.run(ctx) })
			}
		}
		c.mu.Unlock()
		select {
		case <-c.newPeers:
		case addr := <-c.ownIDSeenAt:
			c.tasks.Go(func() {
				if conn, err := c.dial(ctx, addr); err == nil {
					c.admit(ctx, conn, origin{dialled: true})
				}
			})
		case err := <-c.fatal:
			return err
		case <-ctx.Done():
			return nil
		}
	}
}

// learnNodes takes the address of each node whose record is new.
func (c *Cluster) learnNodes() {
	for _, node := range store.Get(c.store, (*store.View).Nodes) {
		if node.ID != c.self {
			c.peer(node.ID).learn(node.Node)
		}
	}
}

func (c *Cluster) dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	return c.options.Network.Dial(ctx, addr)
}

// links lists the present connections.
func (c *Cluster) links() []*link {
	c.mu.Lock()
	defer c.mu.Unlock()
	links := make([]*link, 0, len(c.peers))
	for _, p := range c.peers {
		if p.link != nil {
			links = append(links, p.link)
		}
	}
	return links
}

// changed notes that a peer's standing has changed. The caller holds the mutex.
func (c *Cluster) changed() {
	c.standing = nil
	c.rosterMoved.Ring()
	c.options.Changed()
}
