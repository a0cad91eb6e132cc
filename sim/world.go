package sim

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"
	"unique"

	"github.com/google/uuid"

	"caravan/agent/config"
	"caravan/cluster"
	"caravan/drivers"
	"caravan/internal/bubble"
	"caravan/model"
	"caravan/sim/simnet"
	"caravan/store"
)

// Options describes a world. The zero value is a quick network and disks, and nodes with room to spare.
type Options struct {
	// RestartsInPlace is set if some job's tasks may start again without a reboot, as for a template.
	RestartsInPlace bool
	// Seed picks the IDs of the nodes and the delays of the network.
	Seed                 uint64
	Latency, DiskLatency time.Duration
	// Configure changes the configuration of each new node.
	Configure func(*config.Config)
	// Gentle promises that every fault is one that should move nothing, so that none excuses anything.
	Gentle bool
	// Large keeps no history, which nobody could read, and has the nodes share the records that they hold alike.
	Large bool
}

// World is some machines, the network between them, and the truth about what they have done.
type World struct {
	Network *simnet.Network

	t       *testing.T
	options Options
	dir     string
	keyring *cluster.Keyring
	history *history
	decode  store.Decoder
	clients sync.WaitGroup

	// mu is taken inside the locks of the agents' stores, so no store may be used while it is held.
	mu        sync.Mutex
	random    *rand.Rand
	nodes     []*Node
	byID      map[model.NodeID]*Node
	founders  int
	addresses uint32
	severed   map[[2]*Node]int // by sender and receiver
	mended    map[[2]*Node]time.Time

	// troubles counts the faults that may be keeping nodes apart, and calmSince is when the last of them ended.
	troubles  int
	calmSince time.Time
	// amnesia is set once a node has lost stored state, and waived once the operator has forgotten one.
	amnesia, waived bool

	offers     map[model.AllocID]*offer
	offersOf   map[model.JobKey][]*offer
	overruled  map[slot]bool
	processes  map[model.JobKey][]*Process // by family
	ticks      map[model.JobKey]*Node
	writes     map[subject][]*write
	winners    map[checkIndex]string
	requests   map[model.EvalID][]store.Dot
	receipts   []receipt
	writers    map[store.Writer][]*instance // the oldest first
	leastCount map[model.JobKey]int
	changes    int
	data       dataTruth
	violations []string
}

// Run gives a scenario a cluster of some size that has formed, and fails the test if a promise is broken. Worlds
// cannot run side by side in one process.
func Run(t *testing.T, size int, options Options, scenario func(*World)) {
	t.Helper()
	// yamux keeps timers in a sync.Pool, and a timer belongs to its bubble. Two collections empty every pool.
	defer runtime.GC()
	defer runtime.GC()
	dir, err := os.MkdirTemp(scratch(), "caravan-sim-")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	bubble.Test(t, func(t *testing.T) {
		w := newWorld(t, dir, options)
		defer w.close()
		w.founders = size
		for range size {
			w.NewNode().startAlone()
		}
		w.introduce()
		w.Await(10*time.Second, "the cluster to form", func() bool {
			return !slices.ContainsFunc(w.Nodes(), func(n *Node) bool { return len(Read(n, (*store.View).Roster)) < size })
		})
		scenario(w)
	})
}

// scratch returns a folder in memory if there is one, or else "" for the usual place.
func scratch() string {
	const memory = "/dev/shm"
	if info, err := os.Stat(memory); err != nil || info.Mode().Perm()&0o002 == 0 {
		return ""
	}
	return memory
}

