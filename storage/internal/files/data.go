package files

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

// ReadData passes the first size bytes of the file to use, in order, and leaves out the holes. No piece crosses a
// multiple of len(buf). It stops early if the file has shrunk.
func (f File) ReadData(size int64, buf []byte, use func(offset int64, data []byte) error) error {
	step := int64(len(buf))
	for offset := int64(0); offset < size; {
		start, err := f.Seek(offset, unix.SEEK_DATA)
		var end int64
		if err == nil {
			end, err = f.Seek(start, unix.SEEK_HOLE)
		}
		if errors.Is(err, unix.ENXIO) {
			return nil // No data is left.
		}
		if err != nil {
			return err
		}
		for offset = start; offset < min(end, size); {
			n, readErr := f.ReadAt(buf[:min(end-offset, size-offset, step-offset%step)], offset)
			if readErr != nil && !errors.Is(readErr, io.EOF) {
				return readErr
			}
			if n == 0 {
				return nil
			}
			if err := use(offset, buf[:n]); err != nil {
				return err
			}
			offset += int64(n)
		}
	}
	return nil
}

// DropCache makes the next read of the file come from the disk, except for pages that are still to be written there.
func (f File) DropCache() error {
	return pathError("drop the cache of", f.Name(), unix.Fadvise(f.fd, 0, 0, unix.FADV_DONTNEED))
}

// Resize cuts the file to size, or extends it with a hole. It leaves a file of that size untouched.
func (f File) Resize(size int64) error {
	info, err := f.Info()
	if err != nil || info.Size == size {
		return err
	}
	return f.Truncate(size)
}
