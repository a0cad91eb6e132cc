package model

import "cmp"

// ControlPart names a part of a NodeControl that is written apart from the others.
type ControlPart string

// The parts, beside one for each key of the meta.
const (
	// DrainPart is Ineligible, Drain and LastDrain.
	DrainPart     ControlPart = "drain"
	ForgottenPart ControlPart = "forgotten"
	// OtherParts stands for every part that has no version of its own.
	OtherParts ControlPart = ""
)

// MetaPartPrefix is followed by the key in the name of a part of the meta.
const MetaPartPrefix = "meta."

// MetaPart names the part that is one key of the meta.
func MetaPart(key string) ControlPart { return ControlPart(MetaPartPrefix + key) }

// PartVersion orders the writes to one part as the store orders those to a whole record: by rank, which a person's
// write raises, and then by index.
type PartVersion struct {
	Rank  uint64
	Index Index
}

// Compare returns a positive number if the version beats the other, a negative one if it loses, and otherwise zero.
func (v PartVersion) Compare(other PartVersion) int {
	return cmp.Or(cmp.Compare(v.Rank, other.Rank), cmp.Compare(v.Index, other.Index))
}
