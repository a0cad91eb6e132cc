package treetest

import (
	"encoding/binary"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Editor changes a tree at random, as a task might. It draws from few names, so that edits often meet.
type Editor struct {
	root string
	rand *rand.Rand
	data *rand.ChaCha8
}

// NewEditor returns an editor whose choices follow from seed.
func NewEditor(root string, seed uint64) *Editor {
	var key [32]byte
	binary.BigEndian.PutUint64(key[:], seed)
	data := rand.NewChaCha8(key)
	return &Editor{root, rand.New(data), data}
}

// Edit tries n edits. Many cannot be made, such as a hard link to a folder, or a device without root, and are skipped.
func (e *Editor) Edit(n int) {
	for range n {
		_ = e.edit()
	}
}

func (e *Editor) edit() error {
	switch e.rand.IntN(20) {
	case 0, 1:
		return os.Mkdir(e.freePath(), 0o755)
	case 2, 3, 4:
		return os.WriteFile(e.freePath(), e.bytes(), 0o644)
	case 5:
		return os.Symlink(oneOf(e, "a", "../b", "nowhere/\xff", strings.Repeat("long/", 40)), e.freePath())
	case 6:
		kind := oneOf[uint32](e, unix.S_IFIFO, unix.S_IFSOCK, unix.S_IFCHR)
		return unix.Mknod(e.freePath(), kind|0o640, int(unix.Mkdev(1, 3)))
	case 7, 8, 9:
		return os.Link(e.pick(isNotDir), e.freePath())
	case 10:
		return unix.Rename(e.pick(isAny), e.freePath())
	case 11:
		e.freePath()
		return nil
	case 12, 13, 14, 15:
		return e.editContents()
	case 16:
		return unix.Chmod(e.pick(isPlain), oneOf[uint32](e, 0o700, 0o755, 0o4755, 0o2770, 0o1777))
	case 17:
		return os.Lchown(e.pick(isAny), oneOf(e, 0, 999, 3_000_000), oneOf(e, 0, 70))
	case 18:
		return os.Chtimes(e.pick(isPlain), time.Time{}, time.Unix(e.rand.Int64N(2e9)-1e8, e.rand.Int64N(1e9)))
	default:
		return e.editXattr()
	}
}

// editContents puts the modification time back, so that only the change time can give the edit away.
func (e *Editor) editContents() error {
	file, err := os.OpenFile(e.pick(fs.FileMode.IsRegular), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	offset := e.rand.Int64N(info.Size() + 1)
	switch e.rand.IntN(5) {
	case 0:
		err = file.Truncate(offset * 2)
	case 1:
		err = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, 1+e.rand.Int64N(100_000))
	case 2:
		_, err = file.WriteAt(e.bytes(), offset+e.rand.Int64N(100_000))
	default:
		data := e.bytes()
		_, err = file.WriteAt(data[:min(int64(len(data)), info.Size()-offset)], offset)
	}
	if err != nil {
		return err
	}
	return os.Chtimes(file.Name(), time.Time{}, info.ModTime())
}

// These are in the kernel's own formats.
const (
	// acl is u::rwx,u:999:r--,g::r-x,m::r-x,o::---.
	acl = "\x02\x00\x00\x00" + "\x01\x00\x07\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\xe7\x03\x00\x00" +
		"\x04\x00\x05\x00\xff\xff\xff\xff" + "\x10\x00\x05\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"
	// capability is cap_net_bind_service=ep.
	capability = "\x01\x00\x00\x02\x00\x04\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
)

func (e *Editor) editXattr() error {
	attribute := oneOf(e,
		[2]string{"user.note", "one"}, [2]string{"user.note", "\x00\xff\n"}, [2]string{"user.empty=%", ""},
		[2]string{"trusted.note", "t"}, [2]string{"security.capability", capability},
		[2]string{"system.posix_acl_access", acl}, [2]string{"system.posix_acl_default", acl})
	if e.rand.IntN(4) == 0 {
		return unix.Lremovexattr(e.pick(isAny), attribute[0])
	}
	return unix.Lsetxattr(e.pick(isAny), attribute[0], []byte(attribute[1]), 0)
}

func (e *Editor) bytes() []byte {
	data := make([]byte, e.rand.IntN(oneOf(e, 1, 100, 40_000, 600_000)))
	_, _ = e.data.Read(data) // It cannot fail.
	return data
}

// freePath returns a path in the tree, and removes what was there.
func (e *Editor) freePath() string {
	path := filepath.Join(e.pick(fs.FileMode.IsDir), oneOf(e, "a", "b", "c", "d", "e f", "-g", "h\xff\n", strings.Repeat("é", 60)))
	_ = os.RemoveAll(path) // If it stays, the edit fails.
	return path
}

// pick returns a file of a wanted type, or the root if there is none.
func (e *Editor) pick(wanted func(fs.FileMode) bool) string {
	var found []string
	_ = filepath.WalkDir(e.root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && wanted(entry.Type()) {
			found = append(found, path)
		}
		return nil
	})
	if found == nil {
		return e.root
	}
	return oneOf(e, found...)
}

func isAny(fs.FileMode) bool         { return true }
func isNotDir(mode fs.FileMode) bool { return !mode.IsDir() }
func isPlain(mode fs.FileMode) bool  { return mode.IsDir() || mode.IsRegular() }

func oneOf[T any](e *Editor, choices ...T) T { return choices[e.rand.IntN(len(choices))] }
