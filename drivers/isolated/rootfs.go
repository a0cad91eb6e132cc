package isolated

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"caravan/drivers"
	"caravan/model"
)

const (
	// inert is set on all that a task is shown but devices, so that no file in it grants more than its mode does.
	inert    = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnly = unix.MOUNT_ATTR_RDONLY

	resolvConfPath = "/etc/resolv.conf"
)

// rootFS is the files that a task sees: its own folder as the root, with parts of the host mounted in it.
//
// It is built in three steps, so that a link which the task left in its folder in an earlier run can do no harm. First
// every part is picked up from the host, as a mount that is attached nowhere. Then the thread changes its root and drops
// the host's mounts. Only then are the parts put in place, when no path can lead out any more.
type rootFS struct {
	taskDir, sharedDir string
	systemFolders      map[string]string
	volumes            []drivers.Mount
	resolvConf         string
	private            []string
	showHostProc       bool
	scratch            string

	parts []*part
}

// part is a file or folder of the host, and where the task sees it.
type part struct {
	source, target string
	kind           partKind
	attributes     uint64
	followsHost    bool // what the host mounts under the source later is seen too
	isFolder       bool
	tree           *os.File // the detached mount, once it has been picked up
}

type partKind int

const (
	ownPart    partKind = iota // the alloc's, or made by the driver
	systemPart                 // named by chroot_env
	volumePart
)

// enter builds the root and moves the calling thread into it. The thread must have a new mount namespace.
func (r *rootFS) enter() error {
	defer func() {
		for _, p := range r.parts {
			p.tree.Close()
		}
	}()
	// From here on, nothing that is mounted in this namespace reaches the host's.
	if err := mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	hidden, err := findPrivate(r.private, !r.showHostProc)
	if err != nil {
		return err
	}
	if err := mount("tmpfs", r.scratch, "tmpfs", unix.MS_NOSUID, "mode=700,size=1m,nr_inodes=64k"); err != nil {
		return err
	}
	if err := r.listParts(); err != nil {
		return err
	}
	root, err := r.attachRoot()
	if err != nil {
		return err
	}
	defer root.Close()
	if err := r.pickUp(hidden); err != nil {
		return err
	}
	if err := pivot(root); err != nil {
		return err
	}
	if err := mountKernelFolders(); err != nil {
		return err
	}
	// Outer mounts go first. Of two at one path the later is seen, which is the volume.
	slices.SortStableFunc(r.parts, func(a, b *part) int { return cmp.Compare(len(a.target), len(b.target)) })
	for _, p := range r.parts {
		if err := p.attach(p.target); err != nil {
			return fmt.Errorf("mounting %s in the task: %w", p.target, err)
		}
	}
	return nil
}

func (r *rootFS) listParts() error {
	folders := r.systemFolders
	if len(folders) == 0 {
		folders = map[string]string{}
		for _, path := range []string{"/bin", "/etc", "/lib", "/lib32", "/lib64", "/sbin", "/usr"} {
			folders[path] = path
		}
	}
	for _, source := range slices.Sorted(maps.Keys(folders)) {
		// One list serves all kinds of machine, so it may name what this one lacks.
		err := r.add(part{source: source, target: folders[source], kind: systemPart, attributes: inert | readOnly})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	err := errors.Join(r.add(part{source: r.sharedDir, target: "/alloc", attributes: inert}), r.addResolvConf())
	for _, device := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"} {
		// A device can be written through a read-only mount, but its mode and owner cannot be changed.
		err = errors.Join(err, r.add(part{source: device, target: device, attributes: readOnly}))
	}
	for _, v := range r.volumes {
		volume := part{source: v.HostPath, target: v.TaskPath, kind: volumePart, attributes: inert, followsHost: v.Propagation == "host-to-task"}
		if model.Within(filepath.Clean(v.HostPath), "/dev") {
			volume.attributes &^= unix.MOUNT_ATTR_NODEV
		}
		if v.ReadOnly {
			volume.attributes |= readOnly
		}
		err = errors.Join(err, r.add(volume))
	}
	return err
}

// addResolvConf leaves out the driver's file if the task has brought its own, as a template may.
func (r *rootFS) addResolvConf() error {
	if own, err := os.Lstat(r.taskDir + resolvConfPath); err == nil && own.Size() > 0 {
		return nil
	}
	path := filepath.Join(r.scratch, "resolv.conf")
	if err := os.WriteFile(path, []byte(r.resolvConf), 0o644); err != nil {
		return err
	}
	return r.add(part{source: path, target: resolvConfPath, attributes: inert | readOnly})
}

func (r *rootFS) add(p part) error {
	info, err := os.Stat(p.source)
	if err == nil {
		p.source, err = filepath.EvalSymlinks(p.source)
	}
	if err != nil {
		return fmt.Errorf("finding what to mount at %s: %w", p.target, err)
	}
	p.target, p.isFolder = filepath.Join("/", p.target), info.IsDir()
	r.parts = append(r.parts, &p)
	return nil
}

