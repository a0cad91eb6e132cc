package rawexec

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// defaultPath is searched when a task has no PATH.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// findProgram looks for a command in the task's local/, then in its folder, then on the host.
func findProgram(allocDir, task, command string, env []string) (string, error) {
	taskDir := filepath.Join(allocDir, task)
	candidates := []string{filepath.Join(taskDir, "local", command), filepath.Join(taskDir, command)}
	if filepath.IsAbs(command) {
		candidates = append(candidates, command)
	}
	for _, path := range candidates {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return path, makeExecutable(allocDir, path, info.Mode())
		}
	}
	if !strings.Contains(command, "/") {
		for _, dir := range filepath.SplitList(cmp.Or(valueOf(env, "PATH"), defaultPath)) {
			path := filepath.Join(dir, command)
			if !filepath.IsAbs(path) {
				path = filepath.Join(taskDir, path)
			}
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
				return path, nil
			}
		}
	}
	return "", fmt.Errorf("command %q was not found in the task's folder, its local/ or on this node's PATH", command)
}

// makeExecutable lets an artifact or template be run as it arrived. Files outside the alloc stay as they are.
func makeExecutable(allocDir, path string, mode os.FileMode) error {
	inside, err := filepath.Rel(allocDir, path)
	if mode&0o111 != 0 || err != nil || !filepath.IsLocal(inside) {
		return nil
	}
	root, err := os.OpenRoot(allocDir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.Chmod(inside, mode.Perm()|mode&0o444>>2); err != nil {
		return fmt.Errorf("making the command executable: %w", err)
	}
	return nil
}
