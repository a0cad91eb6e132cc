package allocdir

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"caravan/model"
)

// List returns the entries of a folder in the alloc, by name. Like Stat and Open it takes a path from the
// alloc's root, with or without a leading slash, and its errors are *model.Fault.
func (d Dir) List(name string) ([]fs.FileInfo, error) {
	found, err := d.find(name)
	if err != nil {
		return nil, err
	}
	defer found.pin.Close()
	if !found.info.IsDir() {
		return nil, model.Invalid.Errorf("%q is not a folder", name)
	}
	if found.isPrivate() {
		return nil, forbidden(name)
	}
	folder, err := os.Open(found.handle())
	if err != nil {
		return nil, fault(name, err)
	}
	defer folder.Close()
	entries, err := folder.Readdir(-1)
	if err != nil {
		return nil, fault(name, err)
	}
	entries = slices.DeleteFunc(entries, func(e fs.FileInfo) bool { return isCaravans(path.Join(found.path, e.Name())) })
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, nil
}

// Stat describes a file or folder in the alloc.
func (d Dir) Stat(name string) (fs.FileInfo, error) {
	found, err := d.find(name)
	if err != nil {
		return nil, err
	}
	defer found.pin.Close()
	return found.info, nil
}

// Open opens a regular file in the alloc for reading.
func (d Dir) Open(name string) (*os.File, error) {
	found, err := d.find(name)
	if err != nil {
		return nil, err
	}
	defer found.pin.Close()
	if !found.info.Mode().IsRegular() {
		return nil, model.Invalid.Errorf("%q is not a regular file", name)
	}
	file, err := os.Open(found.handle())
	if err != nil {
		return nil, fault(name, err)
	}
	return file, nil
}

// entry is a file that has been found but not opened: opening a FIFO blocks, and opening a device acts on it.
// It is pinned, so a task cannot swap it between the checks and its use.
type entry struct {
	pin  *os.File
	info fs.FileInfo
	path string // from the alloc's root, with no link in it
}

func (e entry) handle() string { return handle(e.pin) }

// handle returns a path that leads to an open file itself.
func handle(file *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(file.Fd())) }

// isCaravans reports whether a path from the alloc's root is the note, scratch, or a template's digest.
func isCaravans(name string) bool {
	return name == NoteFile || strings.HasPrefix(name, scratchPrefix) || strings.HasPrefix(name, NoteFile+".")
}

// isPrivate reports whether the entry is Caravan's own, a task's secrets folder, or inside one.
func (e entry) isPrivate() bool {
	parts := strings.Split(e.path, "/")
	return isCaravans(parts[0]) || len(parts) > 1 && parts[0] != Shared && parts[1] == Secrets
}

// find resolves a name, and refuses what must not be seen. A secrets folder may be described, but not its content.
func (d Dir) find(name string) (entry, error) {
	root, err := d.Root()
	if errors.Is(err, fs.ErrNotExist) {
		return entry{}, model.NotFound.Errorf("the alloc has no files here: it has not begun, or they have been collected")
	} else if err != nil {
		return entry{}, fault(name, err)
	}
	defer root.Close()

	found, err := resolve(root, path.Clean("./"+name))
	if err != nil {
		return entry{}, fault(name, err)
	}
	isSecretsFolder := found.info.IsDir() && strings.Count(found.path, "/") == 1
	if found.isPrivate() && !isSecretsFolder || isLinkedToPrivate(root, found.info) {
		found.pin.Close()
		return entry{}, forbidden(name)
	}
	return found, nil
}

// maxLinks is how many symbolic links in a row are followed at the end of a path.
const maxLinks = 8

// resolve pins the file of that name. With O_PATH, the root follows every link but the last.
func resolve(root *os.Root, name string) (entry, error) {
	for range maxLinks {
		found, err := pin(root, name)
		if err != nil || found.info.Mode()&fs.ModeSymlink == 0 {
			return found, err
		}
		found.pin.Close()
		target, err := root.Readlink(found.path)
		if err != nil {
			return entry{}, err
		}
		name = target
		if !path.IsAbs(target) {
			name = path.Dir(found.path) + "/" + target
		}
	}
	return entry{}, syscall.ELOOP
}

func pin(root *os.Root, name string) (entry, error) {
	top, err := filepath.EvalSymlinks(root.Name())
	if err != nil {
		return entry{}, err
	}
	file, err := root.OpenFile(name, unix.O_PATH, 0)
	if err != nil {
		return entry{}, err
	}
	info, statErr := file.Stat()
	where, linkErr := os.Readlink(handle(file))
	within, relErr := filepath.Rel(top, where)
	if relErr == nil && !filepath.IsLocal(within) {
		relErr = fs.ErrNotExist // its file system has just been unmounted
	}
	if err := errors.Join(statErr, linkErr, relErr); err != nil {
		file.Close()
		return entry{}, err
	}
	return entry{pin: file, info: info, path: within}, nil
}

// isLinkedToPrivate reports whether a file is also the note or a secret, by a hard link.
func isLinkedToPrivate(root *os.Root, info fs.FileInfo) (linked bool) {
	if info.IsDir() || info.Sys().(*syscall.Stat_t).Nlink < 2 {
		return false
	}
	// What cannot be searched may hold the other link, so an error counts as one.
	err := fs.WalkDir(root.FS(), ".", func(name string, e fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case (entry{path: name}).isPrivate():
			other, err := root.Lstat(name)
			linked = linked || err == nil && os.SameFile(info, other)
		case e.IsDir() && strings.Contains(name, "/"):
			return fs.SkipDir
		}
		return nil
	})
	return linked || err != nil
}

func forbidden(name string) error {
	return model.Forbidden.Errorf("%q is private: the files in a task's secrets folder are never served", name)
}

func fault(name string, err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	kind := model.Invalid // the path leaves the alloc, or makes no sense
	switch {
	case errors.Is(err, fs.ErrNotExist):
		kind = model.NotFound
	case errors.Is(err, fs.ErrPermission):
		kind = model.Forbidden
	}
	return kind.Errorf("cannot read %q in the alloc: %v", name, err)
}
