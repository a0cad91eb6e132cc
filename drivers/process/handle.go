package process

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"caravan/internal/thread"
	"caravan/model"
)

// reapPatience is how long another parent is given to collect a process, which releases its exit status.
const reapPatience = 3 * time.Second

// ErrGone means that a process no longer exists.
var ErrGone = errors.New("the process is gone")

// Handle refers to one process for as long as it is open.
type Handle struct {
	Identity
	child bool
	pidfd *os.File
	conn  syscall.RawConn
}

// Open returns a handle on the process that has a PID now, or ErrGone.
func Open(pid int) (*Handle, error) {
	fd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EINVAL) {
		return nil, ErrGone // the last two are for a PID that now names a thread
	} else if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	h := &Handle{pidfd: os.NewFile(uintptr(fd), "pidfd")}
	info, err := Inspect(pid)
	if err == nil {
		h.Identity = info.Identity
		h.conn, err = h.pidfd.SyscallConn()
	}
	if err != nil {
		h.Close()
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) {
			return nil, ErrGone
		}
		return nil, err
	}
	return h, nil
}

// Adopt returns a handle on a process that another started, or ErrGone, also if its PID has been reused.
func Adopt(id Identity) (*Handle, error) {
	h, err := Open(id.PID)
	if err == nil && h.Identity != id {
		h.Close()
		return nil, ErrGone
	}
	return h, err
}

// Close lets go of the process, and leaves it as it is.
func (h *Handle) Close() { h.pidfd.Close() }

// Signal sends a signal. That the process has ended, or the handle been closed, is no error.
func (h *Handle) Signal(signal syscall.Signal) error {
	var err error
	_ = h.conn.Control(func(fd uintptr) { err = unix.PidfdSendSignal(int(fd), signal, nil, 0) })
	if errors.Is(err, unix.ESRCH) {
		return nil
	}
	return os.NewSyscallError("pidfd_send_signal", err)
}

// JoinNamespaces moves the calling thread, for good, into the process's namespaces of some kinds, which are CLONE_NEW flags.
func (h *Handle) JoinNamespaces(kinds int) (err error) {
	closed := h.conn.Control(func(fd uintptr) { err = thread.Join(int(fd), kinds) })
	return errors.Join(closed, err)
}

// KillGroup kills the process group that the process leads. The group's number is safe from reuse only
// while the process is not yet collected or the group has members, so it must not be called long after.
func (h *Handle) KillGroup() { _ = unix.Kill(-h.PID, unix.SIGKILL) } // an empty group is what we want

// Wait returns nil once the process has ended.
func (h *Handle) Wait(ctx context.Context) error {
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		_ = h.pidfd.SetReadDeadline(time.Unix(1, 0)) // fails only if it is closed, which interrupts too
	})
	err := h.conn.Read(readable)
	if stop() {
		return err
	}
	<-interrupted
	return errors.Join(ctx.Err(), h.pidfd.SetReadDeadline(time.Time{}))
}

func readable(fd uintptr) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// Collect returns how a process that has ended did so.
func (h *Handle) Collect() model.Exit {
	if !h.child {
		return h.orphanExit()
	}
	var status unix.WaitStatus
	for {
		_, err := unix.Wait4(h.PID, &status, 0, nil)
		if err == nil {
			return exitOf(status)
		} else if !errors.Is(err, unix.EINTR) {
			return model.Exit{Unknown: true}
		}
	}
}

// orphanExit asks the pidfd, which since Linux 6.15 keeps the status once the parent has collected it.
func (h *Handle) orphanExit() model.Exit {
	exit := model.Exit{Unknown: true}
	_ = h.pidfd.SetReadDeadline(time.Now().Add(reapPatience))
	_ = h.conn.Read(func(fd uintptr) bool { // any failure leaves the exit unknown
		info := unix.PidfdInfo{Mask: unix.PIDFD_INFO_EXIT}
		if unix.IoctlPidfdInfo(int(fd), &info) != nil {
			return true
		}
		if info.Mask&unix.PIDFD_INFO_EXIT != 0 {
			exit = exitOf(unix.WaitStatus(info.Exit_code))
		}
		return !exit.Unknown
	})
	return exit
}

// exitOf gives a death by signal the code that a shell would.
func exitOf(status unix.WaitStatus) model.Exit {
	if status.Signaled() {
		return model.Exit{Code: 128 + int(status.Signal()), Signal: int(status.Signal())}
	}
	return model.Exit{Code: status.ExitStatus()}
}
