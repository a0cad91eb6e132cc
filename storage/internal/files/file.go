// Package files reads and writes directory trees exactly, with owners, modes, links, extended attributes and holes.
//
// The trees belong to tasks, and the agent is root. If the agent checked that "data/x" is a plain file and then opened
// that path, a task could make "data" a link to /etc in between. So nothing here hands the kernel a path below the
// root: each file is opened by its bare name in a folder that is already open, never through a symbolic link, and all
// later calls name the descriptor.
package files

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// File is an open file of any type. Its Name is its path below the root of its tree, and "." for the root.
type File struct {
	*os.File
	fd int
}

// OpenRoot opens the top folder of a tree. The path is the agent's own, so links in it are followed.
func OpenRoot(dir string) (File, error) {
	return open(unix.AT_FDCWD, dir, unix.O_RDONLY|unix.O_DIRECTORY, dir, ".")
}

// open names the file pathInError if it fails, and name if it succeeds.
func open(dirFD int, target string, flags int, pathInError, name string) (File, error) {
	for {
		fd, err := unix.Openat(dirFD, target, flags|unix.O_CLOEXEC, 0o600)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return File{}, pathError("open", pathInError, err)
		}
		return File{os.NewFile(uintptr(fd), name), fd}, nil
	}
}

func (f File) openChild(name string, flags int) (File, error) {
	child := f.child(name)
	return open(f.fd, name, flags|unix.O_NOFOLLOW, child, child)
}

func (f File) child(name string) string { return path.Join(f.Name(), name) }

// Pin returns a handle on the entry of this folder with the given name, whatever its type. The handle serves for
// metadata and for Reopen. It does not open the file itself, which would block on a FIFO and act on a device.
func (f File) Pin(name string) (File, error) { return f.openChild(name, unix.O_PATH) }

// OpenDir opens a folder in this one.
func (f File) OpenDir(name string) (File, error) {
	return f.openChild(name, unix.O_RDONLY|unix.O_DIRECTORY)
}

// Create makes an empty regular file in this folder, which only its owner can read.
func (f File) Create(name string) (File, error) {
	return f.openChild(name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL)
}

// Reopen opens the very file that f refers to, even if its name has since been given to another.
func (f File) Reopen(flags int) (File, error) {
	return open(unix.AT_FDCWD, f.procPath(), flags, f.Name(), f.Name())
}

// procPath stands for the descriptor in the system calls that refuse one from Pin.
func (f File) procPath() string { return "/proc/self/fd/" + strconv.Itoa(f.fd) }

// Names lists this folder, in order. It can be called once.
func (f File) Names() ([]string, error) {
	names, err := f.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}

// Vanished reports whether err says that a name was removed, or given to a file of another type, since it was seen.
func Vanished(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}
