// Package transfer copies a directory tree to another node while a task still writes to it.
//
// A Sender and a Receiver make the copy in rounds. Each round sends what has changed since the one before, so rounds
// get short. After a round during which nothing wrote to the tree, the two trees are identical. A round has four
// steps, and takes two round trips however many files there are:
//
//  1. The sender walks its tree, and lists the files that may have changed and the names that are gone.
//  2. The receiver sends a hash of each block that it holds of the listed files.
//  3. The sender, as those arrive, hashes its own blocks and sends the ones that differ.
//  4. The receiver sets the metadata, syncs, and ends the round.
//
// A new Sender lists everything, and the hashes always come from the receiver's disk. So a broken transfer resumes
// with no record of how far it got, and neither side keeps anything in memory for a block.
//
// Memory grows with the number of files: the sender keeps about 170 bytes for each, and a round that lists them all
// needs under 1 KB for each on the two sides together. Every round looks at every name, at about 2 µs each. On ext4,
// XFS and Btrfs that is all that an unchanged file costs; elsewhere it is read and compared each time (see stamp).
//
// A file that was renamed is sent again. Room that was reserved by fallocate(2) and never written may become a hole.
// Access times, SELinux labels and chattr(1) flags are not copied.
package transfer

import (
	"context"

	"caravan/storage/internal/files"
)

// Tree is what is copied: the folder Root, or only the folders below it that Only lists.
type Tree = files.Tree

// Size is how much a tree holds.
type Size struct {
	Files int64 // names of anything but folders
	Bytes int64 // on disk: holes do not count, and a file with several names counts once
}

// Stats describes a finished round. Both sides return the same.
type Stats struct {
	Files int64 // regular files that may have changed, and were compared
	Bytes int64 // the sum of their lengths
	Sent  int64 // bytes of their contents that were sent
	// Changed counts the files that were seen to change or vanish while the round read them. If it is not 0 in the
	// last round, something still writes to the tree.
	Changed int64
}

// Measure returns the size of a tree. It fails on a tree that has a mount inside it, as a round would.
func Measure(ctx context.Context, tree Tree) (Size, error) {
	root, err := files.OpenRoot(tree.Root)
	if err != nil {
		return Size{}, err
	}
	defer root.Close()
	var size Size
	counted := map[files.ID]bool{}
	err = tree.Walk(ctx, root, files.Visitor{Visit: func(it files.Item) error {
		if it.Info.Type != files.Dir {
			size.Files++
		}
		if !counted[it.Info.ID] {
			size.Bytes += it.Info.Allocated
		}
		if it.Info.HasOtherNames() {
			counted[it.Info.ID] = true
		}
		return nil
	}})
	return size, err
}
