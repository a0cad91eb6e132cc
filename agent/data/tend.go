package data

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"caravan/gc"
	"caravan/internal/times"
	"caravan/model"
	"caravan/store"
)

// retryAfter is the pause after a copy could not be tended, as on a full disk.
const retryAfter = 5 * time.Second

// Run keeps the node's copies in step with what the cluster knows, until ctx ends.
func (m *Manager) Run(ctx context.Context) error {
	defer m.Store.Watch(m.noteChange, store.KindCopy.Topic(), store.KindDataOrder.Topic(), store.KindReport.Topic(),
		store.KindJob.Topic(), store.KindControl.Topic())()
	select {
	case <-m.Cluster.Settled():
	case <-ctx.Done():
		return nil
	}
	var settling sync.WaitGroup
	defer settling.Wait()
	m.adoptAll()
	for failing := false; ; {
		next, err := m.tend()
		if err != nil && !failing {
			m.Log.Warn("cannot look after this node's data; trying again", "error", err)
		}
		failing = err != nil
		var due <-chan time.Time
		if failing {
			due = time.After(retryAfter)
		} else if !next.IsZero() {
			due = time.After(min(next.Sub(m.Now()), time.Minute))
		}
		for _, c := range m.undecided() {
			settling.Go(func() { m.decideArrival(ctx, c) })
		}
		select {
		case <-m.due:
		case <-due:
		case <-ctx.Done():
			return nil
		}
	}
}

// noteChange is called by the store, in the middle of a write.
func (m *Manager) noteChange(_ *store.View, change store.Change) {
	if change.Kind == store.KindReport {
		old, _ := change.Old.(*model.Report)
		report, _ := change.New.(*model.Report)
		if report == nil || report.Data == nil || old != nil && old.Data != nil && old.Health.Verdict == report.Health.Verdict {
			return
		}
	}
	m.Wake()
}

// tend looks over every copy once, and returns when time alone will next change something.
func (m *Manager) tend() (next time.Time, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if self := store.Get(m.Store, func(v *store.View) *model.NodeState { return v.Node(m.Node) }); len(m.copies)+len(self.Copies)+len(self.Orders) == 0 {
		return next, nil
	}
	m.publishAll()
	err = m.catchUpCopies()
	var spare []*model.Copy
	var spent []*model.DataOrder
	m.Store.Read(func(v *store.View) {
		facts := gc.CopyFacts{
			Now: m.Now(), Inventory: v.Inventory(),
			Exists: func(job model.JobKey) bool { return v.Job(job) != nil },
			Healthy: func(id model.AllocID) bool {
				a := v.Alloc(id)
				return a != nil && a.Report != nil && a.Report.Live() && a.Health() == model.Healthy
			},
		}
		for _, c := range v.Node(m.Node).Copies {
			switch goes, from := gc.SpareCopy(c, facts); {
			case m.reserved[c.ID] != "":
			case goes:
				spare = append(spare, c)
			default:
				next = times.Earliest(next, from)
			}
		}
		for _, order := range v.Node(m.Node).Orders {
			if isSpent(order, v, facts.Inventory) {
				spent = append(spent, order)
			}
		}
	})
	for _, c := range spare {
		m.Log.Info("deleting a copy of some data", "data", c.String(), "state", c.State)
		err = errors.Join(err, m.remove(c))
	}
	if spent != nil {
		m.Store.Write(func(tx *store.Tx) {
			for _, order := range spent {
				tx.Delete(order)
			}
		})
	}
	return next, err
}

// isSpent reports whether an order has been carried out, or never can be.
func isSpent(order *model.DataOrder, v *store.View, inventory *model.Inventory) bool {
	c := inventory.Copy(order.Copy)
	switch {
	case order.Alloc != "":
		return v.Alloc(order.Alloc) == nil && v.Report(order.Alloc) == nil
	case c == nil:
		return true
	case order.Only != model.JobKey{} || order.Action == model.DeleteData:
		return false
	case order.Action == model.MoveData:
		return c.State != model.CopyActive
	default:
		return c.State != model.CopyActive && inventory.Latest(c) != c // until then it says where the work is to go
	}
}