// attachRoot returns a mount of the task's folder. pivot_root takes only one that is attached somewhere.
func (r *rootFS) attachRoot() (*os.File, error) {
	root := part{attributes: inert, isFolder: true}
	err := root.pickUp(r.taskDir)
	if err == nil {
		err = root.attach(filepath.Join(r.scratch, "root"))
	}
	if err != nil {
		root.tree.Close()
		return nil, err
	}
	return root.tree, nil
}

// pickUp makes a detached mount of each part, in which nothing that is hidden can be seen.
func (r *rootFS) pickUp(hidden privatePaths) error {
	var covering []*part
	// A system folder may add a part, so the length is asked anew.
	for i := 0; i < len(r.parts); i++ {
		p := r.parts[i]
		err := hidden.check(p)
		switch {
		case err != nil:
		case p.kind == systemPart && p.isFolder:
			err = r.pickUpSystemFolder(p, hidden.under(p.source))
		case p.kind == volumePart && len(hidden.under(p.source)) > 0:
			covering = append(covering, p)
		default:
			err = p.pickUp(p.source)
		}
		if err != nil {
			return fmt.Errorf("preparing %s for the task: %w", p.target, err)
		}
	}
	// These come last, because the covers also hide the sources of other parts, which lie in the data folder.
	for _, p := range covering {
		err := cover(p.source, hidden.under(p.source))
		if err == nil {
			err = p.pickUp(p.source)
		}
		if err != nil {
			return fmt.Errorf("preparing %s for the task: %w", p.target, err)
		}
	}
	return nil
}

// pickUp copies the mounts at and under a path.
func (p *part) pickUp(path string) error {
	fd, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return &fs.PathError{Op: "open_tree", Path: path, Err: err}
	}
	p.tree = os.NewFile(uintptr(fd), path)
	attr := unix.MountAttr{Attr_set: p.attributes, Propagation: unix.MS_PRIVATE}
	if p.followsHost {
		attr.Propagation = unix.MS_SLAVE
	}
	return os.NewSyscallError("mount_setattr", unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr))
}

// attach mounts the part at a path, which is made if need be.
func (p *part) attach(path string) error {
	var err error
	if p.isFolder {
		err = os.MkdirAll(path, 0o755)
	} else if _, missing := os.Stat(path); missing != nil {
		err = cmp.Or(os.MkdirAll(filepath.Dir(path), 0o755), os.NewSyscallError("mknod", unix.Mknod(path, unix.S_IFREG|0o644, 0)))
	}
	if err != nil {
		return err
	}
	const flags = unix.MOVE_MOUNT_F_EMPTY_PATH | unix.MOVE_MOUNT_T_SYMLINKS
	return os.NewSyscallError("move_mount", unix.MoveMount(int(p.tree.Fd()), "", unix.AT_FDCWD, path, flags))
}

// pivot makes a mount the thread's root, and drops all others. See the notes in pivot_root(2).
func pivot(root *os.File) error {
	if err := root.Chdir(); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("changing to the task's root, which cannot be done on a host that runs from its initramfs: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("dropping the host's mounts: %w", err)
	}
	return os.Chdir("/")
}

// mountKernelFolders makes /dev and /sys, and the folder on which the task's first process mounts /proc.
func mountKernelFolders() error {
	// A link could lead to /alloc, where another task could change it between that mount and those that shut parts of it.
	_ = os.Mkdir("/proc", 0o555) // the next line tells
	if info, err := os.Lstat("/proc"); err != nil || !info.IsDir() {
		return cmp.Or(err, errors.New("the task's folder has a file or link named proc, where /proc is to be mounted"))
	}
	const noFiles = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	for _, m := range []struct {
		path, kind string
		flags      uintptr
		options    string
	}{
		{"/sys", "sysfs", noFiles | unix.MS_RDONLY, ""},
		{"/dev", "tmpfs", noFiles, "mode=755,size=64k"},
		{"/dev/pts", "devpts", unix.MS_NOSUID | unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=620"},
		{"/dev/shm", "tmpfs", noFiles, "mode=1777"}, // counts towards the task's memory
		{"/dev/mqueue", "mqueue", noFiles, ""},
	} {
		if err := cmp.Or(os.MkdirAll(m.path, 0o755), mount(m.kind, m.path, m.kind, m.flags, m.options)); err != nil {
			return err
		}
	}
	for name, target := range map[string]string{
		"fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2", "ptmx": "pts/ptmx",
	} {
		if err := os.Symlink(target, "/dev/"+name); err != nil {
			return err
		}
	}
	return nil
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return &fs.PathError{Op: strings.TrimSpace("mount " + kind), Path: target, Err: err}
	}
	return nil
}

// below returns the rest of a path that lies strictly under a folder. Both are clean and absolute.
func below(path, folder string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(path, strings.TrimSuffix(folder, "/")+"/")
	return rest, ok && rest != ""
}
