package docker

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"caravan/drivers/logs"
	"caravan/internal/retry"
)

const (
	// gatherFor is how long output gathers between two reads, so that a chatty container costs few of them.
	gatherFor = 10 * time.Millisecond
	// fileBookmarkEvery is how many bytes may be decoded a second time after the driver has died.
	fileBookmarkEvery = 4 << 20
	gapNotice         = "\n[caravan: output may be missing here, since Docker rotated its log before it was copied]\n"
)

// fileOutput reads the files of the engine's default log itself. That costs the engine nothing, and is many times as
// fast as the engine can write them, so it keeps up with any container.
type fileOutput struct {
	dir          string // of the engine's log
	bookmarkPath string
	writes       *writeNotifier
	batches      *sync.Pool
	log          *slog.Logger

	file           *os.File // nil until the log has an entry
	at             fileBookmark
	stdout, stderr copiedStream
}

// fileBookmark ties a place in the engine's log to places in the log files. As with a [bookmark], what the files have
// gained since then says exactly how much to pass over after a crash.
type fileBookmark struct {
	Container      string
	Head           []byte // of the engine's file
	Offset         int64
	Stdout, Stderr logPosition
}

// copiedStream is the log files of one stream.
type copiedStream struct {
	files  *logs.Writer
	skip   int64 // bytes still to come that have been copied before
	budget int64 // bytes that may be written before the next bookmark
}

// batch is the memory for one read. Containers share a pool of them, so a quiet one has none.
type batch struct {
	entries        [256 << 10]byte
	stdout, stderr []byte
}

func (d *Driver) newFileOutput(taskDir string, r record) *fileOutput {
	o := &fileOutput{dir: r.EngineLog, bookmarkPath: filepath.Join(taskDir, "output.json"), writes: &d.writes, batches: &d.batches, log: d.log}
	o.stdout.files = logs.NewWriter(r.AllocDir, r.ID.Name, logs.Stdout, r.Logs)
	o.stderr.files = logs.NewWriter(r.AllocDir, r.ID.Name, logs.Stderr, r.Logs)
	if readJSON(o.bookmarkPath, &o.at) == nil && o.at.Container == r.Container {
		o.stdout.skip, o.stderr.skip = o.at.Stdout.bytesAfter(o.stdout.files), o.at.Stderr.bytesAfter(o.stderr.files)
	} else {
		o.at = fileBookmark{Container: r.Container}
	}
	return o
}

func (o *fileOutput) follow(ctx context.Context) {
	for {
		// The watch comes before the read, so that no write falls between them.
		written, stop, watchErr := o.writes.next(o.dir)
		if err := errors.Join(watchErr, o.catchUp(ctx, false)); err != nil {
			stop()
			return
		}
		select {
		case <-written:
		case <-ctx.Done():
		}
		stop()
		if retry.Sleep(ctx, gatherFor) != nil {
			return
		}
	}
}

func (o *fileOutput) drain(ctx context.Context) error {
	if err := o.catchUp(ctx, true); err != nil && ctx.Err() == nil {
		o.log.Warn("the end of a container's output may be missing", "container", o.at.Container, "error", err)
	}
	return ctx.Err()
}

// catchUp copies all that the engine has written, from file to file. If ended is set, it will write no more.
func (o *fileOutput) catchUp(ctx context.Context, ended bool) error {
	for ctx.Err() == nil {
		if o.file != nil && o.isNewest() {
			return o.copyRest(ended)
		}
		moved, err := o.moveOn()
		if err != nil {
			return err
		}
		if !moved {
			return o.copyRest(ended)
		}
	}
	return ctx.Err()
}

func (o *fileOutput) isNewest() bool {
	open, openErr := o.file.Stat()
	named, namedErr := os.Stat(filepath.Join(o.dir, engineLogFile))
	return openErr == nil && namedErr == nil && os.SameFile(open, named)
}

// moveOn opens the file to read next, if there is one: the bookmark's, or else the one after the file that is open,
// which it first copies to its end.
func (o *fileOutput) moveOn() (moved bool, err error) {
	files, err := openEngineFiles(o.dir)
	if err != nil {
		return false, err
	}
	current := files.index(o.at.Head)
	next := current
	if current < 0 {
		next = len(files) - 1
	} else if o.file != nil {
		next = current - 1
	}
	files.closeAllBut(next)
	if next < 0 {
		return false, nil
	}
	if err := o.copyRest(true); err != nil {
		files[next].Close()
		return false, err
	}
	o.file.Close()
	o.file = files[next].File
	if next == current {
		return true, nil
	}
	gap := current < 0 && (o.at.Head != nil || len(files) == engineLogFiles)
	o.at.Head, o.at.Offset = files[next].head, 0
	if gap {
		o.stdout.skip, o.stderr.skip = 0, 0
		o.stdout.write([]byte(gapNotice))
	}
	o.mark() // while the bookmark's file is one that the engine will keep for long
	return true, nil
}

// copyRest copies the open file, if any, to its end. If complete is set, the engine will add nothing to it.
func (o *fileOutput) copyRest(complete bool) error {
	if o.file == nil {
		return nil
	}
	b := o.batches.Get().(*batch)
	defer o.batches.Put(b)
	for {
		n, err := o.file.ReadAt(b.entries[:], o.at.Offset)
		atEnd := errors.Is(err, io.EOF)
		if err != nil && !atEnd {
			return err
		}
		b.stdout, b.stderr = b.stdout[:0], b.stderr[:0]
		o.at.Offset += int64(decodeEntries(b.entries[:n], complete && atEnd, &b.stdout, &b.stderr))
		o.stdout.write(b.stdout)
		o.stderr.write(b.stderr)
		if o.stdout.budget < 0 || o.stderr.budget < 0 {
			o.mark()
		}
		if atEnd {
			return nil
		}
	}
}

func (o *fileOutput) mark() {
	o.at.Stdout, o.at.Stderr = o.stdout.mark(), o.stderr.mark()
	_ = writeJSON(o.bookmarkPath, o.at) // on a full disk the last one stays true
}

func (o *fileOutput) close() {
	o.file.Close()
	_, _ = o.stdout.files.Close(), o.stderr.files.Close() // nothing is buffered
}

func (s *copiedStream) write(text []byte) {
	old := min(s.skip, int64(len(text)))
	s.skip -= old
	written, _ := s.files.Write(text[old:]) // never fails
	s.budget -= int64(written)
}

// mark returns the stream's place for a bookmark. The next is due at the latest when the file rotates, which may
// delete this one's.
func (s *copiedStream) mark() logPosition {
	end := endOf(s.files)
	s.budget = min(fileBookmarkEvery, max(s.files.MaxSize()-end.FileSize, 0))
	end.FileSize -= s.skip
	return end
}
