package gc

import (
	"slices"
	"time"

	"caravan/model"
)

// resumeWithin is how long the part of a copy that a broken move has brought is kept, for the next try to build on.
const resumeWithin = 10 * time.Minute

// CopyFacts is what decides whether a node may delete a copy of some data.
type CopyFacts struct {
	Now       time.Time
	Inventory *model.Inventory
	// Healthy reports whether an alloc runs and has been found healthy, and Exists whether a job is known.
	Healthy func(model.AllocID) bool
	Exists  func(model.JobKey) bool
}

// SpareCopy reports whether a node may delete one of its copies, or else when time alone will let it.
//
// A full disk, an age or a count is never a reason, and nor is a missing record. Either a person has said so, or the
// same data is whole and in use elsewhere, or its author has called it a cache.
func SpareCopy(c *model.Copy, facts CopyFacts) (spare bool, from time.Time) {
	inventory := facts.Inventory
	switch {
	case len(c.Holders) > 0:
		return false, from
	case inventory.Deleting(c):
		return true, from
	case c.State == model.CopyArriving:
		from = c.Used.Add(resumeWithin)
		return !from.After(facts.Now), from
	case c.State == model.CopyArrived:
		return false, from // its source may have given up its own, and only the source can say
	case c.Kind == model.NoData:
		return !inventory.Usable(c) || !slices.ContainsFunc(c.Users, func(user model.Slot) bool { return facts.Exists(user.Job) }), from
	case c.Kind == model.SharedData:
		return !inventory.Usable(c), from // it is only a note of where the storage was mounted
	case c.State == model.CopyGivenUp:
		// It must be this very data that is in use. Work that was told to start afresh is healthy too.
		successor := inventory.Latest(c)
		healthy := slices.ContainsFunc(successor.Holders, func(h model.Holder) bool { return facts.Healthy(h.Alloc) })
		return successor.Generation > c.Generation && successor.Began.Equal(c.Began) && healthy, from
	default:
		return false, from
	}
}
