package isolated

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"github.com/moby/sys/capability"
	"golang.org/x/sys/unix"

	"caravan/drivers/process"
)

const (
	lastSignal = 64
	sigsetSize = lastSignal / 8
)

// child is a process that is about to be forked, as the list of system calls that it will make.
//
// [syscall.ForkExec] will not do, for two reasons. Only a process in the new PID namespace can mount its /proc, so that
// has to happen between the fork and the exec. And ForkExec keeps the plugin's descriptors open until the exec, so that a
// work_dir or command under /proc/self/fd could lead out of the task's root.
//
// A forked Go program has one thread and no working runtime. So every argument is prepared here, in the plugin, and the
// child only walks the list.
type child struct {
	newPIDNamespace bool
	calls           []call
	memory          runtime.Pinner // of all that the calls point to
	invalid         error          // a string could not be passed
}

// call is one system call of a child.
type call struct {
	purpose   string // for the error
	number    uintptr
	args      [5]uintptr
	tolerated []syscall.Errno
}

// failure is what a child tells the plugin before it gives up.
type failure struct {
	call  int
	errno syscall.Errno
}

func (c *child) add(purpose string, number uintptr, args ...uintptr) *call {
	c.calls = append(c.calls, call{purpose: purpose, number: number})
	added := &c.calls[len(c.calls)-1]
	copy(added.args[:], args)
	return added
}

func (c *call) tolerate(errnos ...syscall.Errno) { c.tolerated = errnos }

func (c *child) free() { c.memory.Unpin() }

// address returns where a value is, and keeps it there until the child is freed.
func address[T any](c *child, value *T) uintptr {
	c.memory.Pin(value)
	return uintptr(unsafe.Pointer(value))
}

func (c *child) text(s string) uintptr {
	bytes, err := unix.BytePtrFromString(s)
	if err != nil {
		c.invalid = errors.New("an argument, variable or path has a NUL byte in it")
		return 0
	}
	return address(c, bytes)
}

func (c *child) texts(list []string) uintptr {
	pointers := make([]uintptr, len(list)+1)
	for i, s := range list {
		pointers[i] = c.text(s)
	}
	return address(c, &pointers[0])
}

// mountProc mounts /proc, and shuts the parts of it by which root could change the host or read its memory.
func (c *child) mountProc() {
	const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	mount := func(source, target string, flags uintptr) *call {
		return c.add("mounting "+target, unix.SYS_MOUNT, c.text(source), c.text(target), c.text("proc"), flags)
	}
	mount("proc", "/proc", inert)
	// Which of these exist depends on how the kernel was built.
	for _, path := range []string{"/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs", "/proc/acpi", "/proc/scsi"} {
		mount(path, path, unix.MS_BIND).tolerate(unix.ENOENT)
		mount(path, path, unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY|inert).tolerate(unix.ENOENT)
	}
	for _, path := range []string{"/proc/kcore", "/proc/keys", "/proc/timer_list"} {
		mount(os.DevNull, path, unix.MS_BIND).tolerate(unix.ENOENT)
	}
}

// become changes the user. The capabilities become ambient ones, which are the kind that an exec keeps.
func (c *child) become(user *syscall.Credential, capabilities []capability.Cap) {
	// The plugin's session keyring is root's, and whoever has it may read the keys in it.
	c.add("leaving the plugin's keyring", unix.SYS_KEYCTL, unix.KEYCTL_JOIN_SESSION_KEYRING).tolerate(unix.ENOSYS, unix.EPERM)
	groups := append([]uint32{user.Gid}, user.Groups...)
	slices.Sort(groups)
	groups = slices.Compact(groups)
	c.add("setting the task's groups", sysSetgroups, uintptr(len(groups)), address(c, &groups[0]))
	c.add("setting the task's group", sysSetgid, uintptr(user.Gid))
	c.add("setting the task's user", sysSetuid, uintptr(user.Uid))
	for _, kept := range capabilities {
		c.add("keeping the capability "+kept.String(), unix.SYS_PRCTL, unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, uintptr(kept))
	}
}

// makeExecutable lets an artifact or template be run as it arrived. The task's own user does it, so a link that the task
// has laid cannot turn it on another's file. If it is not allowed, the exec fails and says so.
func (c *child) makeExecutable(path string, mode os.FileMode) {
	const noFolder = 0 // the path is absolute
	c.add("making the command executable", unix.SYS_FCHMODAT, noFolder, c.text(path), uintptr(mode.Perm()|mode&0o444>>2)).
		tolerate(unix.EPERM, unix.EROFS)
}

