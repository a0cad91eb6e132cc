package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"caravan/model"
)

// A sticky disk is alloc/data and each task's local folder. They are renamed into an alloc's folder when it starts,
// and back out when it ends, so they need no mount, and the collector of allocs' folders never meets them. Both steps
// can be repeated after a crash, and each folder is whole wherever it is.
const (
	sharedData  = "alloc/data"
	localFolder = "local"
)

// StickyFolders lists the parts of a sticky disk that are in an alloc's folder, or in a copy's files.
func StickyFolders(dir string) []string {
	folders := []string{sharedData}
	entries, _ := os.ReadDir(dir) // whoever uses the list will meet the same error
	for _, entry := range entries {
		if entry.IsDir() && entry.Name() != path.Dir(sharedData) {
			folders = append(folders, entry.Name()+"/"+localFolder)
		}
	}
	return folders
}

// Attach puts a sticky disk into the folder of an alloc that has yet to use it. What belongs to a task that the
// alloc does not have stays behind, for a later version that has it again.
func (d Dir) Attach(id model.CopyID, allocDir string) error {
	return eachFolder(d.Files(id), allocDir, func(from, to *os.Root, folder string) error {
		empty, err := to.Lstat(folder)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err == nil {
			err = adaptOwner(from, folder, empty)
		}
		if err != nil {
			return err
		}
		return rename(from, to, folder, 0)
	})
}

// adaptOwner lets the tasks of a new version into a folder, whose user they may not be. An owner or a mode that a task
// has set stays: PostgreSQL refuses a data folder that others may read.
func adaptOwner(root *os.Root, folder string, empty fs.FileInfo) error {
	info, err := root.Lstat(folder)
	if err != nil {
		return err
	}
	has, wanted, agent := info.Sys().(*syscall.Stat_t), empty.Sys().(*syscall.Stat_t), uint32(os.Geteuid())
	if wanted.Uid != agent && wanted.Uid != has.Uid {
		if err := root.Lchown(folder, int(wanted.Uid), int(wanted.Gid)); err != nil {
			return err
		}
	}
	if info.Mode().Perm() == 0o755 && empty.Mode().Perm() == 0o777 && has.Uid == agent {
		return root.Chmod(folder, 0o777)
	}
	return nil
}

// Detach takes a sticky disk out of the folder of an alloc that has no process left.
func (d Dir) Detach(id model.CopyID, allocDir string) error {
	if err := os.MkdirAll(d.Files(id), 0o700); err != nil {
		return err
	}
	synced := []string{d.Files(id), d.Folder(id)}
	err := eachFolder(allocDir, d.Files(id), func(from, to *os.Root, folder string) error {
		if err := to.MkdirAll(path.Dir(folder), 0o755); err != nil {
			return err
		}
		synced = append(synced, path.Join(d.Files(id), path.Dir(folder)))
		// If the folder is here still, a crash cut Attach short, and the alloc has only an empty one.
		if err := rename(from, to, folder, unix.RENAME_NOREPLACE); !errors.Is(err, fs.ErrExist) {
			return err
		}
		return nil
	})
	return errors.Join(err, sync(synced...))
}

// eachFolder visits the parts of a sticky disk that one folder holds. Tasks can plant links there, hence the roots.
func eachFolder(source, target string, visit func(from, to *os.Root, folder string) error) error {
	from, err := os.OpenRoot(source)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenRoot(target)
	if err != nil {
		return err
	}
	defer to.Close()
	for _, folder := range StickyFolders(source) {
		info, err := from.Lstat(folder)
		if errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
			continue
		}
		if err == nil {
			err = visit(from, to, folder)
		}
		if err != nil {
			return fmt.Errorf("moving %s of a sticky disk: %w", folder, err)
		}
	}
	return nil
}

func rename(from, to *os.Root, folder string, flags uint) error {
	parent, name := path.Split(folder)
	source, err := from.Open(parent)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := to.Open(parent)
	if err != nil {
		return err
	}
	defer target.Close()
	return unix.Renameat2(int(source.Fd()), name, int(target.Fd()), name, flags)
}
