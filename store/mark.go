package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"caravan/model"
)

// MarkFile is a [WriteMark] in a file that exists only in memory. It is in no backup, and a power cut removes it
// rather than leaving it out of date. Setting it costs no I/O.
type MarkFile struct{ file *os.File }

// OpenMarkFile opens or creates the file, and takes it for this process.
func OpenMarkFile(path string) (*MarkFile, error) {
	dir := filepath.Dir(path)
	var filesystem unix.Statfs_t
	if err := errors.Join(os.MkdirAll(dir, 0o700), unix.Statfs(dir, &filesystem)); err != nil {
		return nil, err
	}
	if filesystem.Type != unix.TMPFS_MAGIC {
		return nil, fmt.Errorf("%s is not on a tmpfs", dir)
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	// An agent on a copy of the data folder must not write under the same name as the original.
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot lock %s: %w", path, err), file.Close())
	}
	return &MarkFile{file}, nil
}

// Latest implements WriteMark.
func (m *MarkFile) Latest() Dot {
	var data [16]byte
	if _, err := m.file.ReadAt(data[:], 0); err != nil {
		return Dot{}
	}
	return Dot{Writer(binary.BigEndian.Uint64(data[:])), model.Index(binary.BigEndian.Uint64(data[8:]))}
}

// Set implements WriteMark. On a tmpfs only the first write to the file needs room, so one that fails leaves it empty,
// and never out of date.
func (m *MarkFile) Set(latest Dot) {
	var data [16]byte
	binary.BigEndian.PutUint64(data[:], uint64(latest.Writer))
	binary.BigEndian.PutUint64(data[8:], uint64(latest.Index))
	m.file.WriteAt(data[:], 0) //nolint:errcheck // The next start is then a new writer.
}

// Close lets another process take the file.
func (m *MarkFile) Close() error { return m.file.Close() }
