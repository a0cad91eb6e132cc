package process

import (
	"context"
	"errors"
	"os"
	"slices"
	"syscall"
)

// killBatch bounds the descriptors that KillAll holds at once.
const killBatch = 256

// KillAll kills the processes that list names, and those that they start meanwhile, and returns when
// there is none left. It never kills this process.
func KillAll(ctx context.Context, list func() ([]int, error)) error {
	for ctx.Err() == nil {
		pids, err := list()
		pids = slices.DeleteFunc(pids, func(pid int) bool { return pid == os.Getpid() })
		if err != nil || len(pids) == 0 {
			return err
		}
		if err := killListed(ctx, pids[:min(len(pids), killBatch)], list); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func killListed(ctx context.Context, pids []int, list func() ([]int, error)) error {
	var handles []*Handle
	for _, pid := range pids {
		h, err := Open(pid)
		if errors.Is(err, ErrGone) {
			continue
		} else if err != nil {
			return err
		}
		defer h.Close()
		handles = append(handles, h)
	}
	// A PID may have passed to a stranger before it was opened, so only those that are still listed count.
	still, err := list()
	if err != nil {
		return err
	}
	handles = slices.DeleteFunc(handles, func(h *Handle) bool { return !slices.Contains(still, h.PID) })
	for _, h := range handles {
		err = errors.Join(err, h.Signal(syscall.SIGKILL))
	}
	if err != nil {
		return err
	}
	for _, h := range handles {
		if err := h.Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}
