// Package treetest makes random directory trees for tests, and compares trees. It shares no code with what it tests.
package treetest

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

// Must ends the test if err is not nil.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Write makes a file, and the folders that lead to it.
func Write(tb testing.TB, path, content string) {
	tb.Helper()
	Must(tb, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(tb, os.WriteFile(path, []byte(content), 0o644))
}

// Same ends the test unless the two trees are identical.
func Same(tb testing.TB, want, got string) {
	tb.Helper()
	if diff := cmp.Diff(Describe(tb, want), Describe(tb, got)); diff != "" {
		tb.Fatalf("the trees differ (-%s +%s):\n%s", want, got, diff)
	}
}

// Describe returns, for each path in a tree except sockets, a line with all that a copy must keep.
func Describe(tb testing.TB, root string) map[string]string {
	tb.Helper()
	lines := map[string]string{}
	firstNames := map[uint64]string{}
	Must(tb, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.Mode().Type() == fs.ModeSocket {
			return err
		}
		name, _ := filepath.Rel(root, path)
		stat := info.Sys().(*syscall.Stat_t)
		if firstNames[stat.Ino] == "" {
			firstNames[stat.Ino] = name
		}
		line := fmt.Sprintf("%v %d:%d time=%v device=%d file=%q attributes=%q",
			info.Mode(), stat.Uid, stat.Gid, stat.Mtim, stat.Rdev, firstNames[stat.Ino], xattrs(tb, path))
		switch {
		case info.Mode().IsRegular():
			content, err := os.ReadFile(path)
			Must(tb, err)
			line += fmt.Sprintf(" size=%d sum=%.8x", len(content), sha256.Sum256(content))
		case info.Mode().Type() == fs.ModeSymlink:
			target, err := os.Readlink(path)
			Must(tb, err)
			line += fmt.Sprintf(" target=%q", target)
		}
		lines[name] = line
		return nil
	}))
	return lines
}

func xattrs(tb testing.TB, path string) []string {
	buf := make([]byte, 4096)
	n, err := unix.Llistxattr(path, buf)
	Must(tb, err)
	var all []string
	for name := range strings.SplitSeq(string(buf[:n]), "\x00") {
		if name == "" || name == "security.selinux" {
			continue
		}
		n, err := unix.Lgetxattr(path, name, buf)
		Must(tb, err)
		all = append(all, name+"="+string(buf[:n]))
	}
	slices.Sort(all)
	return all
}

// Allocated returns the bytes that a file takes on disk.
func Allocated(tb testing.TB, path string) int64 {
	tb.Helper()
	var stat unix.Stat_t
	Must(tb, unix.Lstat(path, &stat))
	return stat.Blocks * 512
}
