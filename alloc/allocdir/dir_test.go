package allocdir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"caravan/internal/rig"
	"caravan/model"
)

func plainTasks() []*model.Task { return []*model.Task{{Name: "web", Driver: model.RawExec}} }

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func equal[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		tb.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func newDir(tb testing.TB, tree *Tree) Dir {
	tb.Helper()
	d := tree.Dir(model.NewID[model.AllocID]())
	_, err := d.Make(plainTasks())
	must(tb, err)
	return d
}

func (d Dir) at(name string) string { return filepath.Join(d.path, name) }

func (d Dir) put(tb testing.TB, name, content string) {
	tb.Helper()
	must(tb, os.MkdirAll(filepath.Dir(d.at(name)), 0o755))
	file, err := os.OpenFile(d.at(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	must(tb, err)
	_, err = file.WriteString(content)
	must(tb, errors.Join(err, file.Close()))
}

// modes returns the mode of everything in a folder of the alloc.
func (d Dir) modes(tb testing.TB, folder string) map[string]string {
	tb.Helper()
	modes := map[string]string{}
	must(tb, filepath.Walk(d.at(folder), func(name string, info fs.FileInfo, err error) error {
		if err == nil {
			name, err = filepath.Rel(d.path, name)
			modes[name] = info.Mode().String()
		}
		return err
	}))
	return modes
}

func TestLayout(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o022))
	d := NewTree(t.TempDir()).Dir("id")
	tasks := append(plainTasks(), &model.Task{Name: "db", Driver: model.Docker})
	for _, wantNew := range []bool{true, false} {
		isNew, err := d.Make(tasks)
		must(t, err)
		equal(t, "new", isNew, wantNew)
	}
	const private, readable, open = "drwx------", "drwxr-xr-x", "drwxrwxrwx"
	equal(t, "modes", d.modes(t, "."), map[string]string{
		".": private, ".caravan": "-rw-------",
		"alloc": open, "alloc/data": open, "alloc/tmp": open, "alloc/logs": readable,
		"web": readable, "web/local": readable, "web/tmp": readable, "web/secrets": private,
		"db": private, "db/local": open, "db/tmp": open, "db/secrets": open,
	})
}

func TestMakeFinishesAHalfMadeFolder(t *testing.T) {
	d := newDir(t, NewTree(t.TempDir()))
	whole := d.modes(t, ".")
	must(t, errors.Join(os.Remove(d.at(NoteFile)), os.Remove(d.at("web/tmp"))))
	_, err := d.Make(plainTasks())
	must(t, err)
	equal(t, "modes", d.modes(t, "."), whole)
}

func TestNamesThatCannotBeFolders(t *testing.T) {
	tree := NewTree(t.TempDir())
	for _, name := range []string{"alloc", ".caravan", "", ".", "..", "a/b", "../x"} {
		if _, err := tree.Dir("id").Make([]*model.Task{{Name: name}}); err == nil {
			t.Errorf("a task may be named %q", name)
		}
	}
	made, err := os.ReadDir(tree.path)
	must(t, err)
	equal(t, "folders made", len(made), 0)
}

func expectNotes(t *testing.T, d Dir) {
	t.Helper()
	for _, note := range []string{"a long note", "short", ""} {
		must(t, d.WriteNote([]byte(note)))
		read, err := d.ReadNote()
		must(t, err)
		equal(t, "note", string(read), note)
	}
}

func TestNote(t *testing.T) { expectNotes(t, newDir(t, NewTree(t.TempDir()))) }

func TestNoteOnAFullDisk(t *testing.T) {
	rig.NeedRoot(t)
	disk := t.TempDir()
	must(t, unix.Mount("tmpfs", disk, "tmpfs", 0, "size=64k"))
	defer func() { must(t, unix.Unmount(disk, 0)) }()
	d := newDir(t, NewTree(disk))
	if err := os.WriteFile(disk+"/filler", make([]byte, 1<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
	expectNotes(t, d)
}

func TestSecretsInMemory(t *testing.T) {
	rig.NeedRoot(t)
	d := newDir(t, NewTree(t.TempDir()))
	must(t, d.MountSecrets("web", 1))
	defer func() { must(t, d.DropSecrets()) }()
	d.put(t, "web/secrets/key", "k")
	must(t, d.MountSecrets("web", 1))
	equal(t, "files, mounted twice", len(d.modes(t, "web/secrets")), 2)
	_, err := d.Open("web/secrets/key")
	expectFault(t, "a secret", err, model.Forbidden)
	if err := os.WriteFile(d.at("web/secrets/big"), make([]byte, 2<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("writing past the limit: %v", err)
	}
	must(t, d.DropSecrets())
	must(t, os.Remove(d.at("web/secrets")))

	must(t, os.Symlink("local", d.at("web/secrets")))
	if d.MountSecrets("web", 1) == nil {
		t.Error("mounted through a link")
	}
	must(t, os.Remove(d.at("web/secrets")))
}

func TestWriteFileReplacesALink(t *testing.T) {
	d := newDir(t, NewTree(t.TempDir()))
	d.put(t, "web/tmp/other", "other")
	must(t, os.Symlink("../tmp/other", d.at("web/local/file")))
	must(t, d.WriteFile("web", "local/file", []byte("new"), 0o600, nil))
	equal(t, "the file", read(t, d, "web/local/file"), "new")
	equal(t, "the link's target", read(t, d, "web/tmp/other"), "other")
}

func BenchmarkMake(b *testing.B) {
	tree := NewTree(b.TempDir())
	for b.Loop() {
		newDir(b, tree)
	}
}

func BenchmarkSecretsInMemory(b *testing.B) {
	rig.NeedRoot(b)
	d := newDir(b, NewTree(b.TempDir()))
	for b.Loop() {
		must(b, d.MountSecrets("web", 1))
		must(b, d.DropSecrets())
	}
}
