package store

import (
	"maps"
	"slices"

	"caravan/model"
)

// Tx changes the state. Its view shows each change at once.
//
// The methods that take a value fill in its stamp and share it, so it must be the caller's own copy.
type Tx struct {
	*View
	store *Store
	own   bool // as in Change
	steps []step
}

// step is one change of a transaction, and what it replaced.
type step struct {
	record *Record
	before decoded
}

// Put writes a value on Caravan's own initiative. It loses to a concurrent write that a person asked for.
func (tx *Tx) Put(value Value) { tx.write(value, 0, false) }

// PutAsked writes a value because a person asked. Of two such concurrent writes the later wins.
func (tx *Tx) PutAsked(value Value) { tx.write(value, uint64(tx.store.nextIndex()), false) }

// PutUnder writes a value that must beat whatever was written under a lower term, however late.
func (tx *Tx) PutUnder(term model.Term, value Value) { tx.write(value, uint64(term), false) }

// PutLedger is PutUnder for a ledger, except that the later tick wins whatever the terms. Nodes of schema 0 have no
// other mark of a tick. A side without a majority takes terms too, and must not take back what the majority has fired.
func (tx *Tx) PutLedger(term model.Term, ledger *model.Ledger) {
	// In nanoseconds, every date is above every term.
	tx.write(ledger, max(uint64(term), uint64(max(ledger.LastTick.Unix(), 0))*1e9), false)
}

// PutJob stores a new version of a job, and makes it the current one.
func (tx *Tx) PutJob(job *model.Job, asked bool) {
	tx.Put(job)
	if current := (&head{Job: job.Key, Revision: job.Revision}); asked {
		tx.PutAsked(current)
	} else {
		tx.Put(current)
	}
}

// Renew makes a dead job's records new, as if it had been purged and registered again. Say that a person submits a
// dead job through A while B, cut off, collects it. A deletion beats an update, so the submit would be lost when the two
// meet. A new record is not what B deleted, and stays.
func (tx *Tx) Renew(job model.JobKey) {
	entry := tx.jobs[job]
	if entry == nil || entry.head == nil {
		return
	}
	tx.write(new(*entry.head), 0, true)
	// A new ledger would beat the old one, in which another side may have marked later ticks.
	if entry.ledger != nil && entry.ledger.LastTick.IsZero() {
		tx.write(new(*entry.ledger), 0, true)
	}
	if entry.stewardship != nil {
		tx.write(new(*entry.stewardship), 0, true)
	}
}

// Delete removes the record that holds a value, if there is one. It beats any concurrent update.
func (tx *Tx) Delete(value Value) {
	s := tx.store
	held := s.replica.records[keyOf(value)]
	if held == nil {
		return
	}
	tx.apply(&Record{Key: held.Key, Birth: held.Birth, Dot: Dot{s.writer, s.nextIndex()}}, nil)
}

// DeleteJob removes a job and all that its steward wrote about it, except its evaluations, which requesters may
// still be reading. Each node removes its own reports once their tasks have ended.
func (tx *Tx) DeleteJob(job model.JobKey) {
	entry := tx.jobs[job]
	if entry == nil {
		return
	}
	tx.Delete(&head{Job: job})
	tx.Delete(&model.Ledger{Job: job})
	for _, alloc := range slices.Collect(maps.Values(entry.allocs)) {
		if alloc.placement != nil {
			tx.Delete(alloc.placement)
		}
	}
	for _, deployment := range tx.Deployments(job) {
		tx.Delete(deployment)
	}
	for _, tick := range tx.Ticks(job) {
		tx.Delete(tick)
	}
	for _, version := range append(values(entry.counts), tx.Versions(job)...) {
		tx.Delete(version)
	}
	if family := job.Family(); tx.Job(family) == nil && tx.ChildCount(family) == 0 {
		tx.Delete(&model.Stewardship{Family: family})
	}
}

func (tx *Tx) write(value Value, rank uint64, anew bool) {
	if control := as[model.NodeControl](value); control != nil {
		tx.versionParts(control, rank, nil)
	}
	tx.record(value, rank, anew)
}

