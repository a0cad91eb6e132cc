// Package confine resolves the paths that a job gives for a task's files, such as the destination of a
// template, to the two folders that are the task's to use: its own, and the one that its group shares.
package confine

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// shared is the folder of an alloc that all its tasks may use.
const shared = "alloc"

// Task locates a task's folder.
type Task struct {
	AllocDir string // absolute
	Name     string
}

// Open returns the folder that holds path, and the path within it. No link leads out of that folder.
// The caller closes it.
//
// A relative path starts at the task's folder. An absolute one is either a host path inside the alloc, or is
// read as a container would see it, so that ${NOMAD_TASK_DIR} and its like work with every driver.
func (t Task) Open(path string) (*os.Root, string, error) {
	folder, rest, err := t.locate(path)
	if err != nil {
		return nil, "", err
	}
	alloc, err := os.OpenRoot(t.AllocDir)
	if err != nil {
		return nil, "", err
	}
	defer alloc.Close()
	root, err := alloc.OpenRoot(folder)
	return root, rest, err
}

// Check returns the error that Open would give a path, as far as that is known before the task is placed.
// For a file, it also refuses the folders that every task has.
func Check(task, path string, isFile bool) error {
	if strings.Contains(path, "${") {
		return nil
	}
	folder, rest, err := Task{Name: task}.locate(path)
	made := []string{".", "local", "secrets", "tmp"}
	if folder == shared {
		made = []string{".", "data", "logs", "tmp"}
	}
	if err == nil && isFile && slices.Contains(made, rest) {
		return fmt.Errorf("%q is a folder: add the name of the file", path)
	}
	return err
}

// locate returns the folder of the alloc that holds path, and the path within it.
func (t Task) locate(path string) (folder, rest string, err error) {
	folder, rest, _ = strings.Cut(t.inAlloc(path), "/")
	if folder != t.Name && folder != shared {
		return "", "", fmt.Errorf("%q is outside the task's folder and the shared alloc folder: use a path such as local/NAME", path)
	}
	return folder, filepath.Clean(rest), nil
}

// inAlloc returns the path, cleaned and relative to the alloc's folder.
func (t Task) inAlloc(path string) string {
	if rest, ok := strings.CutPrefix(path, filepath.Clean(t.AllocDir)+"/"); ok {
		return filepath.Clean(rest)
	}
	if strings.HasPrefix(path+"/", "/"+shared+"/") {
		return filepath.Clean(path[1:])
	}
	return filepath.Join(t.Name, path)
}
