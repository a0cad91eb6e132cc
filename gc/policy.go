package gc

import (
	"cmp"
	"slices"
	"time"

	"caravan/model"
)

const (
	// freshFor is how long someone is taken to be on their way to the logs of an alloc that failed.
	freshFor = time.Hour
	// helpfulPart is the least part of the disk, one in so many, that is worth those logs.
	helpfulPart = 100
	// stepPart is the part of the folders, one in so many, that goes before the disk is measured again.
	stepPart = 8
)

// Reason says why something is collected.
type Reason string

// The reasons.
const (
	Orphaned   Reason = "belongs to no known alloc"
	TooOld     Reason = "older than gc_max_age"
	TooMany    Reason = "more ended allocs than gc_max_allocs"
	DiskFull   Reason = "disk past gc_disk_usage_threshold"
	InodesFull Reason = "inodes past gc_inode_usage_threshold"
	Unused     Reason = "no longer used"
	Leftover   Reason = "left in the trash"
	Requested  Reason = "requested"
)

// Folder is an alloc's folder.
type Folder struct {
	Alloc
	ID model.AllocID
	// Size need only be known for fresh failures, while the disk is short.
	Size Size
}

// Observation is what the policy goes by.
type Observation struct {
	Now     time.Time
	Folders []Folder
	Disk    Disk
	// Short is what to make room for. Leave it empty while earlier deletions have yet to show on the disk.
	Short Shortage
	// Forced takes all that may be taken.
	Forced bool
}

// Item is something to collect: an alloc's folder, or a driver's garbage.
type Item struct {
	Alloc       model.AllocID // empty for a driver's garbage
	Description string
	Reason      Reason
	Bytes       int64 // zero for a folder, whose size would take a walk
}

// Plan returns the folders that are to go now, the least valuable first. When the disk is short that is only
// one step: delete them, observe again, and plan again.
func Plan(config Config, o Observation) []Item {
	var items []Item
	spare := rank(o.Folders)
	// take moves to the plan those spare folders that the rule picks, asking in the order of their rank.
	take := func(reason Reason, picks func(f Folder, spareLeft int) bool) {
		left := len(spare)
		spare = slices.DeleteFunc(spare, func(f Folder) bool {
			if !picks(f, left) {
				return false
			}
			items = append(items, Item{Alloc: f.ID, Description: f.describe(), Reason: reason})
			left--
			return true
		})
	}
	take(Orphaned, func(f Folder, _ int) bool { return f.Standing == Orphan })
	take(TooOld, func(f Folder, _ int) bool { return o.Now.Sub(f.Ended) >= config.MaxAge })
	// Live allocs do not count: a node with many would lose the logs of each other alloc the moment that it ended.
	take(TooMany, func(_ Folder, spareLeft int) bool { return spareLeft > config.MaxAllocs })
	if o.Short.any() && len(items) == 0 {
		step := max(1, len(spare)/stepPart)
		take(o.Short.reason(), func(f Folder, _ int) bool {
			if f.freshFailure(o.Now) {
				return len(items) == 0 && o.helps(f.Size)
			}
			return len(items) < step
		})
	}
	take(Requested, func(Folder, int) bool { return o.Forced })
	return items
}

// rank returns the folders that may be collected, in the order in which they go. Each comes from the job that has
// the most left, its launches included, so a thousand dispatches push out each other and not last night's backup.
// Within a job, and between jobs that have equally many, successes go before failures, and then the oldest first.
func rank(folders []Folder) []Folder {
	spare := slices.DeleteFunc(slices.Clone(folders), func(f Folder) bool { return !f.spare() })
	slices.SortFunc(spare, func(a, b Folder) int {
		return cmp.Or(cmp.Compare(a.worth(), b.worth()), a.Ended.Compare(b.Ended), cmp.Compare(a.ID, b.ID))
	})
	// left is how many folders its job has when a folder's turn comes.
	left, counts := make(map[model.AllocID]int, len(spare)), map[model.JobKey]int{}
	for _, f := range slices.Backward(spare) {
		family := f.Job.Family()
		counts[family]++
		left[f.ID] = counts[family]
	}
	slices.SortStableFunc(spare, func(a, b Folder) int { return cmp.Compare(left[b.ID], left[a.ID]) })
	return spare
}

// helps reports whether freeing that much would really ease the shortage.
func (o *Observation) helps(s Size) bool {
	return o.Short.Bytes && s.Bytes*helpfulPart >= o.Disk.Total.Bytes ||
		o.Short.Inodes && s.Inodes*helpfulPart >= o.Disk.Total.Inodes
}

func (a Alloc) spare() bool { return a.Standing == Ended || a.Standing == Orphan }

func (a Alloc) failed() bool { return a.Cause.Failure() || a.Cause == model.CauseTimedOut }

func (a Alloc) freshFailure(now time.Time) bool { return a.failed() && now.Sub(a.Ended) < freshFor }

func (a Alloc) worth() int {
	if a.failed() {
		return 1
	}
	return 0
}

func (f Folder) describe() string {
	if f.Standing == Orphan {
		return "folder " + string(f.ID)
	}
	return "alloc " + model.Short(f.ID) + " of " + f.Job.String() + " (" + string(f.Cause) + ")"
}
