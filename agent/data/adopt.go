package data

import (
	"slices"

	"caravan/alloc"
	"caravan/model"
	"caravan/store"
)

// The release that wrote format 1 kept no copies: a sticky disk lay in the folder of its slot's latest alloc, and
// nothing noted a path. A live alloc's runner asks for its storage, which makes the copies. This file does the same for
// the allocs that had ended before the upgrade, such as those of a stopped job.

// awaitsAdoption reports whether an alloc, which may be nil, has ended here with data that no copy tells of.
func (m *Manager) awaitsAdoption(v *store.View, a *model.Alloc) bool {
	if a == nil || a.Node != m.Node || !a.Ended() || a.Report.Data != nil || !a.Report.HoldsData() ||
		a.Cause() == model.CauseDuplicate || a.Spec.Type.Finishes() || !a.Data().HasHome() {
		return false
	}
	return !slices.ContainsFunc(v.Allocs(a.Job), func(later *model.Alloc) bool {
		return later.Slot() == a.Slot() && later.Generation > a.Generation && (!a.Spec.Type.PerNode() || later.Node == a.Node) &&
			later.Report != nil && later.Report.HoldsData() && later.Cause() != model.CauseDuplicate
	})
}

func (m *Manager) adoptAll() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.adopt(func(v *store.View) []*model.Alloc { return v.AllocsOn(m.Node) }); err != nil {
		m.Log.Warn("cannot take over the data of an alloc that has ended; it stays where it is", "error", err)
	}
}

func (m *Manager) adoptSlot(slot model.Slot) error {
	return m.adopt(func(v *store.View) []*model.Alloc {
		return slices.DeleteFunc(v.Allocs(slot.Job), func(a *model.Alloc) bool { return a.Slot() != slot })
	})
}

// adopt makes the copies for those of some allocs that await it. The caller holds the lock.
func (m *Manager) adopt(list func(*store.View) []*model.Alloc) error {
	for _, a := range store.Get(m.Store, func(v *store.View) []*model.Alloc {
		return slices.DeleteFunc(list(v), func(a *model.Alloc) bool { return !m.awaitsAdoption(v, a) })
	}) {
		o := &opening{Manager: m, StorageRequest: alloc.StorageRequest{Alloc: a, Storage: m.Runners.ResolveStorage(a), Again: true}}
		pieces, err := o.inspect()
		if err != nil {
			return err
		}
		m.Store.Read(func(v *store.View) { o.self, o.inventory = v.Node(m.Node), v.Inventory() })
		report := *a.Report
		report.Data = new(model.DataReport)
		for _, p := range pieces {
			// A piece that cannot be planned has a copy already, here or elsewhere.
			if o.planPiece(p) != nil || p.copy == nil || m.copies[p.copy.ID] != nil {
				continue
			}
			p.copy.Holders, p.copy.Used = []model.Holder{o.holder(p)}, a.Report.Ended
			if err := m.save(*p.copy); err != nil {
				return err
			}
			report.Data.Kind, report.Data.Copies = max(report.Data.Kind, p.kind), append(report.Data.Copies, p.copy.ID)
		}
		m.Store.Write(func(tx *store.Tx) {
			if tx.Report(a.ID) == a.Report {
				tx.Put(&report)
			}
		})
	}
	return nil
}