// catchUp is for before an alloc of a slot is given its storage. The caller holds the lock.
func (m *Manager) catchUp(slot model.Slot) error {
	m.publishAll()
	return errors.Join(m.adoptSlot(slot), m.catchUpCopies())
}

// catchUpCopies writes down what has become of the node's copies. The caller holds the lock.
func (m *Manager) catchUpCopies() (err error) {
	type departure struct {
		copy  model.CopyID
		alloc model.AllocID
	}
	var changed []model.Copy
	var departures []departure
	m.Store.Read(func(v *store.View) {
		inventory := v.Inventory()
		for _, c := range v.Node(m.Node).Copies {
			if m.copies[c.ID] == nil {
				continue
			}
			if next := nextState(*m.copies[c.ID], c, inventory); next.State != c.State {
				changed = append(changed, next)
			}
			for _, h := range c.Holders {
				if report := v.Report(h.Alloc); report != nil && !report.Live() || report == nil && !m.MayRun(v, h.Alloc) {
					departures = append(departures, departure{c.ID, h.Alloc})
				}
			}
		}
	})
	for _, c := range changed {
		err = errors.Join(err, m.save(c))
	}
	for _, d := range departures {
		err = errors.Join(err, m.letGo(m.copies[d.copy], d.alloc))
	}
	return err
}

// nextState returns a copy in the state that the cluster's records put it in.
//
// That is written to disk, and not only worked out each time. The copy that outranks this one may be deleted one day,
// and this one, which is stale by then, must not take charge again.
func nextState(c model.Copy, published *model.Copy, inventory *model.Inventory) model.Copy {
	order := inventory.Order(c.ID)
	switch source := inventory.Copy(c.Peer.ID); {
	case c.State == model.CopyArrived && source != nil && source.State == model.CopyGivenUp && source.Peer.ID == c.ID:
		c.State, c.Peer = model.CopyActive, model.CopyRef{}
	case c.State != model.CopyActive:
	case order != nil && order.Action == model.ReleaseData:
		c.State = model.CopyLeftBehind
	case inventory.Latest(published) != published && !inventory.Deleting(published):
		c.State, c.Outranked = model.CopyLeftBehind, !slices.ContainsFunc(c.Holders, func(h model.Holder) bool { return inventory.OrderAbout(h.Alloc) != nil })
	}
	return c
}

// publishAll makes the store's records say what the disk does. They differ after a crash, after the loss of the
// state, and when a peer brings back what an earlier run wrote. The caller holds the lock.
func (m *Manager) publishAll() {
	codec := m.Store.Codec()
	m.Store.Write(func(tx *store.Tx) {
		published := map[model.CopyID]*model.Copy{}
		for _, c := range tx.Node(m.Node).Copies {
			published[c.ID] = c
			// A record without a manifest. If it says where data is, it stays: work must wait, and not begin empty.
			switch {
			case m.copies[c.ID] != nil:
			case !c.Incoming() && m.Dir.HasFiles(c.ID) || c.State == model.CopyActive && !c.Owned():
				m.copies[c.ID] = c
			case c.State != model.CopyActive:
				tx.Delete(c)
			}
		}
		for id, c := range m.copies {
			if record := published[id]; record == nil || record != m.published[id] && !bytes.Equal(codec.Encode(record), codec.Encode(c)) {
				published[id] = new(*c)
				tx.Put(published[id])
			}
		}
		m.published = published
	})
}

// Holds reports whether an alloc's folder holds data, or may, and so must not be collected.
func (m *Manager) Holds(id model.AllocID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	folder := m.Runners.Dir(id).Path()
	for _, c := range m.copies {
		if c.Storage.Kind == model.StickyDisk && holds(c, id) || c.Path != "" && model.Within(filepath.Clean(c.Path), folder) {
			return true
		}
	}
	return store.Get(m.Store, func(v *store.View) bool { return m.awaitsAdoption(v, v.Alloc(id)) })
}
