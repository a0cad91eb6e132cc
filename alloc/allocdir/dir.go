// Package allocdir keeps the folders of allocs: it makes them, and serves their files.
//
// An alloc's folder is laid out as in Nomad:
//
//	alloc/        shared by the tasks, with data/, logs/ and tmp/
//	TASK/         one for each task, with local/, secrets/ and tmp/
//	.caravan      the runner's note to its future self; the digests of templates and the tasks' credentials are beside it
//
// Tasks can plant links anywhere in their folders, so every access goes through an os.Root.
package allocdir

import (
	"os"
	"path/filepath"

	"caravan/drivers/logs"
	"caravan/model"
)

// The folders of an alloc, relative to its root or to a task's folder.
const (
	Shared  = "alloc"
	Local   = "local"
	Secrets = "secrets"

	dataDir = Shared + "/data"
	logsDir = logs.Dir
)

// Tree is the folder that holds the folders of all allocs of a node.
type Tree struct {
	path    string
	watcher watcher
}

// NewTree returns the tree at an absolute path, which must exist by the time that it is used.
func NewTree(path string) *Tree { return &Tree{path: path} }

// Dir returns the folder of an alloc, whether or not it exists.
func (t *Tree) Dir(id model.AllocID) Dir {
	return Dir{tree: t, path: filepath.Join(t.path, string(id))}
}

// Dir is the folder of one alloc. It holds nothing open.
type Dir struct {
	tree *Tree
	path string
}

// Path returns the folder's path on the host.
func (d Dir) Path() string { return d.path }

// Root opens the folder.
func (d Dir) Root() (*os.Root, error) { return os.OpenRoot(d.path) }

// within calls use with the folder open.
func (d Dir) within(use func(*os.Root) error) error {
	root, err := d.Root()
	if err != nil {
		return err
	}
	defer root.Close()
	return use(root)
}
