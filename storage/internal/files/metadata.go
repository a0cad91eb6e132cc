package files

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// Metadata is all that a copy keeps of a file, except for its name and its contents.
type Metadata struct {
	Type         Type
	Mode         uint16
	UID, GID     uint32
	Major, Minor uint32 // of a device
	Size         int64  // of a regular file
	Mtime        Time
	Target       string // of a symbolic link
	Xattrs       map[string]string
}

// metadata completes info, which describes this file.
func (f File) metadata(info Info) (Metadata, error) {
	m := Metadata{
		Type: info.Type, Mode: info.Mode, UID: info.UID, GID: info.GID,
		Major: info.Major, Minor: info.Minor, Mtime: info.Mtime,
	}
	if info.Type == Regular {
		m.Size = info.Size
	}
	if info.Type == Symlink {
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(f.fd, "", target)
		if err != nil {
			return m, pathError("read link", f.Name(), err)
		}
		m.Target = string(target[:n])
	}
	var err error
	m.Xattrs, err = f.xattrs()
	return m, err
}

// Apply gives the file the owner, extended attributes, mode and modification time in m, and touches only those that
// differ. Call it after the last write, since a write clears capabilities and the setuid bit. So does a change of
// owner, which therefore comes first.
func (f File) Apply(m Metadata) error {
	before, err := f.Info()
	if err != nil {
		return err
	}
	newOwner := before.UID != m.UID || before.GID != m.GID
	if newOwner {
		if err := unix.Fchownat(f.fd, "", int(m.UID), int(m.GID), unix.AT_EMPTY_PATH); err != nil {
			return pathError(fmt.Sprintf("set owner %d:%d of", m.UID, m.GID), f.Name(), err)
		}
	}
	newXattrs, err := f.setXattrs(m.Xattrs)
	if err != nil {
		return err
	}
	// A new ACL rewrites the mode.
	if newOwner || newXattrs || before.Mode != m.Mode {
		if err := f.setModeAndVerify(m); err != nil {
			return err
		}
	}
	if before.Mtime == m.Mtime {
		return nil
	}
	mtime, err := unix.TimeToTimespec(time.Unix(m.Mtime.Sec, m.Mtime.Nsec))
	if err == nil {
		err = unix.UtimesNano(f.procPath(), []unix.Timespec{{Nsec: unix.UTIME_OMIT}, mtime})
	}
	return pathError("set time of", f.Name(), err)
}

// setModeAndVerify looks at the result because chmod(2) drops a setgid bit in silence if the caller is not in the
// group, and some filesystems accept owners and modes that they cannot store.
func (f File) setModeAndVerify(m Metadata) error {
	if m.Type == Symlink {
		return nil // Linux gives links no mode.
	}
	if err := f.setMode(m.Mode); err != nil {
		return err
	}
	got, err := f.Info()
	if err != nil {
		return err
	}
	if got.Mode != m.Mode || got.UID != m.UID || got.GID != m.GID {
		return fmt.Errorf("%s: cannot keep owner %d:%d and mode %04o, which became %d:%d and %04o",
			f.Name(), m.UID, m.GID, m.Mode, got.UID, got.GID, got.Mode)
	}
	return nil
}

func (f File) setMode(mode uint16) error {
	return pathError("set mode of", f.Name(), unix.Chmod(f.procPath(), uint32(mode)))
}
