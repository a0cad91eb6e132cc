package process

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"caravan/internal/thread"
)

const oomScorePath = "/proc/self/oom_score_adj"

// Spawner starts processes. A child inherits its cgroup (on v1), namespace and cores from the thread that
// forks it, so each is forked from a thread that then ends. The zero value is ready for use.
type Spawner struct {
	// oomScore is held to write while this process bears the score that a child is to inherit.
	oomScore sync.RWMutex
}

// DropOOMProtection gives up any protection from the OOM killer that this process has, since children would inherit it.
func DropOOMProtection() error {
	score, err := ReadKernelFile(oomScorePath)
	if err != nil || !strings.HasPrefix(score, "-") {
		return nil
	}
	return WriteKernelFile(oomScorePath, "0")
}

// Spawn starts a process as the leader of a new session.
func (s *Spawner) Spawn(spec *Spec) (*Handle, error) {
	var pid int
	var err error
	thread.Run(func() {
		// The child inherits the mask, and must have no signal blocked.
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil) // cannot fail with these arguments
		pid, err = s.forkWithScore(spec)
	})
	if pid == 0 {
		return nil, err
	}
	h, openErr := Open(pid)
	if openErr != nil {
		h = &Handle{Identity: Identity{PID: pid}}
	}
	h.child = true
	if err := errors.Join(err, openErr); err != nil {
		h.KillGroup()
		h.Collect()
		h.Close()
		return nil, err
	}
	return h, nil
}

func (s *Spawner) forkWithScore(spec *Spec) (int, error) {
	if spec.OOMScoreAdj == 0 {
		s.oomScore.RLock()
		defer s.oomScore.RUnlock()
		return spec.fork()
	}
	// Setting the child's score afterwards would miss whatever it had forked by then.
	s.oomScore.Lock()
	defer s.oomScore.Unlock()
	own, err := ReadKernelFile(oomScorePath)
	if err == nil {
		err = WriteKernelFile(oomScorePath, strconv.Itoa(spec.OOMScoreAdj))
	}
	if err != nil {
		return 0, fmt.Errorf("setting oom_score_adj: %w", err)
	}
	pid, err := spec.fork()
	return pid, errors.Join(err, WriteKernelFile(oomScorePath, own))
}