func newWorld(t *testing.T, dir string, options Options) *World {
	keyring, err := cluster.ParseKeyring(cluster.NewKey())
	if err != nil {
		t.Fatal(err)
	}
	options.Latency, options.DiskLatency = max(options.Latency, 100*time.Microsecond), max(options.DiskLatency, 200*time.Microsecond)
	var decode store.Decoder
	if options.Large {
		decode = (&sharedRecords{latest: map[store.Key]sharedRecord{}}).decoder()
	}
	return &World{
		Network: simnet.New(options.Seed, options.Latency),
		t:       t, options: options, dir: dir, keyring: keyring, decode: decode, history: &history{began: time.Now(), off: options.Large},
		random: rand.New(rand.NewPCG(options.Seed, 1)), severed: map[[2]*Node]int{}, mended: map[[2]*Node]time.Time{},
		offers: map[model.AllocID]*offer{}, processes: map[model.JobKey][]*Process{}, ticks: map[model.JobKey]*Node{},
		writes: map[subject][]*write{}, requests: map[model.EvalID][]store.Dot{}, writers: map[store.Writer][]*instance{},
		leastCount: map[model.JobKey]int{}, byID: map[model.NodeID]*Node{},
		offersOf: map[model.JobKey][]*offer{}, overruled: map[slot]bool{},
		winners: map[checkIndex]string{},
		data:    dataTruth{released: map[model.JobKey]bool{}, unwatched: map[*Node]time.Time{}, unmounted: map[*Node]bool{}},
	}
}

// close ends every agent and reports what went wrong.
func (w *World) close() {
	for _, n := range w.Nodes() {
		if n.current() != nil {
			<-n.end((*instance).kill).returned
		}
	}
	w.clients.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.checkTables()
	for _, violation := range w.violations {
		w.t.Error(violation)
	}
	if w.t.Failed() {
		fmt.Fprintf(w.t.Output(), "what happened, by second:\n%v", w.history)
	}
}

// NewNode adds a machine. Its agent has yet to be started. All but the first are told to join the others.
func (w *World) NewNode() *Node {
	addr := w.nextAddr()
	w.mu.Lock()
	defer w.mu.Unlock()
	var id uuid.UUID
	binary.BigEndian.PutUint64(id[:], w.random.Uint64())
	n := &Node{
		Name: "n" + strconv.Itoa(len(w.nodes)+1), ID: model.NodeID(id.String()), Config: config.Default(),
		world: w, host: w.Network.NewHost(), addr: addr, tasks: map[drivers.TaskID]*Process{},
		disk: disk{entries: map[string]unique.Handle[string]{}, latency: w.options.DiskLatency},
	}
	n.Config.Name, n.Config.DataDir, n.Config.Client.MemoryTotalMB = n.Name, filepath.Join(w.dir, n.Name), 1_000_000
	if len(w.nodes) > 0 {
		n.Config.Cluster.Join = []string{"n1"}
	}
	if w.options.Configure != nil {
		w.options.Configure(n.Config)
	}
	w.nodes, w.byID[n.ID] = append(w.nodes, n), n
	w.waived = w.waived || n.Config.Cluster.Takeover == config.Always
	return n
}

func (w *World) nextAddr() netip.AddrPort {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.addresses++
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, byte(w.addresses >> 8), byte(w.addresses)}), 4647)
}

// Nodes lists the machines in the order in which they were added.
func (w *World) Nodes() []*Node {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.nodes)
}

// Others lists the machines but some.
func (w *World) Others(but ...*Node) []*Node {
	return slices.DeleteFunc(w.Nodes(), func(n *Node) bool { return slices.Contains(but, n) })
}

// Changes returns how many records the agents have written or deleted.
func (w *World) Changes() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.changes
}

// up lists the machines whose agents run. The caller holds the mutex.
func (w *World) up() []*Node {
	return filter(w.nodes, func(n *Node) bool { return n.instance != nil && !n.instance.over() })
}

// pollEvery is how often a condition is looked at while it is awaited.
const pollEvery = 100 * time.Millisecond

// Await lets time pass until a condition holds, and ends the test if that takes longer than it may.
func (w *World) Await(within time.Duration, what string, holds func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(within); !holds(); time.Sleep(min(pollEvery, time.Until(deadline))) {
		if !time.Now().Before(deadline) {
			w.t.Fatalf("waited %v in vain for %s", within, what)
		}
	}
}

// Expect ends the test unless something is so.
func (w *World) Expect(so bool, format string, args ...any) {
	w.t.Helper()
	if !so {
		w.t.Fatalf("at %.4f: "+format, append([]any{time.Since(w.history.began).Seconds()}, args...)...)
	}
}
