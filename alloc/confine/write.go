package confine

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Owner says whom a file is given to. Nil leaves that half as it is.
type Owner struct{ UID, GID *int }

// Give changes the owner of an entry, without following it if it is a link.
func (o Owner) Give(root *os.Root, name string) error {
	if o == (Owner{}) {
		return nil
	}
	return root.Lchown(name, idOrKeep(o.UID), idOrKeep(o.GID))
}

// Owns reports whether a file has the owner that [Replace] would give it, which by default is the agent's user.
func (o Owner) Owns(file fs.FileInfo) bool {
	stat := file.Sys().(*syscall.Stat_t)
	return int(stat.Uid) == *cmp.Or(o.UID, new(os.Geteuid())) && int(stat.Gid) == *cmp.Or(o.GID, new(os.Getegid()))
}

func idOrKeep(id *int) int {
	if id == nil {
		return -1
	}
	return *id
}

// Replace writes a file and the folders above it. Readers see the old file or the whole new one, which is never
// open to more users than perm allows. It refuses to replace anything but a plain file.
func Replace(root *os.Root, name string, content io.Reader, perm fs.FileMode, owner Owner) error {
	if info, err := root.Lstat(name); err == nil && !info.Mode().IsRegular() {
		return &fs.PathError{Op: "write", Path: name, Err: errors.New("a folder, link or special file is in the way")}
	}
	dir := filepath.Dir(name)
	if err := root.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	temp := filepath.Join(dir, ".new-"+rand.Text())
	file, err := root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = errors.Join(fill(file, content, perm, owner), file.Close())
	if err == nil {
		err = root.Rename(temp, name)
	}
	if err != nil {
		_ = root.Remove(temp) // at worst it goes with the alloc
	}
	return err
}

func fill(file *os.File, content io.Reader, perm fs.FileMode, owner Owner) error {
	if _, err := io.Copy(file, content); err != nil {
		return err
	}
	if owner != (Owner{}) {
		if err := file.Chown(idOrKeep(owner.UID), idOrKeep(owner.GID)); err != nil {
			return err
		}
	}
	return file.Chmod(perm)
}
