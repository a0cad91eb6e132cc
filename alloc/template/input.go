package template

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"caravan/alloc/confine"
)

// settleTime passes between a change in a folder and the next look at a file in it. A writer has then most likely
// finished, and a log beside the file does not have it read again for each line.
const settleTime = time.Second

// file is the function of that name. A file that a running task has removed counts as missing, like a variable.
func (r *rendering) file(path string) (string, error) {
	type answer struct {
		Content []byte
		err     error
	}
	var watchErr error
	task := r.task // the look outlives the rendering, and must not keep it in memory
	found := follow(r.reads, Topic{kind: oneFile, name: path}, func() (stop func()) {
		stop, watchErr = r.task.watchFolderOf(path, r.reads.touched)
		return stop
	}, func() answer {
		content, _, err := task.readFile(path)
		return answer{content, err}
	})
	if r.when == whileRunning && errors.Is(found.err, fs.ErrNotExist) {
		r.miss("file " + path)
	} else if err := cmp.Or(found.err, watchErr); err != nil {
		return "", refusef("%v", err)
	}
	r.secrets.add(string(found.Content))
	return string(found.Content), nil
}

// watchFolderOf calls touched after changes in the folder that holds a file. Even with an error, stop is not nil.
func (t *Task) watchFolderOf(path string, touched func()) (stop func(), err error) {
	ctx, cancel := context.WithCancel(context.Background())
	folder, err := t.open(path, filepath.Dir)
	if err != nil {
		return cancel, err
	}
	defer folder.Close()
	changed, unwatch, err := t.Watch(folder)
	if err != nil {
		return cancel, err
	}
	go func() {
		defer unwatch()
		var settled <-chan time.Time
		for {
			select {
			case <-ctx.Done():
				return
			case <-changed:
				if settled == nil {
					settled = time.After(settleTime)
				}
			case <-settled:
				settled = nil
				touched()
			}
		}
	}()
	return cancel, nil
}

func (t *Task) folders() confine.Task { return confine.Task{AllocDir: t.AllocDir, Name: t.Task} }

// open opens the part of a path that pick returns. The task may have put anything there, such as a pipe, which a plain
// open would wait at for ever.
func (t *Task) open(path string, pick func(string) string) (*os.File, error) {
	root, name, err := t.folders().Open(path)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.OpenFile(pick(name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func (t *Task) readFile(path string) ([]byte, fs.FileInfo, error) {
	file, err := t.open(path, filepath.Clean)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxBytes {
		return nil, nil, fmt.Errorf("%s is not a plain file of at most %d MB", path, maxBytes>>20)
	}
	content, err := io.ReadAll(io.LimitReader(file, maxBytes))
	return content, info, err
}
