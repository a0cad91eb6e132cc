package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"caravan/internal/bell"
	"caravan/model"
	"caravan/store"
)

// testNode is a store and a cluster on loopback, with real TLS, gossip and disk.
type testNode struct {
	*Cluster

	gossip  *Gossip
	keyring atomic.Pointer[Keyring]
	changes bell.Bell
	ended   chan struct{}
	err     error
	stop    func()
}

func ring(t *testing.T, text string) *Keyring {
	keyring, err := ParseKeyring(text)
	check(t, err)
	return keyring
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openStore(t *testing.T, keyring *Keyring) *store.Store {
	s, err := store.Open(store.Options{
		Disk: store.NewBolt(filepath.Join(t.TempDir(), "state.db")), Sealer: keyring, Now: time.Now,
		Committed: func(time.Duration, error) {}, SetAside: func(store.Key, error) {},
	})
	check(t, err)
	return s
}

func startNode(t *testing.T, id model.NodeID, keyring *Keyring, join *testNode, edits ...func(*Cluster)) *testNode {
	n := &testNode{changes: bell.New(), ended: make(chan struct{})}
	n.keyring.Store(keyring)
	s := openStore(t, keyring)
	loopback, log := netip.MustParseAddrPort("127.0.0.1:0"), slog.New(slog.DiscardHandler)
	network, err := Listen(loopback, n.keyring.Load)
	check(t, err)
	n.gossip, err = ListenGossip(loopback, loopback.Addr(), log)
	check(t, err)
	var targets []string
	if join != nil {
		targets = []string{fmt.Sprint("localhost:", join.gossip.Addr().Port())}
	}
	check(t, n.gossip.Configure(keyring, targets))
	addr := netip.AddrPortFrom(loopback.Addr(), network.Port())
	s.Write(func(tx *store.Tx) {
		tx.Put(&model.Node{ID: id, Name: string(id), PeerAddr: addr, GossipAddr: n.gossip.Addr(), Phase: model.Serving})
	})
	n.Cluster = New(Options{
		Node: id, Name: string(id), Addr: addr, Store: s, Network: network, Joins: join != nil, Now: time.Now,
		Changed: n.changes.Ring, Log: log,
	})
	s.Watch(func(*store.View, store.Change) { n.changes.Ring() }, store.Topic{})
	for _, edit := range edits {
		edit(n.Cluster)
	}

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = s.Run(ctx) })
	running.Go(func() { _ = n.gossip.Run(ctx, n.Cluster) })
	running.Go(func() { n.err = n.Run(ctx); close(n.ended) })
	n.stop = func() { cancel(); running.Wait() }
	t.Cleanup(n.stop)
	return n
}

func (n *testNode) await(t *testing.T, what string, holds func(*Standing, *store.View) bool) {
	t.Helper()
	deadline := time.After(30 * time.Second)
	for {
		done := false
		n.Observe(func(s *Standing, v *store.View) { done = holds(s, v) })
		if done {
			return
		}
		select {
		case <-n.changes:
		case <-deadline:
			t.Fatalf("%s does not see %s", n.self, what)
		}
	}
}

func (n *testNode) awaitRoster(t *testing.T, size int) {
	t.Helper()
	n.await(t, "a full roster", func(s *Standing, _ *store.View) bool {
		return len(s.Roster) == size && s.count(s.Roster, Fenced(0)) == size
	})
}

func (n *testNode) write(name string) {
	n.store.Write(func(tx *store.Tx) { tx.Put(&model.Namespace{Name: name}) })
}

func (n *testNode) holds(name string) bool {
	return store.Get(n.store, func(v *store.View) bool { return v.Namespace(name) != nil })
}

func (n *testNode) awaitEnd(t *testing.T, want error) {
	t.Helper()
	select {
	case <-n.ended:
		if !errors.Is(n.err, want) {
			t.Fatalf("%s ended with %v", n.self, n.err)
		}
	case <-time.After(30 * time.Second):
		t.Fatalf("%s goes on", n.self)
	}
}
