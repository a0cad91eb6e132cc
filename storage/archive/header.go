// Package archive turns a directory tree into a tar and back, for backups.
package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"caravan/storage/internal/files"
)

// Tree is what is exported: the folder Root, or only the folders below it that Only lists.
type Tree = files.Tree

// xattrRecord begins the PAX record of an extended attribute. A record's key ends at the first "=", so GNU tar
// escapes that in the attribute's name, and "%" too.
const xattrRecord = "SCHILY.xattr."

func escapeXattr(name string) string {
	return strings.NewReplacer("%", "%25", "=", "%3D").Replace(name)
}

func unescapeXattr(key string) string {
	return strings.NewReplacer("%25", "%", "%3D", "=").Replace(key)
}

// memberName is a path in the form of `tar -C root .`.
func memberName(path string, fileType files.Type) string {
	switch {
	case path == ".":
		return "./"
	case fileType == files.Dir:
		return "./" + path + "/"
	default:
		return "./" + path
	}
}

// memberPath is the path below the root that a name in a tar stands for.
func memberPath(name string) (string, error) {
	switch {
	case name == "":
		return "", errors.New("a name is empty")
	case path.IsAbs(name):
		return "", fmt.Errorf("%q is an absolute path, which would lead outside the folder", name)
	case slices.Contains(strings.Split(name, "/"), ".."):
		return "", fmt.Errorf(`%q contains "..", which could lead outside the folder`, name)
	}
	return path.Clean(name), nil
}

// headerOf gives owners as numbers only. A name would be looked up among the users of whichever machine unpacks the
// tar, but the numbers are those of a container's users.
func headerOf(path string, m files.Metadata) *tar.Header {
	header := &tar.Header{
		Format: tar.FormatPAX,
		Typeflag: map[files.Type]byte{
			files.Regular: tar.TypeReg, files.Dir: tar.TypeDir, files.Symlink: tar.TypeSymlink,
			files.FIFO: tar.TypeFifo, files.CharDevice: tar.TypeChar, files.BlockDevice: tar.TypeBlock,
		}[m.Type],
		Name:       memberName(path, m.Type),
		Linkname:   m.Target,
		Size:       m.Size,
		Mode:       int64(m.Mode),
		Uid:        int(m.UID),
		Gid:        int(m.GID),
		ModTime:    time.Unix(m.Mtime.Sec, m.Mtime.Nsec),
		Devmajor:   int64(m.Major),
		Devminor:   int64(m.Minor),
		PAXRecords: map[string]string{},
	}
	for name, value := range m.Xattrs {
		header.PAXRecords[xattrRecord+escapeXattr(name)] = value
	}
	return header
}

// metadataOf reads any header but that of a hard link.
func metadataOf(header *tar.Header) (files.Metadata, error) {
	m := files.Metadata{
		Mode:   uint16(header.Mode & 0o7777),
		UID:    uint32(header.Uid),
		GID:    uint32(header.Gid),
		Major:  uint32(header.Devmajor),
		Minor:  uint32(header.Devminor),
		Size:   header.Size,
		Mtime:  files.Time{Sec: header.ModTime.Unix(), Nsec: int64(header.ModTime.Nanosecond())},
		Target: header.Linkname,
	}
	// To chown(2) the largest number means "leave it".
	if uint64(header.Uid) >= math.MaxUint32 || uint64(header.Gid) >= math.MaxUint32 {
		return m, fmt.Errorf("the owner %d:%d is out of range", header.Uid, header.Gid)
	}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse:
		m.Type = files.Regular
	case tar.TypeDir:
		m.Type = files.Dir
	case tar.TypeSymlink:
		m.Type = files.Symlink
	case tar.TypeFifo:
		m.Type = files.FIFO
	case tar.TypeChar:
		m.Type = files.CharDevice
	case tar.TypeBlock:
		m.Type = files.BlockDevice
	default:
		return m, fmt.Errorf("its type %q is not supported; incremental and multi-volume tars cannot be imported", header.Typeflag)
	}
	var err error
	m.Xattrs, err = xattrsOf(header)
	return m, err
}

func xattrsOf(header *tar.Header) (map[string]string, error) {
	xattrs := map[string]string{}
	for key, value := range header.PAXRecords {
		if name, isXattr := strings.CutPrefix(key, xattrRecord); isXattr {
			xattrs[unescapeXattr(name)] = value
		}
	}
	// An ACL as text names users of another machine. To drop it would give the file's group the rights of its mask.
	for _, kind := range []string{"access", "default"} {
		text := header.PAXRecords["SCHILY.acl."+kind]
		onlyRepeatsMode := text == "" || kind == "access" && !strings.Contains(text, "mask:")
		if !onlyRepeatsMode && xattrs["system.posix_acl_"+kind] == "" {
			return nil, errors.New("its ACL is stored only as text; make the tar with --xattrs")
		}
	}
	return xattrs, nil
}
