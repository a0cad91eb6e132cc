package transfer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"caravan/storage/internal/treetest"
)

func writeAt(tb testing.TB, path string, offset int64, data string) {
	tb.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	must(tb, err)
	_, err = file.WriteAt([]byte(data), offset)
	must(tb, errors.Join(err, file.Close()))
}

func wantStats(t *testing.T, got, want Stats) {
	t.Helper()
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestOnlyChangedBlocksAreSent(t *testing.T) {
	const size = 2 << 20
	tree, dir := Tree{Root: stampedDir(t)}, t.TempDir()
	treetest.Write(t, tree.Root+"/db", strings.Repeat("x", size))
	treetest.Write(t, tree.Root+"/other", "y")
	awaitTick(t)
	p := newPair(t, dir)
	var last int64
	p.progress = func(done int64) { last = done }
	wantStats(t, p.round(tree), Stats{Files: 2, Bytes: size + 1, Sent: size + 1})
	if last != size+1 {
		t.Errorf("the last progress is %d bytes, want %d", last, size+1)
	}
	wantStats(t, p.round(tree), Stats{})

	before, err := os.Stat(tree.Root + "/db")
	must(t, err)
	writeAt(t, tree.Root+"/db", 1_000_000, "new")
	must(t, os.Chtimes(tree.Root+"/db", before.ModTime(), before.ModTime()))
	stats, sendErr, receiveErr := p.try(t.Context(), tree, p.sender.SendLast)
	must(t, errors.Join(sendErr, receiveErr))
	wantStats(t, stats, Stats{Files: 1, Bytes: size, Sent: blockSize})
	treetest.Same(t, tree.Root, dir)
}

func TestAFileThatJustChangedIsComparedAgain(t *testing.T) {
	tree := Tree{Root: stampedDir(t)}
	treetest.Write(t, tree.Root+"/db", "rows")
	p := newPair(t, t.TempDir())
	p.sender.settleTime = 1000 * settleTime // However slow the test is.
	p.round(tree)
	wantStats(t, p.round(tree), Stats{Files: 1, Bytes: 4})
}

// The page is dirty and mapped when a round reads it, so that nothing but the writeback makes the next store fault.
func TestStoresThroughMmap(t *testing.T) {
	for name, root := range map[string]func(testing.TB) string{
		"disk":  stampedDir,
		"tmpfs": func(tb testing.TB) string { return treetest.MountTmpfs(tb, tb.TempDir(), "1m") },
	} {
		t.Run(name, func(t *testing.T) {
			tree, dir := Tree{Root: root(t)}, t.TempDir()
			file, err := os.Create(tree.Root + "/db")
			must(t, err)
			must(t, file.Truncate(4*blockSize))
			pages, err := unix.Mmap(int(file.Fd()), 0, 4*blockSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
			must(t, errors.Join(err, file.Close()))
			defer func() { must(t, unix.Munmap(pages)) }()

			p := newPair(t, dir)
			for range 4 {
				pages[blockSize]++
				awaitTick(t)
				p.round(tree)
				treetest.Same(t, tree.Root, dir)
			}
		})
	}
}

func TestHolesSurvive(t *testing.T) {
	const size = 100 << 30
	tree, dir := Tree{Root: t.TempDir()}, t.TempDir()
	writeAt(t, tree.Root+"/disk", size/2, strings.Repeat("x", 1<<20))
	must(t, os.Truncate(tree.Root+"/disk", size))
	p := newPair(t, dir)
	wantStats(t, p.round(tree), Stats{Files: 1, Bytes: size, Sent: 1 << 20})

	file, err := os.OpenFile(tree.Root+"/disk", os.O_WRONLY, 0)
	must(t, err)
	err = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, size/2+blockSize, 1<<20)
	must(t, errors.Join(err, file.Close()))
	wantStats(t, p.round(tree), Stats{Files: 1, Bytes: size})
	if got := treetest.Allocated(t, dir+"/disk"); got > 2*blockSize {
		t.Errorf("the copy takes %d bytes", got)
	}
}

func TestFoldersMayMoveToAnotherRoot(t *testing.T) {
	first, second, dir := stampedDir(t), t.TempDir(), t.TempDir()+"/new/copy"
	only := []string{"alloc/data", "web/local", "gone/local"}
	for _, name := range []string{"alloc/data/rows", "alloc/logs/out", "web/local/cache", "web/secrets/key"} {
		treetest.Write(t, first+"/"+name, name)
	}
	awaitTick(t)
	p := newPair(t, dir)
	p.round(Tree{Root: first, Only: only})

	must(t, os.Mkdir(second+"/alloc", 0o755))
	must(t, os.Rename(first+"/alloc/data", second+"/alloc/data"))
	wantStats(t, p.round(Tree{Root: second, Only: only}), Stats{})
	got := slices.Sorted(maps.Keys(treetest.Describe(t, dir)))
	if want := []string{".", "alloc", "alloc/data", "alloc/data/rows"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestManyFiles(t *testing.T) {
	tree, dir := Tree{Root: treetest.MountTmpfs(t, t.TempDir(), "64m")}, treetest.MountTmpfs(t, t.TempDir(), "64m")
	for i := range 3000 {
		treetest.Write(t, fmt.Sprint(tree.Root, "/", i%7, "/", i), "content")
	}
	p := newPair(t, dir)
	p.round(tree)
	wantStats(t, p.round(tree), Stats{Files: 3000, Bytes: 3000 * 7})
	treetest.Same(t, tree.Root, dir)
}

func TestReadOnlyFoldersWithoutRoot(t *testing.T) {
	home := treetest.WithoutRoot(t)
	tree, dir := Tree{Root: home + "/from"}, home+"/to"
	treetest.WriteReadOnly(t, tree.Root)
	awaitTick(t)
	p := newPair(t, dir)
	p.round(tree)
	treetest.Same(t, tree.Root, dir)

	must(t, os.Chmod(tree.Root+"/a/b/file", 0o600))
	writeAt(t, tree.Root+"/a/b/file", 0, "new")
	must(t, errors.Join(os.Chmod(tree.Root, 0o700), os.Chmod(tree.Root+"/c", 0o700), os.RemoveAll(tree.Root+"/c")))
	p.round(tree)
	treetest.Same(t, tree.Root, dir)
}

func TestTheConnectionIsFreeBetweenRounds(t *testing.T) {
	tree := Tree{Root: t.TempDir()}
	treetest.Write(t, tree.Root+"/db", "rows")
	// One buffer holds the round and what follows it, so a read past the end would swallow that.
	p := newPair(t, t.TempDir())
	var recorded bytes.Buffer
	p.receiver.conn = replayConn{io.TeeReader(p.far, &recorded), p.far}
	p.round(tree)
	recorded.WriteString("next")
	_, err := NewReceiver(replayConn{&recorded, io.Discard}, t.TempDir()).Receive(t.Context(), nil)
	must(t, err)
	if rest := recorded.String(); rest != "next" {
		t.Errorf("%q is left", rest)
	}
}

func TestMeasure(t *testing.T) {
	root := t.TempDir()
	treetest.Write(t, root+"/logs/out", strings.Repeat("x", 1<<20))
	treetest.Write(t, root+"/data/db", strings.Repeat("x", 1<<20))
	must(t, errors.Join(os.Truncate(root+"/data/db", 1<<30), os.Link(root+"/data/db", root+"/data/link")))
	size, err := Measure(t.Context(), Tree{Root: root, Only: []string{"data"}})
	must(t, err)
	if size.Files != 2 || size.Bytes < 1<<20 || size.Bytes > 1<<20+64<<10 {
		t.Errorf("got %+v", size)
	}
}
