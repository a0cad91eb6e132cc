// Package data looks after the data on one node. It gives allocs their storage, tells the cluster what the node has,
// and sends and receives copies when data moves.
//
// The scheduler places work with its data, but it decides on a view that may be out of date. So the rules that must
// never be broken are checked again here, where the data is:
//
//   - Work starts only on the copy that is in charge, and begins empty only if there is none.
//   - One alloc of a slot at a time has it.
//   - A copy is given up only after another is whole, and is deleted only as [gc.SpareCopy] allows.
//
// What a copy is stands on disk beside it, and is written there first. The store's record only repeats it.
package data

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"caravan/alloc"
	"caravan/cluster"
	"caravan/gc"
	"caravan/internal/bell"
	"caravan/model"
	"caravan/storage/datadir"
	"caravan/storage/mounts"
	"caravan/store"
)

// Options is what a manager needs from its node.
type Options struct {
	Node    model.NodeID
	Dir     datadir.Dir
	Store   *store.Store
	Cluster *cluster.Cluster
	Runners *alloc.Node
	Now     func() time.Time
	// Disk measures the filesystem that holds Dir.
	Disk func() gc.Disk
	// Inspect looks at a path of the host.
	Inspect func(path string) (mounts.Path, error)
	// MayRun reports whether an alloc may have processes on this node, and Stop ends one.
	MayRun func(*store.View, model.AllocID) bool
	Stop   func(model.AllocID, model.Stop)
	// Discard deletes a folder in the background.
	Discard func(folder string)
	Log     *slog.Logger
}

// Manager holds the copies of one node. Its methods may be called from any goroutine, but not from inside the store.
type Manager struct {
	Options
	due bell.Bell // has Run look over the copies

	// mu is taken before the store's lock. It is held while a manifest is written, and never while waiting for more.
	mu     sync.Mutex
	copies map[model.CopyID]*model.Copy
	// reserved has the copies that no further alloc may take up, and what is being done with them.
	reserved map[model.CopyID]string
	// published has the records that were last found to say what the copies do.
	published map[model.CopyID]*model.Copy
	// unreadable says why some folder could not be told to be a copy.
	unreadable error

	signalMu sync.Mutex
	signal   chan struct{} // closed at the next change that a waiter may care about; nil while nobody waits
}

// New reads the node's copies, and has the cluster serve them. Call it before the cluster runs.
func New(options Options) *Manager {
	m := &Manager{Options: options, due: bell.New(), copies: map[model.CopyID]*model.Copy{}, reserved: map[model.CopyID]string{}}
	var copies []*model.Copy
	copies, m.unreadable = m.Dir.Load()
	for _, c := range copies {
		// A data folder that was put back from a backup of another node holds that node's copies no longer.
		c.Node = m.Node
		m.copies[c.ID] = c
	}
	if m.unreadable != nil {
		m.Log.Error("some data is kept that cannot be accounted for", "error", m.unreadable)
	}
	m.publishAll()
	m.Cluster.Handle(sendService, m.serveCopy)
	settleMethod.Serve(m.Cluster, m.serveSettle)
	return m
}

// Wake tells the manager that an alloc has ended, or that the node's standing has changed. It does not block.
func (m *Manager) Wake() {
	m.due.Ring()
	m.signalMu.Lock()
	defer m.signalMu.Unlock()
	if m.signal != nil {
		close(m.signal)
		m.signal = nil
	}
}

// nextChange returns a channel that the next Wake closes. Get it before looking at what is waited for.
func (m *Manager) nextChange() <-chan struct{} {
	m.signalMu.Lock()
	defer m.signalMu.Unlock()
	if m.signal == nil {
		m.signal = make(chan struct{})
	}
	return m.signal
}

// lookAgainAfter bounds each wait, since no event says that a disk has been mounted or that time has passed.
const lookAgainAfter = time.Second

// until waits until done, which is called with the lock held, says so or fails.
func (m *Manager) until(ctx context.Context, done func() (bool, error)) error {
	for {
		changed := m.nextChange()
		m.mu.Lock()
		ok, err := done()
		m.mu.Unlock()
		if ok || err != nil {
			return err
		}
		if err := await(ctx, changed); err != nil {
			return err
		}
	}
}

func await(ctx context.Context, changed <-chan struct{}) error {
	select {
	case <-changed:
	case <-time.After(lookAgainAfter):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// locked calls work with the lock held.
func (m *Manager) locked(work func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return work()
}

// save stores a new version of a copy: on disk, and then for the cluster. The caller holds the lock.
func (m *Manager) save(c model.Copy) error {
	if err := m.Dir.Save(&c); err != nil {
		return fmt.Errorf("cannot write down what %s is: %w", &c, err)
	}
	m.copies[c.ID] = &c
	m.Store.Write(func(tx *store.Tx) { tx.Put(new(c)) })
	return nil
}

// remove deletes a copy and its files, and then the records about it. The caller holds the lock.
func (m *Manager) remove(c *model.Copy) error {
	folder, err := m.Dir.Disown(c.ID)
	if err != nil {
		return err
	}
	delete(m.copies, c.ID)
	m.Discard(folder)
	m.Store.Write(func(tx *store.Tx) {
		tx.Delete(c)
		for _, order := range tx.Node(m.Node).Orders {
			if order.Copy == c.ID {
				tx.Delete(order)
			}
		}
	})
	return nil
}

// reserve keeps further allocs from taking up a copy, until release is called. It waits for its turn.
func (m *Manager) reserve(ctx context.Context, id model.CopyID, purpose string) (release func(), err error) {
	err = m.until(ctx, func() (bool, error) {
		if m.reserved[id] == "" {
			release = m.reserveNow(id, purpose)
		}
		return release != nil, nil
	})
	return release, err
}

// reserveNow is reserve for a caller that holds the lock, and has found the copy free.
func (m *Manager) reserveNow(id model.CopyID, purpose string) (release func()) {
	m.reserved[id] = purpose
	return func() { m.unreserve(id) }
}

func (m *Manager) unreserve(id model.CopyID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.reserved, id)
	m.Wake()
}

// local lists this node's copies that pass a test, the latest generation first. The caller holds the lock.
func (m *Manager) local(wanted func(*model.Copy) bool) []*model.Copy {
	var copies []*model.Copy
	for c := range maps.Values(m.copies) {
		if wanted(c) {
			copies = append(copies, c)
		}
	}
	slices.SortFunc(copies, func(a, b *model.Copy) int {
		return cmp.Or(cmp.Compare(b.Generation, a.Generation), cmp.Compare(a.ID, b.ID))
	})
	return copies
}

// dataOf names the data that one slot keeps in a piece of storage. Every node arrives at the same name.
func dataOf(slot model.Slot, storage model.Storage) model.DataID {
	name := fmt.Appendf(nil, "%q %q %q %d %q %q", slot.Job.Namespace, slot.Job.ID, slot.Group, slot.Index, storage.Kind, storage.Name)
	return model.DataID(uuid.NewSHA1(uuid.Nil, name).String())
}

func holds(c *model.Copy, id model.AllocID) bool {
	return slices.ContainsFunc(c.Holders, func(h model.Holder) bool { return h.Alloc == id })
}

// Unreadable returns why some data on the node cannot be accounted for, or nil.
func (m *Manager) Unreadable() error { return m.unreadable }

func (m *Manager) nodeName(id model.NodeID) string {
	if node := store.Get(m.Store, func(v *store.View) *model.NodeState { return v.Node(id) }); node != nil {
		return node.Name
	}
	return model.Short(id)
}
