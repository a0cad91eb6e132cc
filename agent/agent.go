// Package agent assembles a node from its parts, and runs it.
package agent

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"caravan/agent/admission"
	"caravan/agent/config"
	"caravan/agent/data"
	"caravan/agent/steward"
	"caravan/alloc"
	"caravan/alloc/credentials"
	"caravan/cluster"
	"caravan/drivers"
	"caravan/gc"
	"caravan/health"
	"caravan/health/check"
	"caravan/internal/bell"
	"caravan/model"
	"caravan/storage/datadir"
	"caravan/storage/mounts"
	"caravan/store"
)

// Parts is all that a node has of the world outside it. Open makes the real ones.
type Parts struct {
	ID     model.NodeID
	BootID string
	// Secret protects what the node keeps for its tasks. It is the node's own, so that this outlasts a change of the cluster key.
	Secret []byte
	// Known is set if the node has run before, so that it should find its own record in its state.
	Known bool

	Disk store.Disk
	// Mark and Decode may be nil: see [store.Options].
	Mark   store.WriteMark
	Decode store.Decoder

	Network  cluster.Network
	PeerAddr netip.AddrPort
	// Gossip may be nil, for a node that is told of its peers through Cluster().Discover.
	Gossip *cluster.Gossip

	Drivers   map[model.DriverName]drivers.Driver
	Sandboxer drivers.Sandboxer
	// Describe fills in what the machine is and has, under a configuration.
	Describe func(*config.Config, *model.Node) error
	Sample   health.Sampler
	Inspect  func(path string) (mounts.Path, error)
	DiskUse  func() gc.Disk
	PortFree func(netip.AddrPort) bool
	// Probe tries a service check. Nil stands for the real thing.
	Probe check.Prober
	// Root is set if the agent may mount filesystems.
	Root bool
	Now  func() time.Time
}

// Agent is one node of a cluster.
type Agent struct {
	parts    Parts
	log      *slog.Logger
	settings *atomic.Pointer[settings]
	// close frees what Open took and no running part owns.
	close func() error

	store     *store.Store
	cluster   *cluster.Cluster
	steward   *steward.Steward
	admission *admission.Admission
	runners   *alloc.Node
	data      *data.Manager
	monitor   *health.Monitor
	meter     *health.Meter
	collector *gc.Collector

	self        *self
	templates   *templateSource
	credentials *credentials.Provider
	peerConns   *connQueue
	taskConns   *connQueue
	factsDue    bell.Bell
	reloading   sync.Mutex
}

// settings is what a reload replaces.
type settings struct {
	config  *config.Config
	keyring *cluster.Keyring
}

// New assembles a node from given parts. It reads the node's state, and starts nothing.
func New(cfg *config.Config, keyring *cluster.Keyring, parts Parts, log *slog.Logger) (*Agent, error) {
	current := new(atomic.Pointer[settings])
	current.Store(&settings{cfg, keyring})
	return assemble(current, parts, log)
}

func assemble(current *atomic.Pointer[settings], parts Parts, log *slog.Logger) (*Agent, error) {
	a := &Agent{
		parts: parts, log: log, settings: current, close: func() error { return nil },
		peerConns: newConnQueue(), taskConns: newConnQueue(), factsDue: bell.New(),
	}
	cfg := a.Config()
	allocs := filepath.Join(cfg.DataDir, "allocs")
	if err := os.MkdirAll(allocs, 0o711); err != nil {
		return nil, err
	}
	provider, err := a.newCredentials()
	if err != nil {
		return nil, errors.Join(err, parts.Disk.Close())
	}
	a.credentials = provider
	a.monitor = health.NewMonitor(parts.ID, cfg.Thresholds(), parts.Sample, a.publishHealth)
	if err := a.openStore(); err != nil {
		return nil, err
	}
	rebuilding := a.store.Damage() != "" ||
		parts.Known && store.Get(a.store, func(v *store.View) bool { return v.Node(parts.ID) == nil })
	a.self = newSelf(a.store, parts)
	if err := a.self.describe(cfg); err != nil {
		return nil, errors.Join(err, parts.Disk.Close())
	}
	a.meter = health.NewMeter(cfg.DataDir, a.state().Total.CPU)
	a.templates = &templateSource{store: a.store}
	a.templates.watch()

	a.cluster = cluster.New(cluster.Options{
		Node: parts.ID, Name: cfg.Name, Addr: parts.PeerAddr, Store: a.store, Network: parts.Network,
		Joins: len(cfg.Cluster.Join) > 0, Rebuilding: rebuilding, Now: parts.Now, Changed: a.standingChanged, Log: log,
	})
	a.steward = steward.New(steward.Options{
		Node: parts.ID, Store: a.store, Cluster: a.cluster, Now: parts.Now, Retention: gc.DefaultRetention(), Log: log,
		Waived: func() bool { return a.Config().Cluster.Takeover == config.Always },
	})
	a.runners = alloc.NewNode(alloc.Config{
		Dir: allocs, AheadDir: a.aheadDir(), BootID: parts.BootID, Drivers: parts.Drivers, Sandboxer: parts.Sandboxer,
		MaxKillTimeout: cfg.Client.MaxKillTimeout.Value(), SecretsInMemory: parts.Root,
		Artifacts: cfg.Client.Artifact.Limits(), Probe: parts.Probe, Credentials: a.credentials, Host: runnerHost{a}, Log: log,
	})
	a.collector = gc.New(cfg.Client.GC(), gc.Options{
		DataDir: cfg.DataDir, Node: garbage{a}, Disk: parts.DiskUse, Behind: a.monitor.GCBehind,
		ProblemsChanged: a.factsChanged,
	})
	a.admission = admission.New(admission.Options{
		Node: parts.ID, BootID: parts.BootID, Store: a.store, Cluster: a.cluster, Runners: a.runners,
		Now: parts.Now, PortFree: parts.PortFree, Rebuilding: rebuilding,
		Accepted: a.accepted, Ended: a.ended, Log: log,
	})
	a.data = data.New(data.Options{
		Node: parts.ID, Dir: datadir.Dir(filepath.Join(cfg.DataDir, "data")), Store: a.store, Cluster: a.cluster, Runners: a.runners,
		Now: parts.Now, Disk: parts.DiskUse, Inspect: parts.Inspect,
		MayRun: a.admission.MayRun, Stop: a.admission.Stop, Discard: a.collector.Discard, Log: log,
	})
	a.data.DiscardScratches()
	a.serveOwnServices()
	return a, nil
}

