package process

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"caravan/internal/retry"
)

// pausePatience is how long a process is given to stop, which it cannot do in the middle of some disk operations.
const pausePatience = time.Second

// EscapesSignal reports whether the process would outlive a signal only because it is PID 1 of its namespace. The kernel
// drops a signal for such a process unless it has asked for it, so a plain sleep would sit out its whole kill timeout.
func (h *Handle) EscapesSignal(signal syscall.Signal) (escapes bool, err error) {
	harmless := []syscall.Signal{
		unix.SIGCHLD, unix.SIGCONT, unix.SIGURG, unix.SIGWINCH, unix.SIGSTOP, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU,
	}
	if signal < 1 || signal > 64 || signal == unix.SIGKILL || slices.Contains(harmless, signal) {
		return false, nil
	}
	switch status := h.signalStatus(); {
	case !status.isInit || status.expects(signal):
		return false, nil
	case status.stopped:
		return true, nil
	}
	// It may yet be waiting for the signal in sigwait(3), as tini and dumb-init do. The kernel shows the signals of such
	// a wait as not blocked for as long as it lasts. Stopping the process breaks off the wait, and shows the truth.
	if err := h.Signal(unix.SIGSTOP); err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, h.Signal(unix.SIGCONT)) }()
	pauses, deadline := retry.Backoff(50*time.Microsecond, 20*time.Millisecond), time.Now().Add(pausePatience)
	for {
		status := h.signalStatus()
		if !status.isInit || status.stopped || time.Now().After(deadline) {
			return status.isInit && status.stopped && !status.expects(signal), nil
		}
		time.Sleep(pauses.NextBackOff())
	}
}

// signalStatus is what /proc says of a process's signals. It is zero for one that has ended.
type signalStatus struct {
	isInit   bool
	stopped  bool
	expected uint64 // caught, ignored or blocked
}

func (s signalStatus) expects(signal syscall.Signal) bool { return s.expected&(1<<(signal-1)) != 0 }

func (h *Handle) signalStatus() (status signalStatus) {
	text, _ := ReadKernelFile("/proc/" + strconv.Itoa(h.PID) + "/status") // it has ended
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":\t")
		switch name {
		case "State":
			if strings.HasPrefix(value, "Z") {
				return signalStatus{}
			}
			status.stopped = strings.HasPrefix(value, "T")
		case "NSpid":
			status.isInit = strings.HasSuffix(value, "\t1")
		case "SigBlk", "SigIgn", "SigCgt":
			mask, _ := strconv.ParseUint(value, 16, 64) // the kernel writes only numbers here
			status.expected |= mask
		}
	}
	return status
}
