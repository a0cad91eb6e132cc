package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"caravan/internal/thread"
)

// maxThreads bounds how many processes are being started at one moment.
const maxThreads = 4

const oomScorePath = "/proc/self/oom_score_adj"

// Spawner starts processes. A child inherits its cgroup (on v1), namespace and cores from the thread that
// forks it, so the spawner has threads that run nothing else.
type Spawner struct {
	work chan func()
	// oomScore is held to write while this process bears the score that a child is to inherit.
	oomScore sync.RWMutex
}

// NewSpawner returns a spawner, which starts nothing until it is run.
func NewSpawner() *Spawner { return &Spawner{work: make(chan func())} }

// Run serves Spawn until ctx ends. It gives up any protection from the OOM killer that this process has,
// since children would inherit it.
func (s *Spawner) Run(ctx context.Context) error {
	if score, err := ReadKernelFile(oomScorePath); err == nil && strings.HasPrefix(score, "-") {
		if err := WriteKernelFile(oomScorePath, "0"); err != nil {
			return err
		}
	}
	if err := startPoller(); err != nil {
		return err
	}
	var threads sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), maxThreads) {
		threads.Go(func() { onOwnThread(func() { s.serve(ctx) }) })
	}
	threads.Wait()
	return nil
}

func (s *Spawner) serve(ctx context.Context) {
	shedDescriptors()
	for {
		select {
		case job := <-s.work:
			job()
		case <-ctx.Done():
			return
		}
	}
}

// Spawn starts a process as the leader of a new session.
func (s *Spawner) Spawn(ctx context.Context, spec *Spec) (*Handle, error) {
	var pid int
	var err error
	done := make(chan struct{})
	job := func() {
		defer close(done)
		pid, err = s.forkWithScore(spec)
	}
	if spec.changesThread() {
		onOwnThread(job)
	} else {
		select {
		case s.work <- job:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	<-done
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

// onOwnThread runs f on a thread that ends with it, and that blocks no signal, since a child inherits the mask.
func onOwnThread(f func()) {
	thread.Run(func() {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil) // cannot fail with these arguments
		f()
	})
}

// startPoller makes sure that the runtime has opened the descriptors that shedDescriptors must keep.
func startPoller() error {
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	return errors.Join(r.Close(), w.Close())
}

// shedDescriptors gives this thread a nearly empty descriptor table of its own. A fork copies the table and
// an exec closes it again, so with the shared one each start would cost more for every task that runs.
// From here on the thread must keep to raw system calls: an os.File could be closed by another thread.
func shedDescriptors() {
	if unix.Unshare(unix.CLONE_FILES) != nil {
		return // forbidden in some containers, which only costs time
	}
	dir, err := unix.Open("/proc/thread-self/fd", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(dir)
	var names []string
	buf := make([]byte, 4096)
	for n, _ := unix.ReadDirent(dir, buf); n > 0; n, _ = unix.ReadDirent(dir, buf) {
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
	for _, name := range names {
		fd, _ := strconv.Atoi(name)
		n, err := unix.Readlinkat(dir, name, buf)
		// The runtime may use its epoll and eventfd descriptors, and standard error, from any thread.
		if err == nil && fd > 2 && fd != dir && !strings.HasPrefix(string(buf[:n]), "anon_inode:[event") {
			unix.Close(fd)
		}
	}
}
