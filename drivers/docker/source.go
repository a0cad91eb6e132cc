package docker

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// hostPath returns the path by which the engine is to find a mount's source; a relative one starts at the task's
// folder. With create, a source that is missing becomes a folder.
func (p *plan) hostPath(source string, create bool) (string, error) {
	full := source
	if !filepath.IsAbs(source) {
		full = filepath.Join(p.spec.AllocDir, p.spec.ID.Name, source)
	}
	if p.settings.volumes.Enabled {
		return full, nil
	}
	named, _ := filepath.Rel(p.spec.AllocDir, full) // if it fails, the path is not local
	if !filepath.IsLocal(named) {
		return "", fmt.Errorf("the source %s (outside the alloc's folder) %w", source, consent(volumesConsent))
	}
	if p.pins == nil {
		return full, nil
	}
	root, err := filepath.EvalSymlinks(p.spec.AllocDir)
	if err != nil {
		return "", err
	}
	found, err := p.resolve(root, named, create)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%s does not exist in the task's folder", source)
	} else if err != nil {
		return "", fmt.Errorf("the source %s (%w) %w", source, err, consent(volumesConsent))
	}
	// No container is given the alloc's folder or a task's, so none can replace what is directly in those.
	if parent := filepath.Dir(found); parent == "." || parent == p.spec.ID.Name {
		return filepath.Join(root, found), nil
	}
	return p.pins.add(filepath.Join(root, found)), nil
}

// resolve follows the links of a path in the alloc's folder, and checks both ends.
func (p *plan) resolve(root, named string, create bool) (string, error) {
	alloc, err := os.OpenRoot(root)
	if err != nil {
		return "", err
	}
	defer alloc.Close()
	if err := p.mayMount(alloc, named, false); err != nil {
		return "", err
	}
	_, err = alloc.Stat(named)
	if create && errors.Is(err, fs.ErrNotExist) {
		err = errors.Join(alloc.MkdirAll(named, 0o755), p.giveToRoot(alloc.Lchown, named))
	}
	if err != nil {
		return "", err
	}
	full, err := filepath.EvalSymlinks(filepath.Join(root, named))
	if err != nil {
		return "", err
	}
	found, _ := filepath.Rel(root, full) // both are absolute
	return found, p.mayMount(alloc, found, found != named)
}

// giveToRoot makes a file that the driver has made for a container belong to that container's root.
func (p *plan) giveToRoot(chown func(path string, uid, gid int) error, path string) error {
	if p.root == nil || p.config.UsernsMode == "host" {
		return nil
	}
	return chown(path, p.root.uid, p.root.gid)
}

// mayMount says why a path is not the task's to mount. Another task's files are only if the job names them itself,
// since a link may be the container's own work.
func (p *plan) mayMount(alloc *os.Root, path string, byLink bool) error {
	top, rest, _ := strings.Cut(path, "/")
	_, err := alloc.Lstat(top + "/secrets")
	ofTask, own := err == nil && top != "alloc", top == p.spec.ID.Name
	switch {
	case !filepath.IsLocal(path):
		return errors.New("outside the alloc's folder")
	case top == ".", top == ".caravan":
		return errors.New("the alloc's whole folder, or the agent's file in it")
	case rest == "" && (own || ofTask):
		return errors.New("a task's whole folder")
	case ofTask && !own && (byLink || strings.HasPrefix(rest+"/", "secrets/")):
		return errors.New("another task's secrets, or a link to its files")
	default:
		return nil
	}
}

// pins keeps sources from being swapped for links between their check and their use. The engine takes only a path,
// and follows it when the container starts, so it is given one in a folder that no task can write to. There each
// source has a link, and during the start a mount of the very file that was checked.
//
// The links serve `docker cp` afterwards. They are also all there is without root, or for an engine that does not
// see this process's mounts.
type pins struct {
	dir     string
	sources []string // absolute, and without links when they were checked
}

func pinsIn(taskDir string) *pins { return &pins{dir: filepath.Join(taskDir, "mounts")} }

func (p *pins) add(source string) string {
	p.sources = append(p.sources, source)
	return p.path(len(p.sources) - 1)
}

func (p *pins) path(i int) string { return filepath.Join(p.dir, strconv.Itoa(i)) }

// hold pins the sources until release, which is due even if it fails.
func (p *pins) hold() error {
	if len(p.sources) == 0 {
		return nil
	}
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return err
	}
	for i, source := range p.sources {
		_ = os.Remove(p.path(i)) // the previous run's, if there was one
		if err := os.Symlink(source, p.path(i)); err != nil {
			return err
		}
	}
	err := unix.Mount("tmpfs", p.dir, "tmpfs", 0, "mode=700")
	if errors.Is(err, fs.ErrPermission) {
		return nil
	}
	for i := 0; err == nil && i < len(p.sources); i++ {
		err = pin(p.sources[i], p.path(i))
	}
	return err
}

func pin(source, at string) error {
	fd, err := unix.Openat2(unix.AT_FDCWD, source, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return fmt.Errorf("%s has changed since it was checked: %w", source, err)
	}
	defer unix.Close(fd)
	handle := "/proc/self/fd/" + strconv.Itoa(fd)
	info, err := os.Stat(handle)
	switch {
	case err != nil:
	case info.IsDir():
		err = os.Mkdir(at, 0o700)
	default:
		err = os.WriteFile(at, nil, 0o600)
	}
	if err != nil {
		return err
	}
	return unix.Mount(handle, at, "", unix.MS_BIND|unix.MS_REC, "")
}

// release takes away the mounts, if there are any. A container that has started keeps its own.
func (p *pins) release() {
	entries, _ := os.ReadDir(p.dir)
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			// Otherwise what is mounted inside the source would be unmounted there too.
			_ = unix.Mount("", filepath.Join(p.dir, entry.Name()), "", unix.MS_PRIVATE|unix.MS_REC, "")
		}
	}
	_ = unix.Unmount(p.dir, unix.MNT_DETACH) // it fails if nothing is mounted
}
