package files

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// portable reports whether an attribute belongs to the file, and not to the machine or filesystem that holds it. The
// others are neither read nor written.
func portable(name string) bool {
	switch name {
	case "security.selinux": // It comes from one machine's policy, and cannot be removed.
		return false
	case "trusted.SGI_ACL_FILE", "trusted.SGI_ACL_DEFAULT": // XFS shows root each ACL a second time, in its own format.
		return false
	}
	// This leaves out "btrfs.compression", and the "com.apple.provenance" of every file in a tar from macOS.
	namespace, _, _ := strings.Cut(name, ".")
	return slices.Contains([]string{"user", "trusted", "security", "system"}, namespace)
}

// xattrs reads the extended attributes, which include ACLs and capabilities.
func (f File) xattrs() (map[string]string, error) {
	self := f.procPath()
	list, err := readSized(func(buf []byte) (int, error) { return unix.Listxattr(self, buf) })
	if errors.Is(err, unix.ENOTSUP) {
		return nil, nil
	}
	if err != nil || list == "" {
		return nil, pathError("list attributes of", f.Name(), err)
	}
	all := map[string]string{}
	for name := range strings.SplitSeq(strings.TrimSuffix(list, "\x00"), "\x00") {
		if !portable(name) {
			continue
		}
		value, err := readSized(func(buf []byte) (int, error) { return unix.Getxattr(self, name, buf) })
		if errors.Is(err, unix.ENODATA) {
			continue // Removed since the list was made.
		}
		if err != nil {
			return nil, pathError("read attribute "+name+" of", f.Name(), err)
		}
		all[name] = value
	}
	return all, nil
}

// readSized asks for the size of a value and then for the value, and starts again if it grew in between.
func readSized(read func([]byte) (int, error)) (string, error) {
	for {
		size, err := read(nil)
		if err != nil || size == 0 {
			return "", err
		}
		buf := make([]byte, size)
		size, err = read(buf)
		if err == nil {
			return string(buf[:size]), nil
		}
		if !errors.Is(err, unix.ERANGE) {
			return "", err
		}
	}
}

// setXattrs leaves the file with exactly the wanted attributes. Even a new file may have others: it inherits the
// default ACL of its folder.
func (f File) setXattrs(want map[string]string) (changed bool, err error) {
	have, err := f.xattrs()
	if err != nil || maps.Equal(have, want) {
		return false, err
	}
	for name := range have {
		if _, keep := want[name]; keep {
			continue
		}
		if err := unix.Removexattr(f.procPath(), name); err != nil {
			return false, pathError("remove attribute "+name+" of", f.Name(), err)
		}
	}
	// Backwards, "user.*" comes before the ACL in "system.*", which may take away the right to write them.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(want))) {
		if value, ok := have[name]; !portable(name) || ok && value == want[name] {
			continue
		}
		if err := unix.Setxattr(f.procPath(), name, []byte(want[name]), 0); err != nil {
			return false, pathError("set attribute "+name+" of", f.Name(), err)
		}
	}
	return true, nil
}
