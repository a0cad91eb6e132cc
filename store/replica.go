package store

import (
	"maps"
	"slices"
)

// rememberedDeletions is how many deletions a replica can name. A peer that has missed more is sent the list
// of what still exists instead.
const rememberedDeletions = 4096

// replica is a set of records and the rules for merging two of them. It does no I/O and reads no clock.
//
// It keeps no tombstones. A record whose birth the vector covers, and which the replica does not hold, has been
// deleted: so a deletion beats every update of that record, concurrent or stale, for ever.
type replica struct {
	records map[Key]*Record
	vector  Vector
	digest  Digest

	deletions []Record
	// lastDeleted has, for each key in that list, the latest creation that was deleted.
	lastDeleted map[Key]Dot
	// forgotten covers the deletions that have been applied but are not in the list.
	forgotten Vector
}

// Push is a series of one writer's changes.
type Push struct {
	// After and Through bound the series. A push with neither jumps the queue: its records are applied, but the
	// receiver does not take it to have seen anything else.
	After, Through Dot
	// Needs covers the writes of others without which the records would be misread.
	Needs   Vector
	Records []Record
}

// Delta is all that one replica has and another, known by its vector, lacks.
type Delta struct {
	Vector  Vector
	Records []Record
	// ListsAll is set if Births lists every record that the sender holds, in place of the deletions.
	ListsAll bool `codec:"Census"`
	Births   []Dot
}

func newReplica() *replica {
	return &replica{records: map[Key]*Record{}, vector: Vector{}, lastDeleted: map[Key]Dot{}, forgotten: Vector{}}
}

// news reports whether a record from elsewhere would change the replica.
func (p *replica) news(r *Record) bool {
	held := p.records[r.Key]
	switch {
	case r.deletion():
		// In a partition, A and B both create key k, and B's, the later, wins. B then deletes it. A node that still
		// holds A's k must drop that too.
		return held != nil && held.Birth.compare(r.Birth) <= 0
	case held != nil && held.Birth == r.Birth:
		return r.beats(held)
	default:
		return !p.vector.knows(r.Birth) && (held == nil || r.beats(held))
	}
}

// displaced reports whether a later record of the same key has been created and deleted before this one arrives. Had
// this one come first, the later one would have replaced it, and the key would be gone. So it must be gone here too.
func (p *replica) displaced(r *Record) bool {
	return !r.deletion() && r.Birth.compare(p.lastDeleted[r.Key]) < 0
}

// follows reports whether a push can be applied now. If it cannot, writes that came before it are missing.
func (p *replica) follows(push *Push) bool {
	if !p.vector.Covers(push.After) || !p.vector.coversAll(push.Needs) {
		return false
	}
	for i := range push.Records {
		r := &push.Records[i]
		bornInPush := r.Birth.Writer == push.Through.Writer && r.Birth.Index <= push.Through.Index
		if held := p.records[r.Key]; !bornInPush && !p.vector.Covers(r.Birth) && (held == nil || held.Birth != r.Birth) {
			// A creates a record and B updates it. If this node took B's update first, and then a deletion, its vector
			// would still not cover the creation. A's push, when it came, would bring the record back.
			return false
		}
	}
	return true
}

// set stores a record, or removes its key if it is a deletion.
func (p *replica) set(r *Record) {
	if held := p.records[r.Key]; held != nil {
		p.digest.Held -= held.Dot.hash()
	}
	if r.deletion() {
		delete(p.records, r.Key)
		return
	}
	p.records[r.Key] = r
	p.digest.Held += r.Dot.hash()
}

// remember notes a deletion, so that peers which missed it can be told.
func (p *replica) remember(deletion Record) {
	if len(p.deletions) == rememberedDeletions {
		const dropped = rememberedDeletions / 4
		for _, old := range p.deletions[:dropped] {
			p.forgotten.raise(old.Dot)
			if p.lastDeleted[old.Key] == old.Birth {
				delete(p.lastDeleted, old.Key)
			}
		}
		p.deletions = slices.Delete(p.deletions, 0, dropped)
	}
	p.deletions = append(p.deletions, deletion)
	if deletion.Birth.compare(p.lastDeleted[deletion.Key]) > 0 {
		p.lastDeleted[deletion.Key] = deletion.Birth
	}
}

// advance records that all of a writer's changes up to a dot have been taken in, and reports whether that is new.
func (p *replica) advance(to Dot) bool {
	if p.vector.Covers(to) {
		return false
	}
	if index, known := p.vector[to.Writer]; known {
		p.digest.Seen -= Dot{to.Writer, index}.hash()
	}
	p.vector[to.Writer] = to.Index
	p.digest.Seen += to.hash()
	return true
}

// since returns what a replica with the given vector and digest lacks.
func (p *replica) since(have Vector, digest Digest) Delta {
	// Copies that have seen the same writes can still differ, if one of them has dropped a record for a
	// later one of the same key, which has been deleted since.
	diverged := digest.Seen == p.digest.Seen && digest.Held != p.digest.Held
	delta := Delta{Vector: maps.Clone(p.vector), ListsAll: diverged || !have.coversAll(p.forgotten)}
	for _, r := range p.records {
		if !have.Covers(r.Dot) {
			delta.Records = append(delta.Records, *r)
		}
		if delta.ListsAll {
			delta.Births = append(delta.Births, r.Birth)
		}
	}
	if !delta.ListsAll {
		for _, r := range p.deletions {
			if !have.Covers(r.Dot) {
				delta.Records = append(delta.Records, r)
			}
		}
	}
	return delta
}

// absentFrom returns deletions for the records that the sender of a full list has seen created, and no longer holds.
func (p *replica) absentFrom(delta *Delta) []Record {
	alive := make(map[Dot]bool, len(delta.Births))
	for _, birth := range delta.Births {
		alive[birth] = true
	}
	var gone []Record
	for _, r := range p.records {
		// After damage no vector may be left that covers a birth. A later write to the record tells as much.
		if (delta.Vector.knows(r.Birth) || delta.Vector.Covers(r.Dot)) && !alive[r.Birth] {
			gone = append(gone, Record{Key: r.Key, Birth: r.Birth})
		}
	}
	return gone
}
