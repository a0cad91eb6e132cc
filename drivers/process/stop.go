package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"caravan/internal/retry"
)

const (
	// stopPatience is how long processes get to stop, at the first of stopTries. It doubles with each.
	stopPatience = 100 * time.Millisecond
	stopTries    = 8
)

// StopAll stops the processes that list names, and those that they start meanwhile. It returns once every thread has
// stopped, and so has finished any write that it was in. After an error some may be stopped still.
func StopAll(ctx context.Context, list func() ([]int, error)) error {
	for try := range stopTries {
		for deadline := time.Now().Add(stopPatience << try); time.Now().Before(deadline); {
			// The list is read again after all have stopped, since one may have forked just before.
			if still, err := stopRunning(list); err != nil || still && allStopped(list) {
				return err
			}
			if err := retry.Sleep(ctx, time.Millisecond); err != nil {
				return err
			}
		}
		// A parent cannot stop inside vfork(2), which it does not leave while its child is stopped.
		if err := ContinueAll(list); err != nil {
			return err
		}
		if err := retry.Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
	return errors.New("a process does not stop; it may be waiting for a disk")
}

// stopRunning signals those that have not stopped, and reports whether there were none.
func stopRunning(list func() ([]int, error)) (still bool, err error) {
	pids, err := list()
	still = true
	for _, pid := range pids {
		if !isStopped(pid) {
			still, err = false, errors.Join(err, send(pid, syscall.SIGSTOP))
		}
	}
	return still, err
}

func allStopped(list func() ([]int, error)) bool {
	still, err := stopRunning(list)
	return still && err == nil
}

// ContinueAll lets the processes that list names go on.
func ContinueAll(list func() ([]int, error)) error {
	pids, err := list()
	for _, pid := range pids {
		err = errors.Join(err, send(pid, syscall.SIGCONT))
	}
	return err
}

func send(pid int, signal syscall.Signal) error {
	if pid == os.Getpid() {
		return nil
	}
	if err := syscall.Kill(pid, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
		return fmt.Errorf("signalling process %d: %w", pid, err)
	}
	return nil
}

// isStopped reports whether no thread of a process can run. That holds too for one that is gone.
func isStopped(pid int) bool {
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, thread := range threads {
		stat, err := ReadKernelFile(fmt.Sprintf("/proc/%d/task/%s/stat", pid, thread.Name()))
		// The state follows the program's name, which is in parentheses and may hold some itself.
		after := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
		const stoppedOrDead = "TtZX"
		if err == nil && len(after) > 0 && !strings.ContainsAny(after[0], stoppedOrDead) {
			return pid == os.Getpid()
		}
	}
	return true
}
