package gc

import (
	"golang.org/x/sys/unix"

	"caravan/internal/thread"
)

// Neither priority is the lowest there is. A thread that is starved outright keeps the filesystem's locks and
// the Go runtime's pauses waiting, and with them the very starts that it was meant to make way for.
const (
	niceness = 10
	// ioPriority is the last level of the best-effort class; see ioprio_set(2).
	ioPriority = 2<<13 | 7
	ioOfThread = 1
)

// atLowPriority runs work on a thread of its own, which yields the CPU and the disk to all others.
// The thread ends with the work, because raising a priority again takes privileges.
func atLowPriority(work func()) {
	thread.Run(func() {
		// A thread that may not lower its priorities still has to do the work.
		id := unix.Gettid()
		_ = unix.Setpriority(unix.PRIO_PROCESS, id, niceness)
		_, _, _ = unix.Syscall(unix.SYS_IOPRIO_SET, ioOfThread, uintptr(id), ioPriority)
		work()
	})
}
