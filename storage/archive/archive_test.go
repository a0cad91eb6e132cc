package archive_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"caravan/internal/rig"
	"caravan/storage/archive"
	"caravan/storage/internal/treetest"
)

var must = treetest.Must

func export(t *testing.T, tree archive.Tree) []byte {
	t.Helper()
	var out bytes.Buffer
	must(t, archive.Export(t.Context(), &out, tree))
	return out.Bytes()
}

func imported(t *testing.T, input []byte) string {
	t.Helper()
	dir := t.TempDir()
	must(t, archive.Import(t.Context(), bytes.NewReader(input), dir))
	return dir
}

func gnuTar(t *testing.T, dir string, input []byte, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), rig.NeedProgram(t, "tar"), args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, bytes.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("tar %v: %v\n%s", args, err, &stderr)
	}
	return out
}

func TestRandomTreesSurvive(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			root := t.TempDir()
			treetest.NewEditor(root, seed).Edit(150)
			treetest.Same(t, root, imported(t, export(t, archive.Tree{Root: root})))

			// GNU tar does not record hard links between FIFOs or devices.
			must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
				if err != nil || entry.Type()&(fs.ModeNamedPipe|fs.ModeDevice) == 0 {
					return err
				}
				return os.Remove(path)
			}))
			treetest.Same(t, root, imported(t, gnuTar(t, root, nil, "cz", "--posix", "--sparse", "--xattrs", "--acls", ".")))
		})
	}
}

// sample has one of each thing that all formats of GNU tar can hold.
func sample(t *testing.T) string {
	root := t.TempDir()
	treetest.Write(t, root+"/db/"+strings.Repeat("long", 40)+"\xff", "rows")
	treetest.Write(t, root+"/db/sparse", "start")
	must(t, os.Truncate(root+"/db/sparse", 8<<20))
	must(t, os.Link(root+"/db/sparse", root+"/hard"))
	must(t, os.Symlink("/etc/passwd", root+"/soft"))
	must(t, os.Chmod(root+"/hard", 0o750|os.ModeSetuid))
	return root
}

func TestGNUTarReadsAnExport(t *testing.T) {
	root, dir := sample(t), t.TempDir()
	must(t, unix.Setxattr(root+"/hard", "user.a=b%", []byte("\x00\xff"), 0))
	if os.Geteuid() == 0 {
		must(t, os.Chown(root+"/db", 3_000_000, 70))
	}
	gnuTar(t, dir, export(t, archive.Tree{Root: root}), "xp", "--xattrs", "--delay-directory-restore")
	treetest.Same(t, root, dir)
}

func TestImportsWhatGNUTarMakes(t *testing.T) {
	for _, args := range []string{
		"c .", "cz .", "cS .", "cS --posix --sparse-version=0.1 .", "c --format=oldgnu --label=backup .",
		"c db hard soft", "c db/sparse hard hard soft db",
	} {
		t.Run(args, func(t *testing.T) {
			root := sample(t)
			dir := imported(t, gnuTar(t, root, nil, strings.Fields(args)...))
			// Most formats keep whole seconds only, so tar itself is the judge.
			gnuTar(t, dir, gnuTar(t, root, nil, "c", "db", "hard", "soft"), "--compare")
			if size := treetest.Allocated(t, dir+"/hard"); size > 64<<10 {
				t.Errorf("a file of zeros takes %d bytes", size)
			}
		})
	}
}

func TestExportsOnlyTheListedFolders(t *testing.T) {
	root := t.TempDir()
	for _, name := range []string{"alloc/data/rows", "alloc/logs/out", "web/secrets/key"} {
		treetest.Write(t, filepath.Join(root, name), name)
	}
	dir := imported(t, export(t, archive.Tree{Root: root, Only: []string{"alloc/data", "gone/local"}}))
	got := slices.Sorted(maps.Keys(treetest.Describe(t, dir)))
	if want := []string{".", "alloc", "alloc/data", "alloc/data/rows"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestExportOfAChangingFileFailsAndCannotBeImported(t *testing.T) {
	root := t.TempDir()
	treetest.Write(t, root+"/db", strings.Repeat("x", 2<<20))
	var out bytes.Buffer
	shrink := writerFunc(func(p []byte) (int, error) {
		must(t, os.Truncate(root+"/db", 1<<20))
		return out.Write(p)
	})
	wantError(t, archive.Export(t.Context(), shrink, archive.Tree{Root: root}), "db changed")
	wantError(t, archive.Import(t.Context(), &out, t.TempDir()), "truncated")
}

func TestCancel(t *testing.T) {
	tree := archive.Tree{Root: sample(t)}
	ctx, cancel := context.WithCancel(t.Context())
	cancelling := writerFunc(func(p []byte) (int, error) {
		cancel()
		return len(p), nil
	})
	for _, err := range []error{archive.Export(ctx, cancelling, tree), archive.Import(ctx, bytes.NewReader(export(t, tree)), t.TempDir())} {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestReadOnlyFoldersWithoutRoot(t *testing.T) {
	home := treetest.WithoutRoot(t)
	treetest.WriteReadOnly(t, home+"/from")
	must(t, archive.Import(t.Context(), bytes.NewReader(export(t, archive.Tree{Root: home + "/from"})), home+"/to"))
	treetest.Same(t, home+"/from", home+"/to")
}

func TestFullDisk(t *testing.T) {
	root := t.TempDir()
	treetest.Write(t, root+"/db", strings.Repeat("x", 2<<20))
	err := archive.Import(t.Context(), bytes.NewReader(export(t, archive.Tree{Root: root})), treetest.MountTmpfs(t, t.TempDir(), "1m"))
	wantError(t, err, "write db: no space left")
}
