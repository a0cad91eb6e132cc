package gc

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func write(tb testing.TB, path string, size int) {
	tb.Helper()
	must(tb, os.MkdirAll(filepath.Dir(path), 0o755))
	must(tb, os.WriteFile(path, make([]byte, size), 0o644))
}

// litter fills a folder with names. They are links to one file, which are the quickest to make.
func litter(tb testing.TB, dir string, names int) {
	tb.Helper()
	var original string
	for i := range names {
		if path := filepath.Join(dir, strconv.Itoa(i)); i%10_000 == 0 {
			original = path
			write(tb, path, 0)
		} else {
			must(tb, os.Link(original, path))
		}
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestRemoveTreeCopesWithWhatTasksLeave(t *testing.T) {
	tree, outside := filepath.Join(t.TempDir(), "tree"), t.TempDir()
	write(t, outside+"/precious", 1)
	write(t, tree+"/read-only/closed/file", 64<<10)
	must(t, os.Chmod(tree+"/read-only/closed", 0))
	must(t, os.Chmod(tree+"/read-only", 0o500))
	must(t, os.Symlink(outside, tree+"/link"))
	must(t, unix.Mkfifo(tree+"/pipe", 0o600))
	litter(t, tree+"/wide", 2*namesAtOnce+1)

	const depth = 3000 // past the longest path
	fd, _, err := openFolder(unix.AT_FDCWD, tree)
	must(t, err)
	for range depth {
		must(t, unix.Mkdirat(fd, "deep", 0o700))
		inner, _, err := openFolder(fd, "deep")
		must(t, err)
		unix.Close(fd)
		fd = inner
	}
	unix.Close(fd)

	var entries, bytes int64
	must(t, removeTree(tree, func(n int64) error { entries, bytes = entries+1, bytes+n; return nil }))
	if exists(tree) || !exists(outside+"/precious") {
		t.Errorf("the tree is there: %v; what it linked to is there: %v", exists(tree), exists(outside+"/precious"))
	}
	if want := int64(7 + 2*namesAtOnce + 1 + depth); entries != want || bytes == 0 {
		t.Errorf("counted %d entries and %d bytes, want %d entries", entries, bytes, want)
	}
}

func TestLowPriorityStaysOnItsOwnThread(t *testing.T) {
	nice := func() int {
		raw, _ := unix.Getpriority(unix.PRIO_PROCESS, unix.Gettid())
		return 20 - raw
	}
	before := nice()
	for range 20 {
		atLowPriority(func() {
			if nice() < niceness || unix.Gettid() == os.Getpid() {
				t.Errorf("working on thread %d at niceness %d", unix.Gettid(), nice())
			}
		})
		if nice() != before {
			t.Fatalf("niceness went from %d to %d", before, nice())
		}
	}
}

func BenchmarkRemoveTree(b *testing.B) {
	tree := filepath.Join(b.TempDir(), "tree")
	for b.Loop() {
		b.StopTimer()
		for i := range 10_000 {
			write(b, filepath.Join(tree, strconv.Itoa(i/100), strconv.Itoa(i)), 0)
		}
		b.StartTimer()
		must(b, removeTree(tree, func(int64) error { return nil }))
	}
}
