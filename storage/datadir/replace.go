package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"caravan/model"
)

// scratchPrefix begins the name of a folder, beside a copy's files, in which their replacement is put together.
const scratchPrefix = "scratch-"

// NewScratch makes an empty folder that can take the place of a copy's files. It has their owner and mode.
func (d Dir) NewScratch(id model.CopyID) (string, error) {
	scratch := filepath.Join(d.Folder(id), scratchPrefix+model.NewID[string]())
	if err := os.Mkdir(scratch, 0o700); err != nil {
		return "", err
	}
	info, err := os.Lstat(d.Files(id))
	if errors.Is(err, fs.ErrNotExist) {
		return scratch, nil
	}
	if err == nil {
		owner := info.Sys().(*syscall.Stat_t)
		err = errors.Join(os.Chown(scratch, int(owner.Uid), int(owner.Gid)), os.Chmod(scratch, info.Mode()))
	}
	if err != nil {
		return "", errors.Join(err, os.Remove(scratch))
	}
	return scratch, nil
}

// SwapIn makes a scratch folder a copy's files, in one step. The scratch folder then holds what was there before.
func (d Dir) SwapIn(id model.CopyID, scratch string) error {
	var flags uint
	if d.HasFiles(id) {
		flags = unix.RENAME_EXCHANGE
	}
	if err := unix.Renameat2(unix.AT_FDCWD, scratch, unix.AT_FDCWD, d.Files(id), flags); err != nil {
		return &os.LinkError{Op: "swap", Old: scratch, New: d.Files(id), Err: err}
	}
	return sync(d.Folder(id))
}

// Scratches lists a copy's scratch folders.
func (d Dir) Scratches(id model.CopyID) (folders []string) {
	entries, _ := os.ReadDir(d.Folder(id)) // what cannot be listed cannot be deleted either
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), scratchPrefix) {
			folders = append(folders, filepath.Join(d.Folder(id), entry.Name()))
		}
	}
	return folders
}

// CheckSticky returns an error if a folder holds anything that a sticky disk has no place for, and no task would see.
func CheckSticky(dir string) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		parent, base := path.Split(name)
		switch {
		case err != nil:
			return err
		case entry.IsDir() && parent == "":
			return nil
		case entry.IsDir() && (name == sharedData || base == localFolder && parent != "alloc/"):
			return fs.SkipDir
		default:
			return fmt.Errorf("it holds %q, and a sticky disk has only the folders %s and TASK/%s", name, sharedData, localFolder)
		}
	})
}
