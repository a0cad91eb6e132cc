package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// Format is the version of the layout of state.db. A file of a higher version is refused. The number has no
// checksum, so one that is a single bit away (3, 5 or 9) is taken for damage, and a later release must skip it.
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

// Load implements Disk. A damaged file is renamed, never deleted.
func (b *Bolt) Load() (entries []Entry, damage string, err error) {
	entries, fault, err := b.read()
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", b.path, err)
	}
	if fault != nil {
		aside := b.path + ".damaged-" + time.Now().UTC().Format("20060102T150405.000")
		damage = fmt.Sprintf("%s was damaged (%v) and was set aside as %s", filepath.Base(b.path), fault, filepath.Base(aside))
		if err := os.Rename(b.path, aside); err != nil {
			return nil, "", fmt.Errorf("cannot set the damaged %s aside: %w", b.path, err)
		}
		b.sum = 0
	}
	if err := b.open(); err != nil {
		return nil, "", fmt.Errorf("%s: %w", b.path, err)
	}
	// The first commit may be a while in coming, and the disk may fill before it.
	return entries, damage, b.db.View(func(tx *bbolt.Tx) error {
		b.reserve(tx.Size())
		return nil
	})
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

// read returns the entries that are sound, and what is wrong with the file's contents, if anything. The error is for
// a file that cannot be got at, or must not be touched.
func (b *Bolt) read() (entries []Entry, damage, err error) {
	file, err := os.Open(b.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	// A file that is being written would look damaged. bbolt takes the same lock.
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, nil, fmt.Errorf("cannot lock it, as when another process has it open: %w", err)
	}
	info, err := file.Stat()
	if err != nil {
		return nil, nil, err
	}
	content := readBoltFile(file, info.Size())
	meta := map[string][]byte{}
	for _, entry := range content.buckets[metaBucket] {
		meta[string(entry.Key)] = entry.Value
	}
	format, _ := strconv.ParseUint(string(meta[formatKey]), 10, 64)
	if format > Format && bits.OnesCount64(format^Format) > 1 {
		return nil, nil, fmt.Errorf("it has format %d, and this release reads up to %d: run the newer release that wrote it", format, Format)
	}

	// The checksums tell entries from all else, also where the name of their bucket is damaged.
	b.sum = 0
	for _, bucket := range content.buckets {
		for _, entry := range bucket {
			if value, sum := splitChecksum(entry.Value); len(entry.Key) > 0 && sum == checksum(entry.Key, value) {
				entries = append(entries, Entry{entry.Key, value})
				b.sum += sum
			}
		}
	}
	_, sum := splitChecksum(meta[sumKey])
	switch {
	case content.damage != nil || !content.written:
		return entries, content.damage, nil
	case format != Format || len(content.buckets) != 2 || len(meta) != 2:
		return entries, errors.New("its format version is unreadable"), nil
	case sum != b.sum || len(entries) != len(content.buckets[entriesBucket]):
		return entries, errors.New("records are missing or changed"), nil
	}
	return entries, nil, nil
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
