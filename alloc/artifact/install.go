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
}

// install moves the wanted part of the tree to the target, over whatever files an earlier try left there.
func (f *fetch) install(ctx context.Context, to target) error {
	tree, err := os.OpenRoot(f.tree())
	if err != nil {
		return err
	}
	defer tree.Close()
	part, err := f.choosePart(tree.FS())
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
		err = t.putLink(tree, path, name, within)
	}
	if err != nil {
		return err
	}
	return t.owner.Give(t.root, name)
}

// putFile copies, because the target may be another filesystem, as secrets/ is. It frees the room as it goes.
func (t target) putFile(tree *os.Root, path, name string, info fs.FileInfo) error {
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

func (t target) putLink(tree *os.Root, path, name, within string) error {
	link, err := tree.Readlink(path)
	if err != nil {
		return err
	}
	if filepath.IsAbs(link) || !filepath.IsLocal(filepath.Join(filepath.Dir(within), link)) {
		return fmt.Errorf("the link %s leads out of the artifact", path)
	}
	if err := t.root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return t.root.Symlink(link, name)
}
