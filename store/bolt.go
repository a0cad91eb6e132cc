package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"golang.org/x/sys/unix"
)

// Format is the version of the layout of state.db. A file of a higher version is refused.
const Format = 1

// The file has one bucket of entries, each value followed by a checksum, and one that holds the format and the
// sum of all the checksums. bbolt checks none of its data pages, so these are what notice damage.
const (
	entriesBucket = "entries"
	metaBucket    = "meta"
	formatKey     = "format"
	sumKey        = "sum"
)

// headroom is how much room is held on the disk past the end of the data. It lets a node go on recording stops and
// exits when something else has filled the disk.
const headroom = 1 << 20

// Bolt is a Disk in a bbolt file.
type Bolt struct {
	path string
	db   *bbolt.DB
	sum  uint32

	file     *os.File // the one that db holds
	reserved int64    // how much of the file has blocks on the disk
}

// NewBolt returns the disk at a path. Load opens or creates the file.
func NewBolt(path string) *Bolt { return &Bolt{path: path} }

// damageError is a fault in the file's contents, rather than in getting at them.
type damageError struct{ error }

// Load implements Disk. A damaged file is renamed, never deleted.
func (b *Bolt) Load() (entries []Entry, damage string, err error) {
	err = b.read(&entries)
	if _, damaged := errors.AsType[damageError](err); !damaged {
		if err != nil {
			return nil, "", errors.Join(fmt.Errorf("%s: %w", b.path, err), b.Close())
		}
		// The first commit may be a while in coming, and the disk may fill before it.
		return entries, "", b.db.View(func(tx *bbolt.Tx) error {
			b.reserve(tx.Size())
			return nil
		})
	}
	aside := b.path + ".damaged-" + time.Now().UTC().Format("20060102T150405.000")
	damage = fmt.Sprintf("%s was damaged (%v) and was set aside as %s", filepath.Base(b.path), err, filepath.Base(aside))
	if err := errors.Join(b.Close(), os.Rename(b.path, aside)); err != nil {
		return nil, "", fmt.Errorf("cannot set the damaged %s aside: %w", b.path, err)
	}
	b.sum = 0
	return entries, damage, b.open()
}

func (b *Bolt) open() (err error) {
	b.db, err = bbolt.Open(b.path, 0o600, &bbolt.Options{
		Timeout: time.Second, FreelistType: bbolt.FreelistMapType, NoStatistics: true,
		OpenFile: func(path string, flags int, mode fs.FileMode) (_ *os.File, err error) {
			b.file, err = os.OpenFile(path, flags, mode)
			return b.file, err
		},
	})
	b.reserved = 0
	return err
}

// reserve tops the headroom up when half of it is gone. If the disk has no room for that, or its filesystem cannot
// do it, the next commit tries again.
func (b *Bolt) reserve(used int64) {
	if b.reserved < used+headroom/2 && unix.Fallocate(int(b.file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, used+headroom) == nil {
		b.reserved = used + headroom
	}
}

// read appends the sound entries, even if it then finds damage.
func (b *Bolt) read(entries *[]Entry) (err error) {
	// bbolt trusts its file: a bad page makes it panic, and a missing one faults.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = damageError{fmt.Errorf("%v", fault)}
		}
	}()
	if info, err := os.Stat(b.path); err == nil && info.Size() == 0 {
		return damageError{errors.New("it is empty")}
	}
	if err := b.open(); err != nil {
		_, isPathError := errors.AsType[*fs.PathError](err)
		_, isErrno := errors.AsType[syscall.Errno](err)
		if isPathError || isErrno || errors.Is(err, bolterrors.ErrTimeout) {
			return err
		}
		return damageError{err}
	}
	return b.db.View(func(tx *bbolt.Tx) error { return b.readEntries(tx, entries) })
}

func (b *Bolt) readEntries(tx *bbolt.Tx, entries *[]Entry) error {
	if first, _ := tx.Cursor().First(); first == nil {
		return nil
	}
	meta, bucket := tx.Bucket([]byte(metaBucket)), tx.Bucket([]byte(entriesBucket))
	if meta == nil {
		return damageError{errors.New("it has no format version")}
	}
	switch format, err := strconv.Atoi(string(meta.Get([]byte(formatKey)))); {
	case err == nil && format > Format:
		return fmt.Errorf("it has format %d, and this release reads up to %d: run the newer release that wrote it", format, Format)
	case err != nil || bucket == nil:
		return damageError{errors.New("its header is unreadable")}
	}
	cursor, size := bucket.Cursor(), tx.Size()
	for key, stored := cursor.First(); key != nil; key, stored = cursor.Next() {
		size -= int64(len(key) + len(stored) + 1)
		if size < 0 {
			return damageError{errors.New("its pages overlap")}
		}
		if value, sum := splitChecksum(stored); len(key) > 0 && sum == checksum(key, value) {
			*entries = append(*entries, Entry{bytes.Clone(key), bytes.Clone(value)})
			b.sum += sum
		}
	}
	if _, sum := splitChecksum(meta.Get([]byte(sumKey))); sum != b.sum {
		return damageError{errors.New("records are missing or changed")}
	}
	return nil
}

// Commit implements Disk.
func (b *Bolt) Commit(changes []Entry) error {
	// bbolt inserts into a sorted slice per page, so keys in order cost far less.
	slices.SortFunc(changes, func(x, y Entry) int { return bytes.Compare(x.Key, y.Key) })
	sum := b.sum
	err := b.db.Update(func(tx *bbolt.Tx) error {
		b.reserve(tx.Size())
		bucket, err := tx.CreateBucketIfNotExists([]byte(entriesBucket))
		if err != nil {
			return err
		}
		for _, change := range changes {
			_, old := splitChecksum(bucket.Get(change.Key))
			sum -= old
			if change.Value == nil {
				err = bucket.Delete(change.Key)
			} else {
				fresh := checksum(change.Key, change.Value)
				sum += fresh
				err = bucket.Put(change.Key, binary.BigEndian.AppendUint32(change.Value, fresh))
			}
			if err != nil {
				return err
			}
		}
		meta, err := tx.CreateBucketIfNotExists([]byte(metaBucket))
		if err != nil {
			return err
		}
		return errors.Join(
			meta.Put([]byte(formatKey), []byte(strconv.Itoa(Format))),
			meta.Put([]byte(sumKey), binary.BigEndian.AppendUint32(nil, sum)),
		)
	})
	if err == nil {
		b.sum = sum
	}
	return err
}

// Close implements Disk.
func (b *Bolt) Close() error {
	db := b.db
	b.db = nil
	if db == nil {
		return nil
	}
	return db.Close()
}

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, value)
}

func splitChecksum(stored []byte) (value []byte, sum uint32) {
	at := len(stored) - crc32.Size
	if at < 0 {
		return nil, 0
	}
	return stored[:at], binary.BigEndian.Uint32(stored[at:])
}