// record makes the record for a value. With anew set it is a new record, even if its key has one.
func (tx *Tx) record(value Value, rank uint64, anew bool) {
	s, stored := tx.store, value
	if version := as[model.Job](value); version != nil && version.Base != "" {
		stored = countsOf(version)
	}
	dot := Dot{s.writer, s.nextIndex()}
	r := &Record{Key: keyOf(stored), Birth: dot, Dot: dot, Rank: rank}
	if held := s.replica.records[r.Key]; held != nil {
		r.Rank = max(rank, held.Rank)
		if !anew {
			r.Birth = held.Birth
		}
	}
	// A value that was made afresh, rather than copied, keeps the unknown fields of the one that it replaces.
	if old := s.values[r.Key]; old != nil && stored.Stamped().Original == "" {
		stored.Stamped().Original = old.Stamped().Original
	}
	r.Data = slices.Clone(s.codec.Encode(stored))
	if stored.Stamped().Original != "" {
		stored.Stamped().Original = string(r.Data)
	}
	r.stamp(value)
	r.stamp(stored)
	tx.apply(r, stored)
	if basis := s.replica.records[tx.basisOf(stored)]; basis != nil && basis.Dot.Writer != s.writer && s.replica.vector.Covers(basis.Dot) {
		s.needs.raise(basis.Dot)
	}
}

// basisOf names the record, if any, that a peer must hold before it may see a value. Without its version, a job or
// an alloc would look purged. And a steward that saw an alloc end, but not that it had been deposed before, would
// replace the alloc just as its successor does.
func (tx *Tx) basisOf(value Value) (basis Key) {
	switch v := value.(type) {
	case *head:
		return tx.versionKey(v.Job, v.Revision)
	case *model.Placement:
		return tx.versionKey(v.Job, v.Revision)
	case *model.Job:
		return Key{KindVersion, string(v.Base)}
	case *model.Report:
		if !v.Ended.IsZero() {
			return jobKey(KindStewardship, v.Job.Family())
		}
	}
	return basis
}

// Written returns the latest of this node's own writes, those of the transaction included.
func (tx *Tx) Written() Dot { return tx.store.written() }

// apply shows a change in the view. What cannot be undone waits for commit.
func (tx *Tx) apply(r *Record, value Value) {
	s := tx.store
	before := decoded{s.replica.records[r.Key], s.values[r.Key], s.unreadable[r.Key]}
	s.restOn(before.record)
	if before.record == nil {
		before.record = &Record{Key: r.Key}
	}
	tx.steps = append(tx.steps, step{r, before})
	s.set(r, value, tx.own)
	s.advance(r.Dot)
}

// commit hands the transaction's changes on to the peers.
func (tx *Tx) commit() {
	s := tx.store
	for _, step := range tx.steps {
		r := step.record
		if r.deletion() {
			s.replica.remember(*r)
			s.markDeleted(r.Birth)
		}
		// If a key is deleted and created again, the new record says nothing about the old one. A peer needs both.
		if pending, ok := s.unsent[r.Key]; ok && pending.deletion() {
			s.overtaken = append(s.overtaken, pending)
		}
		s.unsent[r.Key] = *r
	}
	tx.end()
}

// rollBack puts back what the transaction has changed. Its indexes stay used, and name nothing.
func (tx *Tx) rollBack() {
	s, steps := tx.store, tx.steps
	tx.end()
	// Deferred calls run last first, and all of them do, even if a watcher panics again.
	for _, step := range steps {
		defer s.reinstate(step.before, tx.own)
	}
}

func (s *Store) reinstate(before decoded, own bool) {
	s.set(before.record, before.value, own)
	if before.err != nil {
		s.unreadable[before.record.Key] = before.err
	}
}

// end makes the indexes that the transaction has used known, and leaves nothing to roll back.
func (tx *Tx) end() {
	if len(tx.steps) == 0 {
		return
	}
	tx.steps = nil
	if mark := tx.store.options.Mark; mark != nil {
		mark.Set(tx.Written())
	}
	tx.store.unsentReady.Ring()
}
