package lab

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// SlowDisk makes each fsync, fdatasync and syncfs take longer, as on an SD card. Those that are made at the same time
// wait side by side, as they would for one commit of a journal. It holds them up with a seccomp filter, which costs
// other system calls next to nothing.
type SlowDisk struct {
	Delay time.Duration
	// Syncs counts the calls.
	Syncs atomic.Int64
}

// The kernel's seccomp_notif and seccomp_notif_resp.
type (
	heldCall struct {
		id uint64
		_  [72]byte
	}
	verdict struct {
		id    uint64
		_     [12]byte
		flags uint32
	}
)

// slowDown applies to the calling thread for good, and to all that it starts.
func (d *SlowDisk) slowDown() error {
	const isEqual = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the number of the call
		{Code: isEqual, K: unix.SYS_FSYNC, Jt: 3},
		{Code: isEqual, K: unix.SYS_FDATASYNC, Jt: 2},
		{Code: isEqual, K: unix.SYS_SYNCFS, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF},
	}
	// Without the second flag, each signal by which Go preempts a goroutine would begin the wait anew.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return fmt.Errorf("cannot slow the disk down, which takes Linux 5.19: %w", errno)
	}
	go d.holdCalls(listener)
	return nil
}

// holdCalls returns when no process has the filter any more.
func (d *SlowDisk) holdCalls(listener uintptr) {
	defer unix.Close(int(listener))
	var held sync.WaitGroup
	defer held.Wait()
	for events := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}; events[0].Revents&unix.POLLHUP == 0; {
		if _, err := unix.Poll(events, -1); err != nil || events[0].Revents&unix.POLLIN == 0 {
			continue
		}
		var call heldCall
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call))); errno != 0 {
			continue // the caller was interrupted, and will call again
		}
		d.Syncs.Add(1)
		held.Go(func() {
			time.Sleep(d.Delay)
			goOn := verdict{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
			_, _, _ = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&goOn))) // unless it was killed
		})
	}
}
