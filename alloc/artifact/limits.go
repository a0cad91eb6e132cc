package artifact

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// checkSize holds what is under dir to the limits. It also opens each folder up to its owner, who has to empty it.
func (f *fetch) checkSize(dir string) error {
	var bytes int64
	files := -1 // dir itself does not count
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		switch {
		case errors.Is(err, fs.ErrNotExist): // git is still at work
			return nil
		case err != nil:
			return err
		case !info.IsDir():
			bytes += info.Size()
		case info.Mode()&0o700 != 0o700:
			err = os.Chmod(path, info.Mode()|0o700)
		}
		files++
		if files > f.limits.Files {
			return f.tooMany()
		}
		if bytes > f.limits.Bytes {
			return f.tooLarge()
		}
		return err
	})
}

func (f *fetch) tooLarge() error {
	return finalf("it is larger than the node's limit of %d bytes", f.limits.Bytes)
}

func (f *fetch) tooMany() error {
	return finalf("it holds more than the node's limit of %d files", f.limits.Files)
}
