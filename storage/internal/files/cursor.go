package files

import (
	"fmt"
	"strings"
)

// Cursor finds the folder of a path below a root, without following a link. It keeps the folders of the last path
// open, so that paths in the order of a walk cost no system call each. It serves one goroutine.
type Cursor struct {
	root  File
	names []string // the last path's folders, from the top
	dirs  []File   // one for each of names
}

// NewCursor returns a cursor at root, which stays the caller's to close.
func NewCursor(root File) *Cursor { return &Cursor{root: root} }

// Parent returns the folder that holds path, valid until the next call, and the name of path in it. The parent of "."
// is the root itself.
func (c *Cursor) Parent(path string) (dir File, name string, err error) {
	if err := CheckPath(path); err != nil {
		return File{}, "", err
	}
	dir, name = c.root, path
	for depth := 0; ; depth++ {
		first, rest, deeper := strings.Cut(name, "/")
		if !deeper {
			// The caller may remove or replace name, so nothing at or below it may stay open.
			c.closeFrom(depth)
			return dir, name, nil
		}
		if depth == len(c.names) || c.names[depth] != first {
			c.closeFrom(depth)
			next, err := dir.OpenDir(first)
			if err != nil {
				return File{}, "", err
			}
			c.names, c.dirs = append(c.names, first), append(c.dirs, next)
		}
		dir, name = c.dirs[depth], rest
	}
}

// OpenDir opens the folder at path.
func (c *Cursor) OpenDir(path string) (File, error) {
	dir, name, err := c.Parent(path)
	if err != nil {
		return File{}, err
	}
	return dir.OpenDir(name)
}

// OpenRegular is File.OpenRegular for a path.
func (c *Cursor) OpenRegular(path string, flags int) (File, Info, error) {
	dir, name, err := c.Parent(path)
	if err != nil {
		return File{}, Info{}, err
	}
	return dir.OpenRegular(name, flags)
}

// Close closes the folders that the cursor opened.
func (c *Cursor) Close() { c.closeFrom(0) }

func (c *Cursor) closeFrom(depth int) {
	for _, dir := range c.dirs[depth:] {
		dir.Close()
	}
	c.names, c.dirs = c.names[:depth], c.dirs[:depth]
}

// maxDepth limits how deep folders may be nested. Each level holds a descriptor, and the agent must not run out.
const maxDepth = 1000

func errTooDeep(path string) error {
	return fmt.Errorf("%.80q... is more than %d folders deep", path, maxDepth)
}

// CheckPath accepts "." and clean paths below it. Unlike fs.ValidPath it accepts names that are not UTF-8.
func CheckPath(path string) error {
	if path == "." {
		return nil
	}
	if strings.Count(path, "/") > maxDepth {
		return errTooDeep(path)
	}
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." || name == ".." {
			return fmt.Errorf("%q is not a plain path inside the folder", path)
		}
	}
	return nil
}
