package artifact

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/hashicorp/go-getter/v2"
)

const umask = 0o022

// archiveFormat returns the format that the option names or the URL's ending implies, or "" for none.
func archiveFormat(option, path string) (string, error) {
	formats := slices.Sorted(maps.Keys(getter.Decompressors))
	if slices.Contains(formats, option) {
		return option, nil
	}
	if detect, err := strconv.ParseBool(option); err == nil && !detect {
		return "", nil
	} else if err != nil && option != "" {
		return "", fmt.Errorf("the option archive is %q, but must be false or one of %s", option, strings.Join(formats, ", "))
	}
	longest := ""
	for _, format := range formats {
		if strings.HasSuffix(path, "."+format) && len(format) > len(longest) {
			longest = format
		}
	}
	return longest, nil
}

// holdsMany tells an archive from a single file, compressed or not.
func holdsMany(format string) bool { return format == "zip" || strings.HasPrefix(format, "t") }

// unpack fills the tree from an archive. If that is one compressed file, it gets the name.
func (f *fetch) unpack(ctx context.Context, archive, format, name string) error {
	// A decompressor takes no context, but it soon stops once it has nothing to read.
	defer context.AfterFunc(ctx, func() { _ = os.Truncate(archive, 0) })()
	// Some of them cut a file short at the limit and say nothing. One more lets checkSize tell.
	decompressor := getter.LimitedDecompressors(f.limits.Files+1, f.limits.Bytes+1)[format]
	var err error
	if holdsMany(format) {
		err = decompressor.Decompress(f.tree(), archive, true, umask)
	} else if err = decompressor.Decompress(filepath.Join(f.tree(), name), archive, false, umask); err == nil {
		err = os.Chmod(filepath.Join(f.tree(), name), 0o666&^umask)
	}
	if err == nil || errors.Is(err, syscall.ENOSPC) {
		return err
	}
	return finalf("unpack it as %s: %w", format, err)
}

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
			return finalf("it holds more than the node's limit of %d files", f.limits.Files)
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
