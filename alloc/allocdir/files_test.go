package allocdir

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"caravan/model"
)

func read(tb testing.TB, d Dir, name string) string {
	tb.Helper()
	file, err := d.Open(name)
	must(tb, err)
	defer file.Close()
	content, err := io.ReadAll(file)
	must(tb, err)
	return string(content)
}

func expectFault(tb testing.TB, what string, err error, kind model.FaultKind) {
	tb.Helper()
	if fault, ok := errors.AsType[*model.Fault](err); !ok || fault.Kind != kind {
		tb.Errorf("%s: got %v, want a fault of kind %d", what, err, kind)
	}
}

func TestServingFiles(t *testing.T) {
	// The data folder may be reached through a link.
	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(t.TempDir(), link))
	d := newDir(t, NewTree(link))
	d.put(t, "web/local/page", "hello")
	d.put(t, "alloc/secrets/shared", "hello")
	must(t, errors.Join(
		os.Symlink("../../web/local/page", d.at("alloc/data/soft")), os.Symlink("soft", d.at("alloc/data/softer")),
		os.Symlink("local", d.at("web/here")), os.Link(d.at("web/local/page"), d.at("web/tmp/hard")),
	))
	for _, name := range []string{"web/local/page", "/web/local/page", "alloc/data/softer", "web/here/page", "web/tmp/hard", "alloc/secrets/shared"} {
		equal(t, name, read(t, d, name), "hello")
	}

	for folder, want := range map[string][]string{"": {"alloc", "web"}, "/": {"alloc", "web"}, "web": {"here", "local", "secrets", "tmp"}, "web/here": {"page"}} {
		entries, err := d.List(folder)
		must(t, err)
		var names []string
		for _, e := range entries {
			names = append(names, e.Name())
		}
		equal(t, "entries of "+folder, names, want)
	}
	info, err := d.Stat("web/secrets")
	must(t, err)
	equal(t, "secrets/ is a folder", info.IsDir(), true)
}

func TestWhatIsNeverServed(t *testing.T) {
	tree := NewTree(t.TempDir())
	d, other := newDir(t, tree), newDir(t, tree)
	other.put(t, "web/local/page", "another alloc's")
	d.put(t, "web/secrets/deep/key", "secret")
	d.put(t, scratchPrefix+"web/key", "a secret that is being downloaded")
	for name, target := range map[string]string{
		"key": "../secrets/deep/key", "folder": "../secrets", "note": "../../.caravan", "loop": "loop",
		"absolute": other.at("web/local/page"), "up": "../../../" + filepath.Base(other.path) + "/web/local/page",
	} {
		must(t, os.Symlink(target, d.at("web/local/"+name)))
	}
	must(t, errors.Join(
		os.Link(d.at("web/secrets/deep/key"), d.at("web/local/hard")), os.Link(d.at(NoteFile), d.at("web/local/hardnote")),
		unix.Mkfifo(d.at("web/local/fifo"), 0o600),
	))

	for kind, names := range map[model.FaultKind][]string{
		model.Forbidden: {
			"web/secrets/deep/key", "web/local/../secrets/deep/key", "web/local/key", "web/local/folder/deep/key",
			"web/local/hard", ".caravan", "web/local/note", "web/local/hardnote", scratchPrefix + "web/key",
		},
		model.Invalid:  {"..", "/../x", "web/local/absolute", "web/local/up", "web/local/loop", "web/local/fifo", "web/local"},
		model.NotFound: {"web/local/missing"},
	} {
		for _, name := range names {
			_, err := d.Open(name)
			expectFault(t, name, err, kind)
		}
	}
	for _, name := range []string{"web/secrets", "web/secrets/deep", "web/local/folder"} {
		_, err := d.List(name)
		expectFault(t, name, err, model.Forbidden)
	}
	_, err := d.List("web/local/fifo")
	expectFault(t, "a FIFO", err, model.Invalid)
	_, err = d.Stat("web/secrets/deep/key")
	expectFault(t, "a secret's size", err, model.Forbidden)
	_, err = tree.Dir("collected").List("/")
	expectFault(t, "a collected alloc", err, model.NotFound)
}
