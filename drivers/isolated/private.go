package isolated

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// privatePaths is every path of the host that leads to something which no task may see. None lies under another.
type privatePaths []string

// findPrivate follows the links in some paths, and adds the other paths by which bind mounts lead to the same files.
// With hostProc it adds the host's /proc, through which a task could enter the root of any other task of its user.
func findPrivate(paths []string, hostProc bool) (privatePaths, error) {
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, fmt.Errorf("listing the host's mounts: %w", err)
	}
	var found []string
	for _, path := range paths {
		resolved, err := filepath.EvalSymlinks(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		found = append(append(found, resolved), aliases(resolved, mounts)...)
	}
	for _, m := range mounts {
		if hostProc && m.FSType == "proc" {
			found = append(found, m.Mountpoint)
		}
	}
	slices.Sort(found)
	var outermost privatePaths
	for _, path := range found {
		if !outermost.contain(path) {
			outermost = append(outermost, path)
		}
	}
	return outermost, nil
}

// aliases returns the paths at which mounts show a file, or any part of a folder.
func aliases(path string, mounts []*mountinfo.Info) (found []string) {
	var home *mountinfo.Info
	var inFilesystem string
	for _, m := range mounts {
		if rest, ok := atOrBelow(path, m.Mountpoint); ok && (home == nil || len(m.Mountpoint) >= len(home.Mountpoint)) {
			home, inFilesystem = m, filepath.Join(m.Root, rest)
		}
	}
	for _, m := range mounts {
		if home == nil || m.Major != home.Major || m.Minor != home.Minor {
			continue
		}
		if rest, ok := atOrBelow(inFilesystem, m.Root); ok {
			found = append(found, filepath.Join(m.Mountpoint, rest))
		} else if _, ok := below(m.Root, inFilesystem); ok {
			found = append(found, m.Mountpoint)
		}
	}
	// Another mount may lie over an alias.
	return slices.DeleteFunc(found, func(alias string) bool {
		_, err := os.Lstat(alias)
		return errors.Is(err, fs.ErrNotExist)
	})
}

func atOrBelow(path, folder string) (rest string, ok bool) {
	if path == folder {
		return "", true
	}
	return below(path, folder)
}

func (h privatePaths) contain(path string) bool {
	return slices.ContainsFunc(h, func(private string) bool {
		_, inside := atOrBelow(path, private)
		return inside
	})
}

// under returns the paths that lie under a folder, relative to it.
func (h privatePaths) under(folder string) (names []string) {
	for _, path := range h {
		if rest, ok := below(path, folder); ok {
			names = append(names, rest)
		}
	}
	return names
}

// check refuses a part that would be of no use without what is private. A volume may lie inside a private folder, as
// those that Caravan makes do.
func (h privatePaths) check(p *part) error {
	if p.kind == systemPart && h.contain(p.source) || p.kind == volumePart && slices.Contains(h, p.source) {
		return fmt.Errorf("%s is private to the node, and is never shown to an exec task", p.source)
	}
	return nil
}

// cover mounts an empty folder over some paths in a volume, in the calling thread's namespace.
//
// For a file it covers the whole folder that holds it. A mount on the file alone would not last: a new cluster key is
// renamed over the old one, the kernel then drops the mounts on the old one in every namespace, and the new one lies open.
func cover(volume string, names []string) error {
	for _, name := range names {
		path := filepath.Join(volume, name)
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) { // an earlier cover has it
			continue
		} else if err != nil {
			return err
		}
		if !info.IsDir() {
			if filepath.Dir(path) == volume {
				return fmt.Errorf("the volume holds %s, which no exec task may see: move that file into a folder of its own", path)
			}
			path = filepath.Dir(path)
		}
		if err := mount("tmpfs", path, "tmpfs", unix.MS_RDONLY, "mode=555"); err != nil {
			return err
		}
	}
	return nil
}
