package store

import (
	"cmp"

	"caravan/model"
)

// Writer names the source of a series of writes: one agent, for as long as it has lost none of them. See [WriteMark].
type Writer uint64

// Dot names one write. A writer's indexes only rise.
type Dot struct {
	Writer Writer
	Index  model.Index
}

func (d Dot) compare(other Dot) int {
	return cmp.Or(cmp.Compare(d.Index, other.Index), cmp.Compare(d.Writer, other.Writer))
}

// hash spreads a dot over 64 bits, so that sums of hashes can stand for sets of dots.
func (d Dot) hash() uint64 {
	h := uint64(d.Writer) ^ uint64(d.Index)*0x9e3779b97f4a7c15
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}

// deletionMark is what a vector holds to say that the record which this write created is deleted, if it cannot cover
// the write itself. That happens only after damage: a node saves a record from its file but not its vector, so no
// vector covers the creation. Were the record then deleted without a mark, the next sync would bring it back.
func (d Dot) deletionMark() Dot { return Dot{Writer(d.hash()), 1} }

// Vector says, for each writer, up to which index a node has taken in all of its writes.
type Vector map[Writer]model.Index

// Covers reports whether the write has been taken in.
func (v Vector) Covers(d Dot) bool { return d.Index <= v[d.Writer] }

// knows reports whether a node that lacks the record with this birth has seen it deleted.
func (v Vector) knows(birth Dot) bool { return v.Covers(birth) || v.Covers(birth.deletionMark()) }

func (v Vector) coversAll(other Vector) bool {
	for writer, index := range other {
		if index > v[writer] {
			return false
		}
	}
	return true
}

func (v Vector) raise(d Dot) {
	if !v.Covers(d) {
		v[d.Writer] = d.Index
	}
}

// Digest sums up a copy of the state. Copies with equal digests have nothing to tell each other.
type Digest struct {
	Seen uint64 // of the vector
	Held uint64 // of the records
}

// maxIndex keeps indexes exact in JSON readers that hold numbers as floats.
const maxIndex = 1<<53 - 1
