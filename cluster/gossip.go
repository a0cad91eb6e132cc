package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
	"golang.org/x/sync/errgroup"

	"caravan/internal/bell"
	"caravan/internal/retry"
	"caravan/model"
	"caravan/store"
)

// DefaultGossipPort is the port of a join address that names none.
const DefaultGossipPort = 4648

const (
	soonestRejoin = 100 * time.Millisecond
	latestRejoin  = 15 * time.Second
	parallelJoins = 16
	// portTries is how often the kernel is asked for a port. It picks one that is free for TCP, but maybe not for UDP.
	portTries = 10
)

// Gossip finds peers and follows them to new addresses. It decides nothing about whether they are there, which
// links tell sooner and more surely, so it runs slowly and costs next to nothing.
type Gossip struct {
	transport *memberlist.NetTransport
	keys      *memberlist.Keyring
	addr      netip.AddrPort
	log       *slog.Logger
	rejoin    bell.Bell

	mu       sync.Mutex
	targets  []string
	failures map[string]error
	// members has the address of each member, by name. memberlist's own list cannot be read without a race.
	members map[string]string
}

// ListenGossip binds the gossip port. Peers are told to reach it at advertise.
func ListenGossip(bind netip.AddrPort, advertise netip.Addr, log *slog.Logger) (*Gossip, error) {
	config := &memberlist.NetTransportConfig{
		BindAddrs: []string{bind.Addr().String()}, BindPort: int(bind.Port()),
		Logger: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	transport, err := memberlist.NewNetTransport(config)
	for try := 1; err != nil && bind.Port() == 0 && try < portTries; try++ {
		transport, err = memberlist.NewNetTransport(config)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen for gossip: %w", err)
	}
	return &Gossip{
		transport: transport, keys: must(memberlist.NewKeyring(nil, nil)), log: log, rejoin: bell.New(),
		addr:     netip.AddrPortFrom(advertise, uint16(transport.GetAutoBindPort())),
		failures: map[string]error{}, members: map[string]string{},
	}, nil
}

// Addr returns where peers reach this node's gossip.
func (g *Gossip) Addr() netip.AddrPort { return g.addr }

// Close frees the port of a gossip that will not be run.
func (g *Gossip) Close() error { return g.transport.Shutdown() }

// Configure sets the keys, and the addresses to join. It must be called before Run, and may be again.
func (g *Gossip) Configure(ring *Keyring, join []string) error {
	var keys [][]byte
	var err error
	for _, k := range ring.keys {
		keys = append(keys, k.derive("gossip"))
		err = errors.Join(err, g.keys.AddKey(keys[len(keys)-1]))
	}
	err = errors.Join(err, g.keys.UseKey(keys[0]))
	for _, old := range slices.Clone(g.keys.GetKeys()) {
		if !slices.ContainsFunc(keys, func(k []byte) bool { return slices.Equal(k, old) }) {
			err = errors.Join(err, g.keys.RemoveKey(old))
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.targets = join
	g.rejoin.Ring()
	return err
}

// Failures returns why each address could not be joined at the last attempt. The error of a peer that holds
// another cluster key is ErrForeignKey.
func (g *Gossip) Failures() map[string]error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.failures
}

// ErrForeignKey means that a node answered, but holds another cluster key.
var ErrForeignKey = errors.New("it holds another cluster key: copy the key file from a node of that cluster")

// Run gossips for a cluster until ctx ends.
func (g *Gossip) Run(ctx context.Context, c *Cluster) error {
	config := memberlist.DefaultLANConfig()
	// memberlist takes a known name at a new address for a conflict, so each process of a node has its own.
	config.Name = fmt.Sprintf("%s/%x", c.self, c.process)
	config.Transport, config.Keyring = g.transport, g.keys
	config.AdvertiseAddr, config.AdvertisePort = g.addr.Addr().String(), int(g.addr.Port())
	config.Logger = slog.NewLogLogger(g.log.Handler(), slog.LevelDebug)
	config.ProbeInterval, config.ProbeTimeout = 10*time.Second, 2*time.Second
	config.GossipInterval, config.PushPullInterval = 5*time.Second, 2*time.Minute
	config.TCPTimeout, config.EnableCompression = 3*time.Second, false
	config.Delegate, config.Events = delegate{g, c}, delegate{g, c}
	list, err := memberlist.Create(config)
	if err != nil {
		return errors.Join(fmt.Errorf("cannot start gossip: %w", err), g.Close())
	}
	defer list.Shutdown() //nolint:errcheck // It never fails.
	defer c.store.Watch(func(*store.View, store.Change) { g.rejoin.Ring() }, store.KindLiveness.Topic())()

	// memberlist forgets a dead member and never looks for it again, so this loop does.
	pauses := retry.Backoff(soonestRejoin, latestRejoin)
	for {
		wait := pauses.NextBackOff()
		joined := make(chan bool, 1)
		go func() { joined <- g.joinMissing(ctx, c, list) }() // memberlist's Join cannot be interrupted
		var again <-chan time.Time
		select {
		case all := <-joined:
			if !all {
				again = time.After(wait)
			}
		case <-ctx.Done():
			return nil
		}
		select {
		case <-again:
		case <-g.rejoin:
		case <-ctx.Done():
			return nil
		}
	}
}

// joinMissing joins the configured addresses and those of known nodes, and reports whether all are now members.
func (g *Gossip) joinMissing(ctx context.Context, c *Cluster, list *memberlist.Memberlist) bool {
	g.mu.Lock()
	targets, before := slices.Clone(g.targets), g.failures
	g.mu.Unlock()
	configured := len(targets)
	for _, node := range store.Get(c.store, (*store.View).Nodes) {
		if node.Liveness == model.Reachable && node.ID != c.self && node.GossipAddr.IsValid() {
			targets = append(targets, node.GossipAddr.String())
		}
	}
	results := make([]error, len(targets))
	var joins errgroup.Group
	joins.SetLimit(parallelJoins)
	for i, target := range targets {
		joins.Go(func() error {
			results[i] = g.join(ctx, list, target)
			return nil
		})
	}
	joins.Wait() //nolint:errcheck // The errors are in results.

	failures := map[string]error{}
	for i, err := range results[:configured] {
		if err == nil {
			continue
		}
		failures[targets[i]] = err
		if was := before[targets[i]]; was == nil || errors.Is(was, ErrForeignKey) != errors.Is(err, ErrForeignKey) {
			g.log.Warn("cannot join a peer yet, and will keep trying", "address", targets[i], "error", err)
		}
	}
	g.mu.Lock()
	g.failures = failures
	g.mu.Unlock()
	c.options.Changed()
	return errors.Join(results...) == nil
}

// join joins each address that a target resolves to, unless a member is there already.
func (g *Gossip) join(ctx context.Context, list *memberlist.Memberlist, target string) error {
	host, port, err := net.SplitHostPort(target)
	if err != nil {
		host, port = strings.Trim(target, "[]"), strconv.Itoa(DefaultGossipPort)
	}
	ips, err := net.DefaultResolver.LookupHost(ctx, host)
	for _, ip := range ips {
		addr := net.JoinHostPort(ip, port)
		if ctx.Err() != nil || g.hasMemberAt(addr) {
			continue
		}
		if _, failure := list.Join([]string{addr}); failure != nil {
			// memberlist keeps only the text of its errors, as a list of one.
			_, cause, _ := strings.Cut(strings.TrimSpace(failure.Error()), addr+": ")
			err = errors.New(cause)
			if strings.Contains(cause, "no installed keys could decrypt") {
				err = ErrForeignKey
			}
		}
	}
	return err
}

func (g *Gossip) hasMemberAt(addr string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Contains(slices.Collect(maps.Values(g.members)), addr)
}

// delegate gives memberlist this node's peer address, and tells the cluster of the others'.
type delegate struct {
	gossip  *Gossip
	cluster *Cluster
}

func (d delegate) NodeMeta(int) []byte { return []byte(d.cluster.options.Addr.String()) }

func (d delegate) NotifyJoin(member *memberlist.Node) {
	d.gossip.mu.Lock()
	d.gossip.members[member.Name] = member.Address()
	d.gossip.mu.Unlock()
	id, _, _ := strings.Cut(member.Name, "/")
	if addr, err := netip.ParseAddrPort(string(member.Meta)); err == nil {
		d.cluster.Discover(model.NodeID(id), addr)
	}
}

func (d delegate) NotifyLeave(member *memberlist.Node) {
	d.gossip.mu.Lock()
	defer d.gossip.mu.Unlock()
	delete(d.gossip.members, member.Name)
	d.gossip.rejoin.Ring()
}

func (delegate) NotifyUpdate(*memberlist.Node)   {}
func (delegate) NotifyMsg([]byte)                {}
func (delegate) GetBroadcasts(_, _ int) [][]byte { return nil }
func (delegate) LocalState(bool) []byte          { return nil }
func (delegate) MergeRemoteState([]byte, bool)   {}
