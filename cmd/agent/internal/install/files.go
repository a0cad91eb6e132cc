package install

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"caravan/internal/durable"
)

// file returns the steps that give a file some content: none if it has it. The file is replaced in one move, so
// that a running program is left alone and a power cut leaves the old content or the new.
func file(path string, content []byte, mode fs.FileMode) plan {
	old, err := os.ReadFile(path)
	if err == nil && bytes.Equal(old, content) {
		return nil
	}
	verb, undo := "Write ", func(context.Context) error { return removeIfThere(path) }
	if exists(path) {
		verb, undo = "Replace ", restorer(path)
	}
	return plan{{
		what: verb + path, undo: undo, tidy: func() error { return removeIfThere(backup(path)) },
		do: func(context.Context) error {
			if err := keepBackup(path); err != nil {
				return err
			}
			_, err := durable.Replace(path, bytes.NewReader(content), mode)
			return err
		},
	}}
}

// removal returns the steps that remove a file: none if it is not there.
func removal(path string) plan {
	if !exists(path) {
		return nil
	}
	return plan{{
		what: "Remove " + path, undo: restorer(path), tidy: func() error { return removeIfThere(backup(path)) },
		do: func(context.Context) error { return os.Rename(path, backup(path)) },
	}}
}

// folder returns the steps that make a folder and those above it: none if it is there. The umask has no say.
func folder(path string, mode fs.FileMode) plan {
	if exists(path) {
		return nil
	}
	return append(folder(filepath.Dir(path), 0o755), step{
		what: "Make " + path,
		do:   func(context.Context) error { return errors.Join(os.MkdirAll(path, mode), os.Chmod(path, mode)) },
		undo: func(context.Context) error { return os.RemoveAll(path) },
	})
}

// dataFolder returns the steps that make the data folder, or let tasks that run as other users pass through it.
func dataFolder(path string) plan {
	const passable = 0o711
	info, err := os.Stat(path)
	if err != nil {
		return folder(path, passable)
	}
	if info.Mode()&passable == passable {
		return nil
	}
	return plan{{
		what: fmt.Sprintf("Let other users pass through %s", path),
		do:   func(context.Context) error { return os.Chmod(path, info.Mode()|passable) },
		undo: func(context.Context) error { return os.Chmod(path, info.Mode()) },
	}}
}

// backup names a file's old version, which is kept until the whole plan has succeeded.
func backup(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".old")
}

func keepBackup(path string) error {
	if err := removeIfThere(backup(path)); err != nil || !exists(path) {
		return err
	}
	return os.Link(path, backup(path))
}

func restorer(path string) func(context.Context) error {
	return func(context.Context) error {
		if !exists(backup(path)) {
			return nil // the step never got so far
		}
		// Between two links to one file, a rename does nothing.
		return errors.Join(os.Rename(backup(path), path), removeIfThere(backup(path)))
	}
}

func removeIfThere(path string) error {
	if !exists(path) {
		return nil
	}
	return os.Remove(path)
}
