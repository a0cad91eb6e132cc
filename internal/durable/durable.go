// Package durable writes files that a crash or a power cut leaves either whole or as they were.
package durable

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Replace puts a file at a path, in place of any that is there, and returns its size once it is on disk. It is never
// open to more users than mode allows.
func Replace(path string, content io.Reader, mode fs.FileMode) (size int64, err error) {
	dir := filepath.Dir(path)
	draft, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*")
	if err != nil {
		return 0, err
	}
	size, err = io.Copy(draft, content)
	err = errors.Join(err, draft.Chmod(mode), draft.Sync(), draft.Close())
	if err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return 0, errors.Join(err, os.Remove(draft.Name()))
	}
	folder, err := os.Open(dir)
	if err != nil {
		return 0, err
	}
	return size, errors.Join(folder.Sync(), folder.Close())
}
