package process

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// thisThread stands for the writer in a cgroup's tasks file.
const thisThread = "0"

// Spec describes a process to start.
type Spec struct {
	Argv        []string // the first is the program's path
	Env         []string
	Dir         string
	Stdio       [3]Stream
	Terminal    bool // standard input becomes the controlling terminal
	Credential  *syscall.Credential
	Cgroup      Cgroup
	NetNS       string
	Cores       []int
	OOMScoreAdj int
	// ForkExec, if set, is called in place of [syscall.ForkExec], on a thread that it may change for good.
	ForkExec func(argv []string, attr *syscall.ProcAttr) (pid int, err error)
}

// Stream is a file to open as one of a process's standard streams.
type Stream struct {
	Path string
	Mode int // O_RDONLY, O_WRONLY or O_RDWR
}

// Cgroup says how a process comes to be born in a cgroup. The zero value leaves it in ours.
type Cgroup struct {
	// Dir is a cgroup v2 folder.
	Dir string
	// Enter and Leave are the tasks files by which a thread moves in and out, on cgroup v1. Moving the
	// child instead would take a machine-wide lock, and come too late for what it forks at once.
	Enter, Leave []string
}

// fork starts the process from the calling thread. If there is a PID, there is a child, even with an error.
func (s *Spec) fork() (pid int, err error) {
	if err := s.prepareThread(); err != nil {
		return 0, err
	}
	attr := &syscall.ProcAttr{Dir: s.Dir, Env: s.Env, Sys: &syscall.SysProcAttr{
		Setsid: true, Setctty: s.Terminal, Credential: s.Credential,
	}}
	for _, stream := range s.Stdio {
		fd, err := open(stream.Path, stream.Mode|unix.O_NOCTTY)
		if err != nil {
			return 0, err
		}
		defer unix.Close(fd)
		attr.Files = append(attr.Files, uintptr(fd))
	}
	if s.Cgroup.Dir != "" {
		fd, err := open(s.Cgroup.Dir, unix.O_PATH)
		if err != nil {
			return 0, err
		}
		defer unix.Close(fd)
		attr.Sys.UseCgroupFD, attr.Sys.CgroupFD = true, fd
	}
	for _, path := range s.Cgroup.Leave {
		// Opened now, because ForkExec may leave the thread where it sees no such path.
		tasks, openErr := open(path, unix.O_WRONLY)
		if openErr != nil {
			return 0, openErr
		}
		defer func() {
			_, writeErr := unix.Write(tasks, []byte(thisThread))
			err = errors.Join(err, os.NewSyscallError("leaving the task's cgroup", writeErr), unix.Close(tasks))
		}()
	}
	for _, path := range s.Cgroup.Enter {
		if err := WriteKernelFile(path, thisThread); err != nil {
			return 0, err
		}
	}
	if s.ForkExec != nil {
		return s.ForkExec(s.Argv, attr)
	}
	pid, err = syscall.ForkExec(s.Argv[0], s.Argv, attr)
	if err != nil {
		return 0, &ExecError{Program: s.Argv[0], Dir: s.Dir, Err: err}
	}
	return pid, nil
}

// ExecError is the kernel's refusal to run a program.
type ExecError struct {
	Program string
	Dir     string // which may be what the process's user was not allowed to enter
	Err     error
}

// Error names the program and the cause.
func (e *ExecError) Error() string {
	return "running " + e.Program + " in " + e.Dir + ": " + e.Err.Error()
}

// Unwrap returns the cause.
func (e *ExecError) Unwrap() error { return e.Err }

func (s *Spec) prepareThread() error {
	if len(s.Cores) > 0 {
		var cores unix.CPUSet
		for _, core := range s.Cores {
			cores.Set(core)
		}
		if err := unix.SchedSetaffinity(0, &cores); err != nil {
			return fmt.Errorf("binding to cores %v: %w", s.Cores, err)
		}
	}
	return JoinNetwork(s.NetNS)
}

// JoinNetwork moves the calling thread into the network namespace at a path. An empty path leaves it where it is.
func JoinNetwork(path string) error {
	if path == "" {
		return nil
	}
	fd, err := open(path, unix.O_RDONLY)
	if err == nil {
		defer unix.Close(fd)
		err = unix.Setns(fd, unix.CLONE_NEWNET)
	}
	if err != nil {
		return fmt.Errorf("joining the group's network: %w", err)
	}
	return nil
}
