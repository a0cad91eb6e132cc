package rawexec

import (
	"fmt"
	"os"
	"path/filepath"

	"caravan/drivers/process"
)

// findProgram looks for a command in the task's local/, then in its folder, then on the host.
func findProgram(allocDir, task, command string, env []string) (string, error) {
	taskDir := filepath.Join(allocDir, task)
	candidates := []string{filepath.Join(taskDir, "local", command), filepath.Join(taskDir, command)}
	if filepath.IsAbs(command) {
		candidates = append(candidates, command)
	}
	path, mode := process.FindProgram(command, candidates, taskDir, env)
	if path == "" {
		return "", fmt.Errorf("command %q was not found in the task's folder, its local/ or on this node's PATH", command)
	}
	return path, makeExecutable(allocDir, path, mode)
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