func (a *Agent) openStore() (err error) {
	a.store, err = store.Open(store.Options{
		Disk: a.parts.Disk, Mark: a.parts.Mark, Decode: a.parts.Decode, Sealer: a.Keyring(),
		Now: a.parts.Now, Committed: a.monitor.Committed,
		Gather: func(ctx context.Context) { a.admission.AwaitAnswers(ctx) },
		SetAside: func(key store.Key, err error) {
			a.log.Error("set a record aside that cannot be read", "kind", key.Kind, "name", key.Name, "error", err)
			a.factsChanged()
		},
	})
	if err != nil {
		return errors.Join(err, a.parts.Disk.Close())
	}
	if damage := a.store.Damage(); damage != "" {
		a.log.Error(damage + "; what could be read was kept, and peers will supply the rest")
	}
	return nil
}

func (a *Agent) standingChanged() {
	a.steward.StandingChanged()
	a.data.Wake()
	a.factsChanged()
}

func (a *Agent) ended() {
	a.collector.Wake()
	a.data.Wake()
}

func (a *Agent) accepted() {
	a.collector.Starting()
	a.factsChanged()
}

// ID returns the node's identity.
func (a *Agent) ID() model.NodeID { return a.parts.ID }

// Now reads the node's wall clock.
func (a *Agent) Now() time.Time { return a.parts.Now() }

// Config returns the configuration that is in force.
func (a *Agent) Config() *config.Config { return a.settings.Load().config }

// Keyring returns the cluster keys that are in force.
func (a *Agent) Keyring() *cluster.Keyring { return a.settings.Load().keyring }

// Store returns the node's copy of the cluster's state.
func (a *Agent) Store() *store.Store { return a.store }

// Cluster returns the node's connection to its peers.
func (a *Agent) Cluster() *cluster.Cluster { return a.cluster }

// Jobs returns what takes requests about jobs, for any steward.
func (a *Agent) Jobs() *steward.Steward { return a.steward }

// Allocs returns what holds the folders of this node's allocs.
func (a *Agent) Allocs() *alloc.Node { return a.runners }

// Data returns what holds this node's copies of data.
func (a *Agent) Data() *data.Manager { return a.data }

// GC returns the collector of this node's files.
func (a *Agent) GC() *gc.Collector { return a.collector }

// Meter returns what measures this node's machine.
func (a *Agent) Meter() *health.Meter { return a.meter }

// Runner returns the runner of an alloc that is live on this node, or nil.
func (a *Agent) Runner(ctx context.Context, id model.AllocID) *alloc.Runner {
	select {
	case <-a.admission.Adopted():
	case <-ctx.Done():
	}
	return a.admission.Runner(id)
}

// JoinFailures says why each of the configured addresses could not be joined at the last attempt.
func (a *Agent) JoinFailures() map[string]error {
	if a.parts.Gossip == nil {
		return nil
	}
	return a.parts.Gossip.Failures()
}

func (a *Agent) state() *model.NodeState {
	return store.Get(a.store, func(v *store.View) *model.NodeState { return v.Node(a.parts.ID) })
}

// GossipAddr returns the address by which other nodes can join this one.
func (a *Agent) GossipAddr() netip.AddrPort { return a.state().GossipAddr }

func canRunTasks(node *model.NodeState) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(node.Drivers)), func(d model.DriverStatus) bool { return d.Healthy })
}

// AwaitNodes waits until the roster has a given number of nodes that are reachable and can run tasks.
func (a *Agent) AwaitNodes(ctx context.Context, count int) error {
	return a.store.Until(ctx, func(v *store.View) bool {
		ready := 0
		for _, member := range v.Roster() {
			if n := v.Node(member.Node); n != nil && n.Liveness == model.Reachable && canRunTasks(n) {
				ready++
			}
		}
		return ready >= count
	}, store.KindMember.Topic(), store.KindNode.Topic(), store.KindLiveness.Topic())
}
