// Package thread runs work that changes a thread for good, such as its priority, signal mask or namespaces.
package thread

import (
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

// Run calls work on a thread that ends with it. That is never the main thread, which cannot end, and by which
// the kernel and ps know the whole process.
func Run(work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			work()
			return
		}
		// While the main thread is held, the next try gets another.
		defer runtime.UnlockOSThread()
		Run(work)
	}()
	<-done
}

// RunInside is [Run] in a process's namespaces of some kinds, which are CLONE_NEW flags.
func RunInside(pid, kinds int, work func() error) (err error) {
	Run(func() {
		err = enter(pid, kinds)
		if err != nil {
			err = fmt.Errorf("cannot enter the namespaces of process %d: %w", pid, err)
			return
		}
		err = work()
	})
	return err
}

func enter(pid, kinds int) error {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return err
	}
	defer unix.Close(process)
	return Join(process, kinds)
}

// Join moves the calling thread into the namespaces of the process that a pidfd refers to.
func Join(pidfd, kinds int) error {
	// A thread cannot change its mounts while it shares its root and working folder with the others.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	return unix.Setns(pidfd, kinds)
}
