package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Mkdir makes a folder in this one, which only its owner can enter.
func (f File) Mkdir(name string) error {
	return pathError("make folder", f.child(name), unix.Mkdirat(f.fd, name, 0o700))
}

// MakeSpecial makes a symbolic link, FIFO or device in this folder, with all its metadata.
func (f File) MakeSpecial(name string, m Metadata) error {
	var err error
	switch m.Type {
	case Symlink:
		err = unix.Symlinkat(m.Target, f.fd, name)
	case FIFO, CharDevice, BlockDevice:
		err = unix.Mknodat(f.fd, name, uint32(m.Type)|0o600, int(unix.Mkdev(m.Major, m.Minor)))
	default:
		err = fmt.Errorf("unknown type of file %#o", m.Type)
	}
	if err != nil {
		return pathError("make", f.child(name), err)
	}
	made, err := f.Pin(name)
	if err != nil {
		return err
	}
	defer made.Close()
	return made.Apply(m)
}

// Link makes name in this folder a hard link to the entry oldName of oldDir. It does not follow a symbolic link.
func (f File) Link(name string, oldDir File, oldName string) error {
	return pathError("link "+f.child(name)+" to", oldDir.child(oldName), unix.Linkat(oldDir.fd, oldName, f.fd, name, 0))
}

// Unlock lets the owner read and change the regular file or folder with this name. An agent that is not root could
// otherwise never update its own copy of something read-only. Apply puts the mode back.
func (f File) Unlock(name string, info Info) error {
	need := uint16(0o600)
	if info.Type == Dir {
		need = 0o700
	}
	if info.Mode&need == need {
		return nil
	}
	pinned, err := f.Pin(name)
	if err != nil {
		return err
	}
	defer pinned.Close()
	return pinned.setMode(info.Mode | need)
}

// OpenRegular opens a regular file in this folder, and returns what it is like now. If the name belongs to a file of
// another type, the error is one that Vanished accepts.
func (f File) OpenRegular(name string, flags int) (File, Info, error) {
	pinned, err := f.Pin(name)
	if err != nil {
		return File{}, Info{}, err
	}
	defer pinned.Close()
	info, err := pinned.Info()
	if err != nil {
		return File{}, Info{}, err
	}
	if info.Type != Regular {
		return File{}, Info{}, pathError("open", pinned.Name(), unix.ENOENT)
	}
	opened, err := pinned.Reopen(flags)
	return opened, info, err
}

// RemoveAll removes an entry of this folder, if there is one, with all that is below it. Unlike os.RemoveAll it gets
// through read-only folders, and it stops at a mount, whose files are someone else's.
func (f File) RemoveAll(name string) error {
	info, err := f.InfoOf(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := f.RefuseMount(name, info); err != nil {
		return err
	}
	if info.Type != Dir {
		return pathError("remove", f.child(name), unix.Unlinkat(f.fd, name, 0))
	}
	if err := f.Unlock(name, info); err != nil {
		return err
	}
	if err := f.Prune(name, nil); err != nil {
		return err
	}
	return pathError("remove", f.child(name), unix.Unlinkat(f.fd, name, unix.AT_REMOVEDIR))
}

// Prune removes all from the folder with this name, except for the entries in keep.
func (f File) Prune(name string, keep []string) error {
	dir, err := f.OpenDir(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.Names()
	if err != nil || len(names) == 0 {
		return err
	}
	kept := make(map[string]bool, len(keep))
	for _, name := range keep {
		kept[name] = true
	}
	for _, name := range names {
		if kept[name] {
			continue
		}
		if err := dir.RemoveAll(name); err != nil {
			return err
		}
	}
	return nil
}

// PunchHole makes a range of the file read as zeros, and frees its room.
func (f File) PunchHole(offset, length int64) error {
	const mode = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
	return pathError("punch a hole in", f.Name(), unix.Fallocate(f.fd, mode, offset, length))
}

// CreateRoot opens the top folder of a tree that is to be written, and makes it durably if it is missing.
func CreateRoot(dir string) (File, error) {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		parent, err := CreateRoot(filepath.Dir(dir))
		if err != nil {
			return File{}, err
		}
		defer parent.Close()
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return File{}, err
		}
		if err := parent.Sync(); err != nil {
			return File{}, err
		}
	}
	return OpenRoot(dir)
}
