package files

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Type is the type of a file, as in the S_IFMT bits of its mode.
type Type uint16

// The types of file.
const (
	Regular     Type = unix.S_IFREG
	Dir         Type = unix.S_IFDIR
	Symlink     Type = unix.S_IFLNK
	FIFO        Type = unix.S_IFIFO
	CharDevice  Type = unix.S_IFCHR
	BlockDevice Type = unix.S_IFBLK
	Socket      Type = unix.S_IFSOCK
)

// ErrMountPoint is the cause when a tree has another mount inside it.
var ErrMountPoint = errors.New("something is mounted here; unmount it first")

// ID tells a file from all others on its machine, for as long as it exists. Hard links share it.
type ID struct{ Device, Inode uint64 }

// Time is a time of a file.
type Time struct{ Sec, Nsec int64 }

// Info is what statx(2) says of a file.
type Info struct {
	ID           ID
	Type         Type
	Mode         uint16 // permissions, with the setuid, setgid and sticky bits
	UID, GID     uint32
	Links        uint32
	Size         int64
	Allocated    int64 // bytes on disk
	Mtime, Ctime Time
	Major, Minor uint32 // of a device

	// Kernels before 5.8 do not say whether a file is the root of a mount.
	mountRoot, mountRootKnown bool
}

// Info describes the file.
func (f File) Info() (Info, error) { return f.InfoOf("") }

// InfoOf describes an entry of this folder.
func (f File) InfoOf(name string) (Info, error) {
	var s unix.Statx_t
	const flags = unix.AT_EMPTY_PATH | unix.AT_SYMLINK_NOFOLLOW | unix.AT_NO_AUTOMOUNT
	if err := unix.Statx(f.fd, name, flags, unix.STATX_BASIC_STATS, &s); err != nil {
		return Info{}, pathError("stat", f.child(name), err)
	}
	return Info{
		ID:             ID{unix.Mkdev(s.Dev_major, s.Dev_minor), s.Ino},
		Type:           Type(s.Mode & unix.S_IFMT),
		Mode:           s.Mode &^ unix.S_IFMT,
		UID:            s.Uid,
		GID:            s.Gid,
		Links:          s.Nlink,
		Size:           int64(s.Size),
		Allocated:      int64(s.Blocks) * 512,
		Mtime:          Time{s.Mtime.Sec, int64(s.Mtime.Nsec)},
		Ctime:          Time{s.Ctime.Sec, int64(s.Ctime.Nsec)},
		Major:          s.Rdev_major,
		Minor:          s.Rdev_minor,
		mountRoot:      s.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0,
		mountRootKnown: s.Attributes_mask&unix.STATX_ATTR_MOUNT_ROOT != 0,
	}, nil
}

// HasOtherNames reports whether there are hard links to the file.
func (i Info) HasOtherNames() bool { return i.Type != Dir && i.Links > 1 }

// RefuseMount returns ErrMountPoint if the entry of this folder that info describes is the root of a mount.
func (f File) RefuseMount(name string, info Info) error {
	mounted := info.mountRoot
	if !info.mountRootKnown && info.Type == Dir {
		parent, err := f.Info()
		if err != nil {
			return err
		}
		mounted = parent.ID.Device != info.ID.Device
	}
	if mounted {
		return pathError("enter", f.child(name), ErrMountPoint)
	}
	return nil
}
