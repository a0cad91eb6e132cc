package allocdir

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"caravan/drivers/logs"
	"caravan/drivers/logtimes"
	"caravan/model"
)

// Span says which part of a file or log to read.
type Span struct {
	// Offset is how many bytes to skip or, with FromEnd, how far before the end to begin.
	Offset  int64
	FromEnd bool
	// Since and Until, where set, narrow a log to the lines that began in that period. Offset counts within those.
	Since, Until time.Time
	// Follow waits for more at the end, until Done is closed and all has been read. Done may be nil.
	Follow bool
	Done   <-chan struct{}
}

// Tail reads a file, or a log across its rotated files. It is for one goroutine.
type Tail struct {
	ctx    context.Context
	dir    Dir
	span   Span
	folder string
	prefix string // of the names of a log's files, which end in a number; empty for a plain file

	file    *os.File // nil until the log has a file
	current part
	offset  int64
	times   *logtimes.Index // of the current file, once it is needed
	ends    map[int]int64   // where reading stops in each file, by its number; nil unless the span has an Until

	watched string
	changed <-chan struct{}
	unwatch func()
}

// Logs returns a task's output. A log that has no file yet is empty. Reading fails once ctx has ended.
func (d Dir) Logs(ctx context.Context, task string, stream logs.Stream, span Span) (*Tail, error) {
	if stream != logs.Stdout && stream != logs.Stderr {
		return nil, model.Invalid.Errorf("a task has no output %q; ask for stdout or stderr", stream)
	}
	t := &Tail{ctx: ctx, dir: d, span: span, folder: logsDir, prefix: task + "." + string(stream) + ".", current: part{number: -1}}
	parts, err := t.parts()
	if err != nil {
		return nil, err
	}
	return t, t.begin(t.narrow(parts))
}

// Tail returns the content of a file in the alloc. If the file is cut short meanwhile, it starts over.
func (d Dir) Tail(ctx context.Context, name string, span Span) (*Tail, error) {
	info, err := d.Stat(name)
	if err != nil {
		return nil, err
	}
	name = path.Clean("./" + name)
	t := &Tail{ctx: ctx, dir: d, span: span, folder: path.Dir(name)}
	return t, t.begin([]part{{name: name, end: info.Size()}})
}

// Position returns the file that was last read from, and the offset in it of the next byte.
func (t *Tail) Position() (name string, offset int64) { return t.current.name, t.offset }

// Read returns bytes of one file at a time.
func (t *Tail) Read(p []byte) (int, error) {
	for last := !t.span.Follow; len(p) > 0; {
		if err := t.ctx.Err(); err != nil {
			return 0, err
		}
		// The watch comes before the read, so that no write falls between the two.
		if !last {
			if err := t.watch(); err != nil {
				return 0, err
			}
		}
		if n, err := t.readOn(p); n > 0 || last || !errors.Is(err, io.EOF) {
			return n, err
		}
		select {
		case <-t.changed:
		case <-t.span.Done:
			last = true
		case <-t.ctx.Done():
		}
	}
	return 0, nil
}

// Close frees the file and the watch.
func (t *Tail) Close() error {
	if t.unwatch != nil {
		t.unwatch()
	}
	if t.file == nil {
		return nil
	}
	return t.file.Close()
}

// part is one file of what is read.
type part struct {
	name       string
	number     int
	start, end int64
	modified   time.Time
}

func (p part) size() int64 { return p.end - p.start }

// parts lists the log's files after the present one, oldest first.
func (t *Tail) parts() ([]part, error) {
	entries, err := t.dir.List(t.folder)
	if err != nil && !isNotFound(err) {
		return nil, err
	}
	var parts []part
	for _, e := range entries {
		suffix, isLog := strings.CutPrefix(e.Name(), t.prefix)
		if number, err := strconv.Atoi(suffix); isLog && err == nil && number > t.current.number && e.Mode().IsRegular() {
			parts = append(parts, part{name: path.Join(t.folder, e.Name()), number: number, end: e.Size(), modified: e.ModTime()})
		}
	}
	slices.SortFunc(parts, func(a, b part) int { return a.number - b.number })
	return parts, nil
}

// begin opens the part in which the span starts.
func (t *Tail) begin(parts []part) error {
	if t.span.Offset < 0 {
		return model.Invalid.Errorf("the offset %d is negative; to count from the end, set the origin", t.span.Offset)
	}
	skip := t.span.Offset
	if t.span.FromEnd {
		skip = -skip
		for _, p := range parts {
			skip += p.size()
		}
	}
	for i, p := range parts {
		if skip < p.size() || i == len(parts)-1 {
			if err := t.open(p, p.start+min(max(skip, 0), p.size())); !isNotFound(err) || t.prefix == "" {
				return err
			}
		}
		skip -= p.size()
	}
	return nil
}

func (t *Tail) open(p part, offset int64) error {
	file, err := t.dir.Open(p.name)
	if err != nil {
		return err
	}
	if t.file != nil {
		t.file.Close()
	}
	t.file, t.current, t.offset, t.times = file, p, offset, nil
	return nil
}

// readOn reads what is there now, moving on to later files as need be.
func (t *Tail) readOn(p []byte) (int, error) {
	for {
		if n, err := t.readFile(p); !errors.Is(err, io.EOF) {
			return n, err
		}
		if t.prefix == "" {
			if info, err := t.file.Stat(); err != nil || info.Size() >= t.offset {
				return 0, io.EOF
			}
			t.offset = 0
			continue
		}
		later, err := t.parts()
		if err != nil {
			return 0, err
		} else if len(later) == 0 {
			return 0, io.EOF
		}
		// This file is complete now that there is a later one, but it may have grown since the read above.
		if n, err := t.readFile(p); !errors.Is(err, io.EOF) {
			return n, err
		}
		if err := t.open(later[0], 0); err != nil && !isNotFound(err) {
			return 0, err
		}
	}
}

func (t *Tail) readFile(p []byte) (int, error) {
	if t.ends != nil {
		p = p[:min(int64(len(p)), max(t.ends[t.current.number]-t.offset, 0))]
	}
	if t.file == nil || len(p) == 0 {
		return 0, io.EOF
	}
	n, err := t.file.ReadAt(p, t.offset)
	t.offset += int64(n)
	if n > 0 {
		return n, nil
	}
	return 0, err
}

// watch watches the folder of the files or, until that has been made, the nearest one above it.
func (t *Tail) watch() error {
	want := filepath.Join(t.dir.path, t.folder)
	for folder := want; folder != t.watched; {
		changed, unwatch, err := t.dir.tree.watcher.watch(folder)
		if errors.Is(err, fs.ErrNotExist) && folder != t.dir.tree.path {
			folder = filepath.Dir(folder)
			continue
		} else if err != nil {
			return err
		}
		if t.unwatch != nil {
			t.unwatch()
		}
		t.watched, t.changed, t.unwatch = folder, changed, unwatch
		folder = want // it may have appeared before the watch did
	}
	return nil
}

func isNotFound(err error) bool {
	fault, ok := errors.AsType[*model.Fault](err)
	return ok && fault.Kind == model.NotFound
}
