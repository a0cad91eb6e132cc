package datadir_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"caravan/model"
	"caravan/storage/datadir"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newAlloc makes an alloc's folder with some tasks.
func newAlloc(t *testing.T, tasks ...string) string {
	dir := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(dir, "alloc/data"), 0o755))
	for _, task := range tasks {
		must(t, os.MkdirAll(filepath.Join(dir, task, "local"), 0o755))
	}
	return dir
}

func expectFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != want {
		t.Fatalf("%s holds %q, want %q: %v", path, got, want, err)
	}
}

func TestTheLatestVersionOfEachCopyIsLoadedAndADamagedOneIsNamed(t *testing.T) {
	dir := datadir.Dir(filepath.Join(t.TempDir(), "data"))
	for generation := range 4 {
		// The name grows past a block, and shrinks again.
		must(t, dir.Save(&model.Copy{ID: "a", Generation: generation, Name: strings.Repeat("x", generation%3*3000)}))
	}
	must(t, dir.Save(&model.Copy{ID: "b"}))
	must(t, dir.MakeFiles("b", 0o700, -1, -1))
	must(t, os.WriteFile(filepath.Join(dir.Folder("b"), "copy.json"), []byte("{"), 0o600))

	copies, err := dir.Load()
	if len(copies) != 1 || copies[0].Generation != 3 || err == nil || !strings.Contains(err.Error(), dir.Folder("b")) {
		t.Fatalf("loaded %+v: %v", copies, err)
	}
}

func TestAStickyDiskPassesFromAllocToAllocWithItsModes(t *testing.T) {
	dir := datadir.Dir(t.TempDir())
	must(t, dir.Save(&model.Copy{ID: "a"}))
	first, second, third := newAlloc(t, "db", "old"), newAlloc(t, "db"), newAlloc(t, "db", "old")
	must(t, dir.Attach("a", first))
	for _, name := range []string{"alloc/data/f", "db/local/f", "old/local/f"} {
		must(t, os.WriteFile(filepath.Join(first, name), []byte(name), 0o600))
	}
	must(t, os.Chmod(filepath.Join(first, "alloc/data"), 0o700))
	must(t, os.Chmod(filepath.Join(second, "alloc/data"), 0o777))
	for _, step := range [][2]string{{first, second}, {second, third}} {
		for range 2 { // as after a crash
			must(t, dir.Detach("a", step[0]))
		}
		for range 2 {
			must(t, dir.Attach("a", step[1]))
		}
	}
	for _, name := range []string{"alloc/data/f", "db/local/f", "old/local/f"} {
		expectFile(t, filepath.Join(third, name), name)
	}
	if info, err := os.Stat(filepath.Join(third, "alloc/data")); err != nil || info.Mode().Perm() != 0o700 {
		t.Fatalf("the mode that the task set is lost: %v, %v", info, err)
	}
}

func TestAnAllocThatNeverGotTheDiskDoesNotEmptyIt(t *testing.T) {
	dir := datadir.Dir(t.TempDir())
	must(t, dir.Save(&model.Copy{ID: "a"}))
	first := newAlloc(t)
	must(t, os.WriteFile(filepath.Join(first, "alloc/data/f"), []byte("rows"), 0o600))
	must(t, dir.Detach("a", first))
	must(t, dir.Detach("a", newAlloc(t)))
	expectFile(t, filepath.Join(dir.Files("a"), "alloc/data/f"), "rows")
}

func TestALinkThatATaskPlantsIsNotFollowed(t *testing.T) {
	dir, alloc, outside := datadir.Dir(t.TempDir()), newAlloc(t), t.TempDir()
	must(t, dir.Save(&model.Copy{ID: "a"}))
	must(t, os.WriteFile(filepath.Join(outside, "f"), []byte("the host's"), 0o600))
	must(t, os.Mkdir(filepath.Join(alloc, "db"), 0o755))
	must(t, os.Symlink(outside, filepath.Join(alloc, "db/local")))
	must(t, dir.Detach("a", alloc))
	expectFile(t, filepath.Join(outside, "f"), "the host's")
	if _, err := os.Lstat(filepath.Join(dir.Files("a"), "db/local")); err == nil {
		t.Fatal("the link has become a part of the disk")
	}
}
