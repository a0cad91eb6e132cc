package isolated

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"caravan/model"
)

// uncoveredRoot is where a task's own folder is seen with nothing mounted in it, if links have to lead there.
const uncoveredRoot = "/dev/task"

// pickUpSystemFolder picks up a system folder as it is, if it can. But it is read-only, and may have to differ from the
// host's: to lack what is hidden, to have a place for another mount, or to have the files that an artifact or template
// has put at its path in the task's folder. It is then an overlay of those few changes on the host's folder.
func (r *rootFS) pickUpSystemFolder(p *part, hidden []string) error {
	ownFiles, err := r.ownFilesIn(p)
	if err != nil {
		return err
	}
	places := r.mountPointsIn(p, ownFiles)
	if len(hidden)+len(ownFiles)+len(places) == 0 {
		return p.pickUp(p.source)
	}
	if len(ownFiles) > 0 && !slices.ContainsFunc(r.parts, func(p *part) bool { return p.target == uncoveredRoot }) {
		if err := r.add(part{source: r.taskDir, target: uncoveredRoot, attributes: inert}); err != nil {
			return err
		}
	}

	changes, err := newLayer(r.scratch, p.source)
	if err != nil {
		return err
	}
	defer changes.Close()
	for _, name := range hidden {
		err = errors.Join(err, changes.hide(name))
	}
	for _, name := range ownFiles {
		// A link, not a mount, so that the task sees a template's new file when that is renamed over the old.
		err = errors.Join(err, cmp.Or(changes.makeFolder(filepath.Dir(name)), changes.Symlink(filepath.Join(uncoveredRoot, p.target, name), name)))
	}
	for name, isFolder := range places {
		if isFolder {
			err = errors.Join(err, changes.makeFolder(name))
		} else {
			err = errors.Join(err, cmp.Or(changes.makeFolder(filepath.Dir(name)), changes.WriteFile(name, nil, 0o644)))
		}
	}
	if err != nil {
		return err
	}
	if err := changes.mount(); err != nil {
		return err
	}
	return p.pickUp(changes.Name())
}

// ownFilesIn returns what the task's folder has at the path of a system folder, relative to that. It looks inside the
// folders that the host has too, and takes all else whole.
func (r *rootFS) ownFilesIn(p *part) (names []string, err error) {
	task, err := os.OpenRoot(r.taskDir)
	if err != nil {
		return nil, err
	}
	defer task.Close()
	top := p.target[1:]
	if info, err := task.Lstat(top); err != nil || !info.IsDir() {
		return nil, nil
	}
	err = fs.WalkDir(task.FS(), top, func(path string, entry fs.DirEntry, err error) error {
		name, inside := below("/"+path, p.target)
		if err != nil || !inside {
			return err
		}
		if !entry.IsDir() {
			names = append(names, name)
		} else if info, err := os.Lstat(filepath.Join(p.source, name)); err != nil || !info.IsDir() {
			names = append(names, name)
			return fs.SkipDir
		}
		return nil
	})
	return names, err
}

// mountPointsIn returns the mount points that a system folder lacks, and whether each is a folder. A file never goes on
// the host's own, since the kernel would drop the mount when the host replaces that, as it often does resolv.conf.
func (r *rootFS) mountPointsIn(p *part, ownFiles []string) map[string]bool {
	places := map[string]bool{}
	for _, other := range r.parts {
		name, inside := below(other.target, p.target)
		if !inside || slices.ContainsFunc(ownFiles, func(own string) bool { return model.Within(name, own) }) {
			continue
		}
		if info, err := os.Stat(filepath.Join(p.source, name)); !other.isFolder || err != nil || !info.IsDir() {
			places[name] = other.isFolder
		}
	}
	return places
}

// layer is the upper of an overlay's two layers, in memory.
type layer struct {
	*os.Root
	host string // the lower one
}

func newLayer(scratch, host string) (layer, error) {
	dir, err := os.MkdirTemp(scratch, "layer")
	if err != nil {
		return layer{}, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return layer{}, err
	}
	l := layer{root, host}
	if err := l.copyAccess("."); err != nil {
		return layer{}, errors.Join(err, root.Close())
	}
	return l, nil
}

func (l layer) makeFolder(name string) error {
	if name == "." {
		return nil
	}
	if err := l.makeFolder(filepath.Dir(name)); err != nil {
		return err
	}
	err := l.Mkdir(name, 0o755)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return cmp.Or(err, l.copyAccess(name))
}

// copyAccess gives a folder the owner and mode of the host's. An overlay goes by those of the upper layer, so a mount
// point under /etc/ssl/private would otherwise open that folder to the task.
func (l layer) copyAccess(name string) error {
	info, err := os.Lstat(filepath.Join(l.host, name))
	if err != nil || !info.IsDir() {
		return nil // the overlay will show nothing of the host's here
	}
	stat := info.Sys().(*syscall.Stat_t)
	return errors.Join(l.Lchown(name, int(stat.Uid), int(stat.Gid)), l.Chmod(name, info.Mode().Perm()))
}

// hide makes a whiteout, which hides the name and so also whatever the host puts under that name later.
func (l layer) hide(name string) error {
	if err := l.makeFolder(filepath.Dir(name)); err != nil {
		return err
	}
	return os.NewSyscallError("making a whiteout", unix.Mknod(filepath.Join(l.Name(), name), unix.S_IFCHR, 0))
}

// mount puts the overlay over the layer's own folder. The layers are named by descriptor, since a colon or comma in a
// path would be taken for a separator.
func (l layer) mount() error {
	var fds [2]int
	for i, path := range []string{l.Name(), l.host} {
		folder, err := os.Open(path)
		if err != nil {
			return err
		}
		defer folder.Close()
		fds[i] = int(folder.Fd())
	}
	return mount("overlay", l.Name(), "overlay", unix.MS_RDONLY, fmt.Sprintf("lowerdir=/proc/self/fd/%d:/proc/self/fd/%d", fds[0], fds[1]))
}
