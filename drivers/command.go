package drivers

import (
	"errors"
	"fmt"
	"path/filepath"
)

// CheckCommand judges the settings command and work_dir, of a driver that runs a program of the node.
func CheckCommand(command, workDir string) error {
	var errs []error
	if command == "" {
		errs = append(errs, errors.New("config.command is required: name the program to run"))
	}
	if workDir != "" && !filepath.IsAbs(workDir) {
		errs = append(errs, fmt.Errorf("config.work_dir must be an absolute path, not %q", workDir))
	}
	return errors.Join(errs...)
}
