package allocdir

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strconv"
)

// NoteFile holds the runner's note, at the top of the alloc's folder.
const NoteFile = ".caravan"

// noteRoom is what is set aside for the note: one block, which is the least that a file takes anyway.
const noteRoom = 4096

func reserveNote(root *os.Root) error {
	return root.WriteFile(NoteFile, make([]byte, noteRoom), 0o600)
}

// WriteNote replaces the runner's note, which must hold no zero byte. It overwrites room that was set aside
// with the folder, so it works on a full disk. The note survives the agent, but perhaps not a power cut.
func (d Dir) WriteNote(note []byte) error {
	return d.within(func(root *os.Root) error {
		file, err := root.OpenFile(NoteFile, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		_, err = file.Write(append(note[:len(note):len(note)], 0))
		return errors.Join(err, file.Close())
	})
}

// ReadNote returns what WriteNote last wrote, which is empty at first.
func (d Dir) ReadNote() (note []byte, err error) {
	err = d.within(func(root *os.Root) error {
		note, err = root.ReadFile(NoteFile)
		return err
	})
	note, _, _ = bytes.Cut(note, []byte{0})
	return note, err
}

const digestPrefix = NoteFile + ".template-"

// TemplateDigest returns the path of the file that says which values a task's template was last rendered from.
func TemplateDigest(allocDir, task string, index int) string {
	return filepath.Join(allocDir, digestPrefix+strconv.Itoa(index)+"-"+task)
}
