package allocdir

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Scratch is a folder, at the top of an alloc's, for files on their way to a task. They may be secrets.
type Scratch string

// scratchPrefix is followed by the task's name.
const scratchPrefix = NoteFile + "-"

// ScratchOf returns a task's scratch folder, whether or not it exists.
func ScratchOf(allocDir, task string) Scratch {
	return Scratch(filepath.Join(allocDir, scratchPrefix+task))
}

// Make makes the folder afresh, without what a killed agent may have left. To keep it in memory takes root.
func (s Scratch) Make(inMemory bool) error {
	s.Drop()
	if err := os.MkdirAll(string(s), 0o700); err != nil || !inMemory {
		return err
	}
	// An archive or a repository may be far larger than the part of it that ends up among the secrets.
	return mountMemory(string(s), "size=10%,mode=700")
}

// Drop removes the folder as far as it can. The rest goes with the alloc's.
func (s Scratch) Drop() {
	_ = unix.Unmount(string(s), unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) // it fails if nothing is mounted
	_ = os.RemoveAll(string(s))
}
