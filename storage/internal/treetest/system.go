package treetest

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"caravan/internal/rig"
)

// WithoutRoot runs the rest of the test, which must not be parallel, as an ordinary user. It returns a folder of theirs.
func WithoutRoot(t *testing.T) string {
	t.Helper()
	if os.Geteuid() == 0 {
		const nobody = 65534
		Must(t, syscall.Seteuid(nobody))
		t.Cleanup(func() { Must(t, syscall.Seteuid(0)) })
	}
	home, err := os.MkdirTemp("", "without-root") // t.TempDir may be below a folder of root's.
	Must(t, err)
	t.Cleanup(func() {
		Must(t, filepath.WalkDir(home, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.IsDir() {
				return err
			}
			return os.Chmod(path, 0o700)
		}))
		Must(t, os.RemoveAll(home))
	})
	return home
}

// WriteReadOnly makes a tree in which nothing is writable: the files a/b/file, which has an attribute, and c/file.
func WriteReadOnly(tb testing.TB, root string) {
	tb.Helper()
	Write(tb, root+"/a/b/file", "one")
	Write(tb, root+"/c/file", "two")
	Must(tb, unix.Setxattr(root+"/a/b/file", "user.note", []byte("kept"), 0))
	for _, name := range []string{"a/b/file", "a/b", "a", "c/file", "c", "."} {
		Must(tb, os.Chmod(filepath.Join(root, name), 0o555))
	}
}

// MountTmpfs mounts a filesystem of the given size, such as "1m", on dir until the test ends. It returns dir.
func MountTmpfs(tb testing.TB, dir, size string) string {
	tb.Helper()
	rig.NeedRoot(tb)
	Must(tb, os.MkdirAll(dir, 0o755))
	Must(tb, unix.Mount("tmpfs", dir, "tmpfs", 0, "size="+size))
	tb.Cleanup(func() { Must(tb, unix.Unmount(dir, 0)) }) // This fails if a descriptor has leaked.
	return dir
}
