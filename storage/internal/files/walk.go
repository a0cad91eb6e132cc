package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Tree is a folder, or some of the folders below it.
type Tree struct {
	Root string
	// Only lists folders relative to Root, such as "alloc/data". Those that do not exist are skipped. If it is nil,
	// the tree is all of Root, and Root's own owner, mode and attributes are part of it.
	Only []string
}

// Whole reports whether the tree is all of its root.
func (t Tree) Whole() bool { return t.Only == nil || slices.Contains(t.Only, ".") }

// Item is a file that a walk has come to.
type Item struct {
	Parent File // open until the visit returns
	Name   string
	Info   Info
}

// Path is the item's path below the root, and "." for the root.
func (it Item) Path() string { return it.Parent.child(it.Name) }

// Metadata reads the rest of the item's metadata.
func (it Item) Metadata() (Metadata, error) {
	pinned, err := it.pin()
	if err != nil {
		return Metadata{}, err
	}
	defer pinned.Close()
	return pinned.metadata(it.Info)
}

// Filesystem returns the magic number of the filesystem that holds the item, such as unix.EXT4_SUPER_MAGIC.
func (it Item) Filesystem() (uint32, error) {
	pinned, err := it.pin()
	if err != nil {
		return 0, err
	}
	defer pinned.Close()
	var s unix.Statfs_t
	err = unix.Fstatfs(pinned.fd, &s)
	return uint32(s.Type), pathError("statfs", pinned.Name(), err)
}

// pin fails with an error that Vanished accepts if the name has passed to another file since the walk came to it.
func (it Item) pin() (File, error) {
	pinned, err := it.Parent.Pin(it.Name)
	if err != nil {
		return File{}, err
	}
	now, err := pinned.Info()
	if err == nil && (now.ID != it.Info.ID || now.Type != it.Info.Type) {
		err = pathError("open", pinned.Name(), unix.ENOENT)
	}
	if err != nil {
		pinned.Close()
		return File{}, err
	}
	return pinned, nil
}

// Visitor is told of the files in a tree, in the order of their names, and of a folder before what it holds.
type Visitor struct {
	// Visit may return fs.SkipDir to leave out a folder's entries.
	Visit func(Item) error
	// Leave, if set, follows the entries of each folder that was not skipped.
	Leave func(Item) error
	// Vanished, if set, is told of a file that was listed in its folder but was gone a moment later.
	Vanished func(path string) error
}

// Walk visits root, which is t.Root opened, and the files of t below it, with the folders that lead to t.Only. It
// skips sockets, which mean nothing without their process. It fails at a mount inside the tree: to copy that would
// take data that is not the tree's, and to skip it would lose data in silence.
func (t Tree) Walk(ctx context.Context, root File, v Visitor) error {
	var only selection
	if !t.Whole() {
		only = selection{}
		for _, folder := range t.Only {
			folder = path.Clean(folder)
			if err := CheckPath(folder); err != nil {
				return err
			}
			only.add(folder)
		}
	}
	info, err := root.Info()
	if err != nil {
		return err
	}
	return v.walk(ctx, Item{root, ".", info}, only)
}

// selection holds the entries of a folder that are wanted, and what is wanted of each. Nil stands for everything.
type selection map[string]selection

func (s selection) add(folder string) {
	first, rest, deeper := strings.Cut(folder, "/")
	below, known := s[first]
	switch {
	case !deeper:
		s[first] = nil
	case !known:
		s[first] = selection{}
		s[first].add(rest)
	case below != nil:
		below.add(rest)
	}
}

func (v Visitor) walk(ctx context.Context, it Item, only selection) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if it.Info.Type == Socket {
		return nil
	}
	if it.Info.Type != Dir {
		return v.Visit(it)
	}
	if strings.Count(it.Path(), "/") >= maxDepth {
		return errTooDeep(it.Path())
	}
	dir, err := it.Parent.OpenDir(it.Name)
	if err != nil {
		return v.unlessVanished(it.Path(), err)
	}
	defer dir.Close()
	names := slices.Sorted(maps.Keys(only))
	if only == nil {
		names, err = dir.Names()
		if err != nil {
			return v.unlessVanished(it.Path(), err)
		}
	}
	err = v.Visit(it)
	if errors.Is(err, fs.SkipDir) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := v.walkEntry(ctx, dir, name, only); err != nil {
			return err
		}
	}
	if v.Leave == nil {
		return nil
	}
	return v.Leave(it)
}

func (v Visitor) walkEntry(ctx context.Context, dir File, name string, only selection) error {
	_, selected := only[name]
	info, err := dir.InfoOf(name)
	switch {
	case selected && errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return v.unlessVanished(dir.child(name), err)
	case selected && info.Type != Dir:
		return fmt.Errorf("%s is not a folder", dir.child(name))
	case !selected: // A folder that was asked for by name may be a mount.
		if err := dir.RefuseMount(name, info); err != nil {
			return err
		}
	}
	return v.walk(ctx, Item{dir, name, info}, only[name])
}

func (v Visitor) unlessVanished(path string, err error) error {
	switch {
	case !Vanished(err):
		return err
	case v.Vanished == nil:
		return nil
	default:
		return v.Vanished(path)
	}
}
