package gc

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// namesAtOnce bounds the memory that one folder's listing takes.
const namesAtOnce = 16384

// remover deletes a tree. Unlike os.RemoveAll it stops at mounts, opens folders that lack permissions,
// and holds one descriptor however deep the tree is: it climbs by "..", and checks where that led.
type remover struct {
	// removed is told of each entry that has gone. An error from it ends the work.
	removed func(bytes int64) error

	fd      int     // of the last level
	levels  []level // from the parent of the tree down
	buffer  []byte
	problem error // the first entry that could not be removed
}

// level is a folder that is being emptied.
type level struct {
	name    string
	id      fileID
	bytes   int64
	pending []string
	more    bool            // there are entries beyond those that are pending
	stuck   map[string]bool // the entries that stay
}

type fileID struct{ device, inode uint64 }

func idOf(stat *unix.Stat_t) fileID { return fileID{stat.Dev, stat.Ino} }

// removeTree deletes path and all that it can of what is under it.
func removeTree(path string, removed func(bytes int64) error) error {
	fd, stat, err := openFolder(unix.AT_FDCWD, filepath.Dir(path)+"/")
	if err != nil {
		return fmt.Errorf("delete %s: %w", path, err)
	}
	r := &remover{removed: removed, fd: fd, buffer: make([]byte, 8<<10)}
	r.levels = []level{{id: idOf(&stat), pending: []string{filepath.Base(path)}}}
	defer func() { unix.Close(r.fd) }()
	for err == nil {
		err = r.step()
	}
	if errors.Is(err, io.EOF) {
		err = r.problem
	}
	if err != nil {
		return fmt.Errorf("delete %s: %w", path, err)
	}
	return nil
}

// step does the next thing, and returns io.EOF if there is none.
func (r *remover) step() error {
	here := r.here()
	switch {
	case len(here.pending) > 0:
		name := here.pending[0]
		here.pending = here.pending[1:]
		return r.remove(name)
	case here.more:
		return r.list()
	case len(r.levels) > 1:
		return r.climb()
	default:
		return io.EOF
	}
}

func (r *remover) here() *level { return &r.levels[len(r.levels)-1] }

func (r *remover) remove(name string) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(r.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return r.settle(name, 0, err)
	}
	bytes := stat.Blocks * blockSize
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		if stat.Nlink > 1 {
			bytes = 0
		}
		return r.settle(name, bytes, unix.Unlinkat(r.fd, name, 0))
	}
	// The kernel says EBUSY for a mount point, bind mounts included, before it looks at what is inside.
	// So a folder that is refused for not being empty is safe to enter.
	err := unix.Unlinkat(r.fd, name, unix.AT_REMOVEDIR)
	if errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.EEXIST) {
		if err = r.descend(name, bytes); err == nil {
			return nil
		}
	}
	return r.settle(name, bytes, err)
}

// settle notes how the removal of an entry of the last level went.
func (r *remover) settle(name string, bytes int64, err error) error {
	switch {
	case err == nil:
		return r.removed(bytes)
	case errors.Is(err, unix.ENOENT):
		return nil
	case errors.Is(err, unix.EBUSY):
		err = errors.New("something is mounted there: unmount it")
	}
	here := r.here()
	if here.stuck == nil {
		here.stuck = map[string]bool{}
	}
	here.stuck[name] = true
	if r.problem == nil {
		r.problem = fmt.Errorf("%q: %w", name, err)
	}
	return nil
}

func (r *remover) descend(name string, bytes int64) error {
	const all = 0o700
	fd, stat, err := openFolder(r.fd, name)
	// Changing a mode by name could be led astray by a link, but root is never refused, and any other
	// user's tasks could change the same modes themselves.
	if errors.Is(err, unix.EACCES) && unix.Fchmodat(r.fd, name, all, 0) == nil {
		fd, stat, err = openFolder(r.fd, name)
	}
	if err != nil {
		return err
	}
	if stat.Mode&all != all {
		if err := unix.Fchmod(fd, all); err != nil {
			unix.Close(fd)
			return err
		}
	}
	unix.Close(r.fd)
	r.fd = fd
	r.levels = append(r.levels, level{name: name, id: idOf(&stat), bytes: bytes, more: true})
	return nil
}

// list fills the last level with its first entries. It starts afresh each time, since earlier ones are gone.
func (r *remover) list() error {
	if _, err := unix.Seek(r.fd, 0, io.SeekStart); err != nil {
		return err
	}
	here := r.here()
	for here.more && len(here.pending) < namesAtOnce+len(here.stuck) {
		n, err := unix.ReadDirent(r.fd, r.buffer)
		if err != nil {
			return err
		}
		_, _, here.pending = unix.ParseDirent(r.buffer[:n], -1, here.pending)
		here.more = n > 0
	}
	here.pending = slices.DeleteFunc(here.pending, func(name string) bool { return here.stuck[name] })
	return nil
}

func (r *remover) climb() error {
	fd, stat, err := openFolder(r.fd, "..")
	if err != nil {
		return err
	}
	unix.Close(r.fd)
	left := *r.here()
	r.fd, r.levels = fd, r.levels[:len(r.levels)-1]
	if idOf(&stat) != r.here().id {
		return fmt.Errorf("%q was moved while it was being deleted", left.name)
	}
	return r.settle(left.name, left.bytes, unix.Unlinkat(r.fd, left.name, unix.AT_REMOVEDIR))
}

func openFolder(at int, name string) (fd int, stat unix.Stat_t, err error) {
	fd, err = unix.Openat(at, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, stat, err
	}
	if err = unix.Fstat(fd, &stat); err != nil {
		unix.Close(fd)
	}
	return fd, stat, err
}
