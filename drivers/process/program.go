package process

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
)

// DefaultPath is searched when an environment has no PATH.
const DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// FindProgram returns the first of the candidates that is a file, executable or not. Failing that, it looks for a bare
// command on the environment's PATH, whose relative entries start at dir. The path is empty if there is no such program.
func FindProgram(command string, candidates []string, dir string, env []string) (path string, mode os.FileMode) {
	for _, path := range candidates {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return path, info.Mode()
		}
	}
	if strings.Contains(command, "/") {
		return "", 0
	}
	for _, entry := range filepath.SplitList(cmp.Or(EnvValue(env, "PATH"), DefaultPath)) {
		path := filepath.Join(entry, command)
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path, info.Mode()
		}
	}
	return "", 0
}
