package store

import (
	"fmt"
	"maps"
	"time"

	"caravan/model"
)

// Both sides of a partition take writes, so a write that was acknowledged can lose when they meet. For a variable or a
// job, the first node to see that happen keeps the losing value in a record of its own.
//
// That node must tell a write that lost from one that was merely overwritten. So each such write names the one that it
// replaces as a basis, and no node takes it in before that one. Then:
//
//   - A record that arrives, that this node has never seen, and that changes nothing, has lost. Had the winner been
//     written in knowledge of it, it would have arrived first.
//   - A record that this node holds has lost if it is replaced or deleted by a sender that has never seen it.

// keepsLosers reports whether the losing writes to a kind of record are kept.
func (k Kind) keepsLosers() bool { return k == KindVariable || k == KindJob }

// restOn makes the next push wait, on each peer, for the write that a change replaces.
func (s *Store) restOn(replaced *Record) {
	if replaced != nil && replaced.Key.Kind.keepsLosers() && replaced.Dot.Writer != s.writer && s.replica.vector.Covers(replaced.Dot) {
		s.needs.raise(replaced.Dot)
	}
}

// loser returns the write, if any, that loses when a record is merged. Call it before the merge.
func (s *Store) loser(in decoded, senderHasSeen func(Dot) bool) decoded {
	if !in.record.Key.Kind.keepsLosers() {
		return decoded{}
	}
	held := decoded{record: s.replica.records[in.record.Key], value: s.values[in.record.Key]}
	switch wins := !s.replica.displaced(in.record) && s.replica.news(in.record); {
	case wins && held.record != nil && !senderHasSeen(held.record.Dot):
		return held
	case !wins && !s.replica.vector.Covers(in.record.Dot):
		return in
	default:
		return decoded{}
	}
}

// keepLosers writes a record for each loser that differs from what has won. Call it once the whole batch is merged,
// since that may bring the version which a losing job names.
func (s *Store) keepLosers(losers []decoded) {
	// A node of schema 0 names no basis, so its ordinary writes would look like conflicts. It would also store the losing
	// value unencrypted.
	if len(losers) == 0 || s.view.OlderThan(model.AlertsSchema) != nil {
		return
	}
	tx := &Tx{View: s.view, store: s}
	for _, loser := range losers {
		// A record that was salvaged from a damaged file is covered by no vector, so it may come again and again.
		dot := loser.record.Dot
		id := fmt.Sprintf("%x-%x", dot.Writer, dot.Index)
		if lost := s.view.lostWrite(loser.value); lost != nil && s.view.problems.lostWrites[id] == nil {
			lost.ID, lost.Written = id, time.UnixMicro(int64(dot.Index))
			tx.Put(lost)
		}
	}
	tx.commit()
}

// lostWrite returns what is to be kept of a losing value, or nil if nothing has been lost with it.
func (v *View) lostWrite(loser Value) *model.LostWrite {
	switch loser := loser.(type) {
	case *model.Variable:
		if winner := v.Variable(loser.Key); winner == nil || !maps.Equal(winner.Items, loser.Items) {
			return &model.LostWrite{Variable: loser.Key, Items: loser.Items, Deleted: winner == nil}
		}
	case *head:
		job, winner := v.peek(loser.Job).versions[loser.Revision], v.Job(loser.Job)
		if job == nil || job.Parent != "" || winner == nil && job.Stopped {
			return nil
		}
		if winner == nil || winner.Digest != job.Digest || winner.Stopped != job.Stopped || !maps.Equal(groupCounts(winner), groupCounts(job)) {
			return &model.LostWrite{Job: job.Key, Source: job.Source, Counts: groupCounts(job), Stopped: job.Stopped, Deleted: winner == nil}
		}
	}
	return nil
}

func groupCounts(job *model.Job) map[string]int {
	counts := map[string]int{}
	for _, group := range job.Groups {
		counts[group.Name] = group.Count
	}
	return counts
}
