package daemon

import "golang.org/x/sys/unix"

// expectedDescriptors is enough for about a thousand tasks.
const expectedDescriptors = 4096

// ReserveDescriptors grows this process's table of file descriptors in one step. The kernel otherwise doubles it on
// demand, from 64, and each time holds up the thread that opens a file for 10 to 30 ms, until every other has been
// seen to let go of the old table. Run it in the background as the process starts.
func ReserveDescriptors() {
	if fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, expectedDescriptors-1); err == nil {
		unix.Close(fd)
	}
}
