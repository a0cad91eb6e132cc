package transfer

import (
	"time"

	"golang.org/x/sys/unix"

	"caravan/storage/internal/files"
)

// A stamp lets a round skip a file without reading it. It rests on the change time, ctime, which the kernel sets at
// each change and no program can set back. An equal ctime alone is not proof, though:
//
//   - The clock of files moves in ticks, on some disks of a whole second. We read a file, the task writes to it within
//     the same tick, and the ctime stays. Also, a write sets the ctime first and stores its data afterwards, perhaps
//     after we have read that place. So a stamp is kept only if the ctime was settleTime old when the round began.
//   - A store through mmap sets the ctime only if it faults, and a page that is already dirty does not. We read such a
//     page, the task stores to it again, and nothing shows. So the file's dirty pages are written back before we read
//     it: that makes them read-only, and the next store faults.
//   - On tmpfs pages are never written back, and on NFS or FUSE the times come from elsewhere. So stamps are kept only
//     on the filesystems in keepsCtime.
//
// A file that has no stamp is read and compared in the next round.
//
// One change can still go unseen: an O_DIRECT write that the disk holds up for longer than settleTime, and until after
// we have read that place, if it is the last write that the file ever gets. Linux offers no way to wait for one.
type stamp struct {
	id           files.ID
	size         int64
	mtime, ctime files.Time
}

// settleTime must be at least the coarsest tick of the filesystems in keepsCtime.
const settleTime = time.Second

func stampOf(info files.Info) stamp { return stamp{info.ID, info.Size, info.Mtime, info.Ctime} }

func keepsCtime(filesystem uint32) bool {
	switch filesystem {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC:
		return true
	default:
		return false
	}
}

// fileClock returns a time that no later ctime will be before, the filesystem's rounding aside. time.Now will not do:
// it is up to a tick ahead of the clock of files, and in a simulation it is not the kernel's time at all.
func fileClock() (time.Time, error) {
	var now unix.Timespec
	err := unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now)
	return time.Unix(now.Unix()), err
}
