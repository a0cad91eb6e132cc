package archive

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
)

var errTruncated = errors.New("the tar is truncated")

// decompress returns the tar in r, which may be compressed with gzip.
func decompress(r io.Reader) (io.Reader, error) {
	in := bufio.NewReaderSize(r, bufferSize)
	start, err := in.Peek(10)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if len(start) == 0 {
		return nil, errors.New("the input is empty, and so is not a tar")
	}
	// These are long enough not to be how the name of a tar's first member begins.
	for format, magic := range map[string]string{"zstd": "\x28\xb5\x2f\xfd", "xz": "\xfd7zXZ\x00", "bzip2": "1AY&SY", "zip": "PK\x03\x04"} {
		if bytes.Contains(start, []byte(magic)) {
			return nil, fmt.Errorf("the input is in %s format; only a tar, plain or with gzip, can be imported", format)
		}
	}
	if !bytes.HasPrefix(start, []byte("\x1f\x8b\x08")) {
		return in, nil
	}
	return gzip.NewReader(in)
}

// endlessReader fails where its input ends. A whole tar ends in a marker, past which archive/tar does not read, but
// that package takes input that stops between two members for a whole tar too.
type endlessReader struct{ r io.Reader }

func (r endlessReader) Read(p []byte) (int, error) {
	n, err := r.r.Read(p)
	switch {
	case !errors.Is(err, io.EOF):
		return n, err
	case n > 0:
		return n, nil
	default:
		return 0, errTruncated
	}
}

// checkPadding reads what follows the end marker, which also has gzip verify its checksum. Anything but zeros there
// means that the marker was none: damage has zeroed a header, or two tars were joined.
func checkPadding(r io.Reader, buf []byte) error {
	for {
		n, err := r.Read(buf)
		if !allZeros(buf[:n]) {
			return errors.New("the tar is damaged, or is two tars in a row: data follows its end marker")
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func allZeros(p []byte) bool {
	return len(p) == 0 || p[0] == 0 && bytes.Equal(p[1:], p[:len(p)-1])
}

// contextReader stops at the first read after its context has ended.
type contextReader struct {
	ctx context.Context
	r   io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	return r.r.Read(p)
}
