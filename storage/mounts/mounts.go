// Package mounts tells what a path of the host is, and on which filesystem it lies.
package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"caravan/model"
)

// Path is what was found at a path.
type Path struct {
	Exists bool
	// HoldsData is false for a socket, a device, and the like, and for a single file under /etc.
	HoldsData bool
	// Filesystem names the one that the path is on, or would be made on, in words that outlast a reboot.
	Filesystem string
}

// IsNetwork reports whether the name of a filesystem, as Inspect gives it, is that of one which machines share.
func IsNetwork(filesystem string) bool {
	kind, _, _ := strings.Cut(filesystem, " ")
	return model.IsNetworkFilesystem(kind)
}

// Inspect looks at an absolute path.
func Inspect(path string) (Path, error) {
	// Looking into a folder, and not only at it, makes an automount happen.
	_, _ = os.Stat(path + "/.")
	found := Path{Exists: true}
	resolved, err := filepath.EvalSymlinks(path)
	for parent := path; errors.Is(err, fs.ErrNotExist); resolved, err = filepath.EvalSymlinks(parent) {
		found.Exists, parent = false, filepath.Dir(parent)
	}
	if err != nil {
		return found, err
	}
	info, err := os.Stat(resolved)
	if err != nil {
		return found, err
	}
	underEtc := model.Within(path, "/etc") || model.Within(resolved, "/etc")
	found.HoldsData = model.MayHoldData(path) && model.MayHoldData(resolved) && (info.IsDir() || info.Mode().IsRegular() && !underEtc)
	found.Filesystem, err = filesystemOf(resolved)
	return found, err
}

func filesystemOf(path string) (string, error) {
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return m.Mountpoint != "/" && !model.Within(path, m.Mountpoint), false
	})
	if err != nil {
		return "", err
	}
	// The deepest one holds the path. Of two at one place, the later hides the earlier.
	top := &mountinfo.Info{FSType: "unknown"}
	for _, m := range mounts {
		if len(m.Mountpoint) >= len(top.Mountpoint) {
			top = m
		}
	}
	var stats unix.Statfs_t
	if err := unix.Statfs(path, &stats); err != nil {
		return "", &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	// Device numbers, and the IDs that most filesystems derive from them, change with the order in which disks are found.
	// That of ext4 comes from its UUID. The others are known by where they are mounted, which a failed mount changes.
	if stats.Type == unix.EXT4_SUPER_MAGIC {
		return fmt.Sprintf("ext4 with the ID %08x%08x", uint32(stats.Fsid.Val[0]), uint32(stats.Fsid.Val[1])), nil
	}
	return top.FSType + " mounted at " + top.Mountpoint, nil
}
