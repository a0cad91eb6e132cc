package artifact

import (
	"compress/bzip2"
	"compress/gzip"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// formats lists the endings of what can be unpacked. One that ends like another comes before it.
func formats() []string {
	return []string{"zip", "tar", "tar.gz", "tar.bz2", "tar.xz", "tar.zst", "tgz", "tbz2", "txz", "tzst", "gz", "bz2", "xz", "zst"}
}

// archiveFormat returns the format that the option names or the URL's ending implies, or "" for none.
func archiveFormat(option, path string) (string, error) {
	if slices.Contains(formats(), option) {
		return option, nil
	}
	if detect, err := strconv.ParseBool(option); err == nil && !detect {
		return "", nil
	} else if err != nil && option != "" {
		return "", fmt.Errorf("the option archive is %q, but must be false or one of %s", option, strings.Join(formats(), ", "))
	}
	for _, format := range formats() {
		if strings.HasSuffix(path, "."+format) {
			return format, nil
		}
	}
	return "", nil
}

// holdsMany tells an archive from a single file, compressed or not.
func holdsMany(format string) bool { return format == "zip" || strings.HasPrefix(format, "t") }

// decompress undoes the compression of a tar or a single file.
func decompress(format string, packed io.Reader) (io.Reader, error) {
	switch {
	case strings.HasSuffix(format, "gz"):
		return gzip.NewReader(packed)
	case strings.HasSuffix(format, "bz2"):
		return bzip2.NewReader(packed), nil
	case strings.HasSuffix(format, "xz"):
		return xz.NewReader(packed)
	case strings.HasSuffix(format, "zst"):
		return zstd.NewReader(packed, zstd.WithDecoderConcurrency(1)) // which starts no goroutine, and so needs no Close
	default:
		return packed, nil
	}
}