// inherit gives the child its streams and a session, and takes away the plugin's signal handlers and all its descriptors but one.
func (c *child) inherit(attr *syscall.ProcAttr, keep int) {
	byDefault := address(c, new([4]uint64)) // a struct sigaction of zeros, on any architecture
	for signal := syscall.Signal(1); signal <= lastSignal; signal++ {
		if signal != unix.SIGKILL && signal != unix.SIGSTOP {
			c.add("resetting signals", unix.SYS_RT_SIGACTION, uintptr(signal), byDefault, 0, sigsetSize)
		}
	}
	for stream, file := range attr.Files {
		c.add("connecting the streams", unix.SYS_DUP3, file, uintptr(stream))
	}
	if first := len(attr.Files); keep > first {
		c.add("closing descriptors", unix.SYS_CLOSE_RANGE, uintptr(first), uintptr(keep-1))
	}
	c.add("closing descriptors", unix.SYS_CLOSE_RANGE, uintptr(keep+1), math.MaxInt32)
	c.add("starting a session", unix.SYS_SETSID)
	if attr.Sys.Setctty {
		c.add("taking the terminal", unix.SYS_IOCTL, 0, unix.TIOCSCTTY)
	}
}

// run forks the child from the calling thread, and returns once it has become the program or has failed to.
func (c *child) run(program string, args []string, attr *syscall.ProcAttr) (pid int, err error) {
	var report [2]int
	if err := unix.Pipe2(report[:], unix.O_CLOEXEC); err != nil {
		return 0, os.NewSyscallError("pipe", err)
	}
	defer unix.Close(report[0])

	asked := c.calls
	c.calls = nil
	c.inherit(attr, report[1])
	c.calls = append(c.calls, asked...)
	firstOfProgram := len(c.calls) // a failure from here on is the job's, not the node's
	c.add("entering work_dir", unix.SYS_CHDIR, c.text(attr.Dir))
	c.add("unblocking signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, address(c, new(unix.Sigset_t)), 0, sigsetSize)
	c.add("exec", unix.SYS_EXECVE, c.text(program), c.texts(append([]string{program}, args...)), c.texts(attr.Env))
	if c.invalid != nil {
		unix.Close(report[1])
		return 0, &process.ExecError{Program: program, Dir: attr.Dir, Err: c.invalid}
	}

	pid, err = c.fork(attr.Sys, report[1])
	unix.Close(report[1])
	if err != nil {
		return 0, err
	}
	// The exec closes the pipe with nothing in it. No signal can interrupt this, as the thread has them all blocked.
	var failed failure
	n, err := unix.Read(report[0], unsafe.Slice((*byte)(unsafe.Pointer(&failed)), unsafe.Sizeof(failed)))
	if n <= 0 {
		return pid, os.NewSyscallError("read", err)
	}
	err = fmt.Errorf("%s: %w", c.calls[failed.call].purpose, failed.errno)
	if failed.call >= firstOfProgram {
		err = &process.ExecError{Program: program, Dir: attr.Dir, Err: err}
	}
	return pid, err
}

// cloneArgs is the kernel's struct clone_args.
type cloneArgs struct {
	flags, pidfd, childTID, parentTID, exitSignal, stack, stackSize, tls, setTID, setTIDSize, cgroup uint64
}

func (c *child) fork(sys *syscall.SysProcAttr, report int) (int, error) {
	args := cloneArgs{exitSignal: uint64(unix.SIGCHLD)}
	if c.newPIDNamespace {
		args.flags |= unix.CLONE_NEWPID
	}
	if sys.UseCgroupFD {
		args.flags, args.cgroup = args.flags|unix.CLONE_INTO_CGROUP, uint64(sys.CgroupFD)
	}
	// A signal would run one of Go's handlers in the child.
	var all unix.Sigset_t
	for i := range all.Val {
		all.Val[i] = ^all.Val[i]
	}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, nil); err != nil {
		return 0, os.NewSyscallError("blocking signals", err)
	}
	pid, errno := forkAndCall(&args, c.calls, uintptr(report), new(failure))
	if errno != 0 {
		return 0, os.NewSyscallError("clone3", errno)
	}
	return int(pid), nil
}

// forkAndCall returns only in the plugin. It must not allocate, grow its stack, or call anything that might.
//
//go:nosplit
//go:norace
//go:nocheckptr
func forkAndCall(args *cloneArgs, calls []call, report uintptr, failed *failure) (uintptr, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE3, uintptr(unsafe.Pointer(args)), unsafe.Sizeof(*args), 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		return pid, errno
	}
	for i := range calls {
		next := &calls[i]
		_, _, errno = syscall.RawSyscall6(next.number, next.args[0], next.args[1], next.args[2], next.args[3], next.args[4], 0)
		for _, tolerated := range next.tolerated {
			if errno == tolerated {
				errno = 0
			}
		}
		if errno != 0 {
			failed.call, failed.errno = i, errno
			break
		}
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, report, uintptr(unsafe.Pointer(failed)), unsafe.Sizeof(*failed), 0, 0, 0)
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 1, 0, 0, 0, 0, 0)
	}
}
