package artifact

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"caravan/alloc/confine"
	"caravan/model"
)

// target is where an artifact goes, and whose it becomes.
type target struct {
	root  *os.Root
	path  string
	owner confine.Owner
	// placed has where each file of the tree has gone, by its inode, so that hard links stay that.
	placed map[uint64]string
}

// install moves the wanted part of the tree to the target, over whatever files an earlier try left there.
func (f *fetch) install(ctx context.Context, to target) error {
	tree, err := os.OpenRoot(f.tree())
	if err != nil {
		return err
	}
	defer tree.Close()
	part, err := f.choosePart(tree.FS())
	if err == nil {
		err = checkLinks(tree, part)
	}
	if err != nil {
		return final(err)
	}
	err = fs.WalkDir(tree.FS(), part, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		within, _ := filepath.Rel(part, path)
		if path == part && !entry.IsDir() && f.spec.Mode != model.ArtifactFile {
			within = entry.Name()
		}
		return to.put(tree, path, within, entry)
	})
	if err == nil || errors.Is(err, syscall.ENOSPC) {
		return err
	}
	return finalf("put it in place: %w", err)
}

// choosePart returns the folder or file in the tree that the artifact is.
func (f *fetch) choosePart(tree fs.FS) (string, error) {
	part := "."
	if f.source.part != "" {
		matches, err := fs.Glob(tree, filepath.Clean(f.source.part))
		if err != nil || len(matches) != 1 {
			return "", fmt.Errorf("the part %q after // must match one file or folder, but matches %d", f.source.part, len(matches))
		}
		part = matches[0]
	}
	if f.spec.Mode != model.ArtifactFile {
		return part, nil
	}
	var files []string
	err := fs.WalkDir(tree, part, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, path)
		}
		return err
	})
	if err != nil {
		return "", err
	}
	if len(files) != 1 {
		return "", fmt.Errorf(`mode is "file", but it holds %d files`, len(files))
	}
	return files[0], nil
}

// checkLinks refuses a part of the tree that has a symbolic link which leads out of that part.
func checkLinks(tree *os.Root, part string) error {
	if info, err := tree.Stat(part); err != nil || !info.IsDir() {
		return err
	}
	top, err := tree.OpenRoot(part)
	if err != nil {
		return err
	}
	defer top.Close()
	return fs.WalkDir(top.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() != fs.ModeSymlink {
			return err
		}
		link, err := top.Readlink(path)
		if err != nil {
			return err
		}
		// The text of a link is not enough: if up leads to "..", then "up/.." leads further than it seems to.
		// Nor is following it, since it may lead through a folder that is not there yet.
		_, err = top.Stat(path)
		staysInside := err == nil || errors.Is(err, fs.ErrNotExist)
		if !staysInside || filepath.IsAbs(link) || !filepath.IsLocal(filepath.Join(filepath.Dir(path), link)) {
			return fmt.Errorf("the link %s leads out of the artifact, or in a circle", path)
		}
		return nil
	})
}

// put moves one entry of the tree to a path within the target.
func (t target) put(tree *os.Root, path, within string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	name := filepath.Join(t.path, within)
	switch {
	case info.IsDir():
		err = t.root.MkdirAll(name, info.Mode().Perm())
	case info.Mode().IsRegular():
		return t.putFile(tree, path, name, info)
	default:
		err = t.putLink(tree, path, name)
	}
	if err != nil {
		return err
	}
	return t.owner.Give(t.root, name)
}

// putFile copies, because the target may be another filesystem, as secrets/ is. It frees the room as it goes.
func (t target) putFile(tree *os.Root, path, name string, info fs.FileInfo) error {
	// An earlier version of the artifact may have had a link here.
	if old, err := t.root.Lstat(name); err == nil && old.Mode().Type() == fs.ModeSymlink {
		_ = t.root.Remove(name) // or else it is in the way, and the error says so
	}
	inode := info.Sys().(*syscall.Stat_t).Ino
	if first, isHardLink := t.placed[inode]; isHardLink {
		return errors.Join(removeIfThere(t.root, name), t.root.Link(first, name), tree.Remove(path))
	}
	t.placed[inode] = name
	file, err := tree.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := confine.Replace(t.root, name, file, info.Mode().Perm(), t.owner); err != nil {
		return err
	}
	return errors.Join(t.root.Chtimes(name, info.ModTime(), info.ModTime()), tree.Remove(path))
}

func (t target) putLink(tree *os.Root, path, name string) error {
	link, err := tree.Readlink(path)
	if err != nil {
		return err
	}
	return errors.Join(removeIfThere(t.root, name), t.root.Symlink(link, name))
}
