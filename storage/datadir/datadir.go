// Package datadir keeps a node's copies of data on its disk, apart from its state, so that neither depends on the other.
//
//	ID/copy.json   what the copy is: a [model.Copy]
//	ID/copy.next   room for the next version of that
//	ID/files/      the data of a volume, or of a sticky disk while no alloc has it
//
// A copy of data that lies elsewhere, such as a host path, has only the first two.
package datadir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"caravan/model"
)

const (
	manifestFile = "copy.json"
	nextFile     = "copy.next"
	filesFolder  = "files"
	// blockSize is what a manifest is padded to, so that a later one nearly always fits in the same room.
	blockSize = 4096
)

// Dir is the folder that holds all copies of one node. It is made with the first of them.
type Dir string

// Folder returns the folder that holds all of one copy.
func (d Dir) Folder(id model.CopyID) string { return filepath.Join(string(d), string(id)) }

// Files returns the folder that holds a copy's data.
func (d Dir) Files(id model.CopyID) string { return filepath.Join(d.Folder(id), filesFolder) }

// Load reads every copy. One that cannot be read is left as it is, and named in the error.
func (d Dir) Load() (copies []*model.Copy, err error) {
	entries, err := os.ReadDir(string(d))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		c := new(model.Copy)
		text, failure := os.ReadFile(filepath.Join(string(d), entry.Name(), manifestFile))
		if failure == nil {
			failure = json.Unmarshal(text, c)
		}
		switch {
		case failure == nil && string(c.ID) == entry.Name():
			copies = append(copies, c)
		case errors.Is(failure, fs.ErrNotExist) && !d.HasFiles(model.CopyID(entry.Name())):
			// It was being made or deleted, and holds no data.
		default:
			err = errors.Join(err, fmt.Errorf("cannot tell whose data %s holds: %w", filepath.Join(string(d), entry.Name()), failure))
		}
	}
	return copies, err
}

// HasFiles reports whether a copy has a folder of data.
func (d Dir) HasFiles(id model.CopyID) bool {
	_, err := os.Lstat(d.Files(id))
	return err == nil
}

// Save writes what a copy is. When it returns that is on disk, and a crash leaves either all of it or none.
//
// It overwrites room that was set aside with the copy, and then swaps two names. So a node whose disk is full can
// still give a copy up, which is just when people drain it.
func (d Dir) Save(c *model.Copy) error {
	text, err := json.MarshalIndent(c, "", "  ")
	if err != nil {
		return err
	}
	text = append(text, bytes.Repeat([]byte(" "), blockSize-len(text)%blockSize)...)
	folder := d.Folder(c.ID)
	manifest, next := filepath.Join(folder, manifestFile), filepath.Join(folder, nextFile)
	if _, err := os.Lstat(manifest); errors.Is(err, fs.ErrNotExist) {
		return d.create(c, text)
	}
	if err := overwrite(next, text); err != nil {
		return err
	}
	if err := unix.Renameat2(unix.AT_FDCWD, next, unix.AT_FDCWD, manifest, unix.RENAME_EXCHANGE); err != nil {
		return &os.LinkError{Op: "swap", Old: next, New: manifest, Err: err}
	}
	return sync(folder)
}

func (d Dir) create(c *model.Copy, text []byte) error {
	// A sticky disk's folders may be open to all, as containers need. A volume has a mode of its own.
	mode := fs.FileMode(0o700)
	if c.Volume != nil {
		mode = 0o711
	}
	folder := d.Folder(c.ID)
	if err := errors.Join(os.MkdirAll(string(d), 0o711), os.MkdirAll(folder, mode)); err != nil {
		return err
	}
	manifest, next := filepath.Join(folder, manifestFile), filepath.Join(folder, nextFile)
	if err := overwrite(next, text); err != nil {
		return err
	}
	if err := os.Rename(next, manifest); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(next, text, 0o600), sync(folder, string(d), filepath.Dir(string(d))))
}

// MakeFiles makes the empty folder of a volume, which Save then puts on disk. An owner of -1 leaves it the agent's.
func (d Dir) MakeFiles(id model.CopyID, mode fs.FileMode, uid, gid int) error {
	if err := os.MkdirAll(d.Files(id), 0o711); err != nil {
		return err
	}
	return errors.Join(os.Chown(d.Files(id), uid, gid), os.Chmod(d.Files(id), mode))
}

// Disown makes a copy's folder mere garbage, and returns it.
func (d Dir) Disown(id model.CopyID) (folder string, err error) {
	err = os.Remove(filepath.Join(d.Folder(id), manifestFile))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return d.Folder(id), err
}

func overwrite(path string, text []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Truncate(int64(len(text))), file.Sync(), file.Close())
}

// sync puts the names in some folders on disk.
func sync(folders ...string) error {
	for _, path := range folders {
		folder, err := os.Open(path)
		if err != nil {
			return err
		}
		if err := errors.Join(folder.Sync(), folder.Close()); err != nil {
			return err
		}
	}
	return nil
}
