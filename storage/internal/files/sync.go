package files

import (
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// ManyFiles is the number of files past which one sync of their whole filesystem is taken to be cheaper than one sync
// for each. Below it, that would be a needless wait for all that other programs have written.
const ManyFiles = 256

// parallelSyncs lets the filesystem put several files into one commit of its journal.
const parallelSyncs = 16

// Syncer gathers the files and folders that were written in a tree, to put them on disk together.
type Syncer struct {
	root    File
	pending []File
	many    bool
}

// NewSyncer must be given a root that was opened before the first write: syncfs(2) reports only later failures.
func NewSyncer(root File) *Syncer { return &Syncer{root: root} }

// Add takes over f, and closes it in time.
func (s *Syncer) Add(f File) error {
	if len(s.pending) == ManyFiles {
		s.many = true
		s.Close()
	}
	if s.many {
		return f.Close()
	}
	s.pending = append(s.pending, f)
	return nil
}

// Sync returns when all that was added is on disk.
func (s *Syncer) Sync() error {
	if s.many {
		return s.root.SyncFilesystem()
	}
	var group errgroup.Group
	group.SetLimit(parallelSyncs)
	for _, f := range s.pending {
		group.Go(f.Sync)
	}
	return group.Wait()
}

// Close closes the files that were added.
func (s *Syncer) Close() {
	for _, f := range s.pending {
		f.Close()
	}
	s.pending = nil
}

// SyncFilesystem puts on disk all that was written to the filesystem that holds f.
func (f File) SyncFilesystem() error { return pathError("sync", f.Name(), unix.Syncfs(f.fd)) }

// StartWriteback starts to write the file's dirty pages to disk, so that a later sync has less to wait for.
func (f File) StartWriteback() error {
	return pathError("write back", f.Name(), unix.SyncFileRange(f.fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE))
}

// Writeback returns when each page of the file that was dirty has been written. It does not flush the disk's cache.
func (f File) Writeback() error {
	return pathError("write back", f.Name(), unix.SyncFileRange(f.fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT))
}
