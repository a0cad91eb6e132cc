// Package logs keeps the output of tasks in rotated files, alloc/logs/TASK.stdout.N, and moves it there
// from FIFOs. A file is made when its first byte arrives, so readers treat a missing file as empty.
package logs

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"caravan/drivers/logtimes"
	"caravan/model"
)

// Stream is one of a task's two outputs.
type Stream string

// The streams.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// Dir is where log files are, relative to the alloc's folder.
const Dir = "alloc/logs"

// longestLine is how much of a file may stay unused so that a line is not split across two.
const longestLine = 32 << 10

// reserveAhead is how much disk is set aside at a time for a task that floods its log.
const reserveAhead = 4 << 20

// Writer appends one stream of one task to its rotated files. It is not safe for concurrent use.
type Writer struct {
	allocDir string
	prefix   string
	disabled bool
	maxFiles int
	maxSize  int64
	times    logtimes.Recorder

	resumed  bool     // index has been read from the folder
	index    int      // of the current file
	file     *os.File // nil while closed
	size     int64
	reserved int64 // how far the file has blocks set aside
	dropped  int64 // bytes that could not be stored, and that the log does not mention yet
}

// NewWriter returns a writer that goes on where the last one for this stream stopped. It opens nothing yet.
func NewWriter(allocDir, task string, stream Stream, limits model.Logs) *Writer {
	return &Writer{
		allocDir: allocDir,
		prefix:   prefixOf(task, stream),
		disabled: limits.Disabled,
		maxFiles: max(limits.MaxFiles, 1),
		maxSize:  int64(max(limits.MaxFileSizeMB, 1)) << 20,
	}
}

// prefixOf returns the name of a stream's files, without their number.
func prefixOf(task string, stream Stream) string { return task + "." + string(stream) + "." }

// Write appends p, and starts a new file at the end of a line where it can. It never fails: what cannot be
// stored, as on a full disk, is dropped, so that the task goes on. Once there is room again, a line marks the gap.
func (w *Writer) Write(p []byte) (int, error) {
	w.markGap()
	lost := len(p)
	if w.dropped == 0 {
		lost = w.store(p)
	}
	w.dropped += int64(lost)
	if lost > 0 && !w.disabled {
		w.countDropped(lost)
	}
	return len(p), nil
}

// markGap says in the log how much has been dropped, if there is room for that now.
func (w *Writer) markGap() {
	if w.dropped == 0 {
		return
	}
	lost := w.store(fmt.Appendf(nil, "\n[caravan: %d bytes of output could not be stored]\n", w.dropped))
	if lost == 0 {
		w.dropped = 0
	}
}

// store returns how many bytes of p did not reach the files.
func (w *Writer) store(p []byte) (lost int) {
	for len(p) > 0 && w.open() {
		w.noteTime()
		n, err := w.file.WriteAt(p[:w.fitting(p)], w.size)
		w.size += int64(n)
		p = p[n:]
		if err != nil {
			break
		}
		if len(p) > 0 {
			_ = w.Close() // nothing is buffered
			w.index++
		}
	}
	return len(p)
}

// noteTime says in the file's index that what is written next has arrived now.
func (w *Writer) noteTime() {
	if now := time.Now(); w.times.Due(w.size, now) {
		w.times.Mark(w.allocDir, w.name(w.index), w.size, now)
	}
}

// Close lets go of the current file. A later Write opens it again.
func (w *Writer) Close() error {
	if w.file == nil {
		return nil
	}
	file := w.file
	w.file = nil
	return file.Close()
}

// fitting returns how much of p belongs in the current file.
func (w *Writer) fitting(p []byte) int {
	room := max(w.maxSize-w.size, 0)
	if int64(len(p)) <= room {
		return len(p)
	}
	if lines := bytes.LastIndexByte(p[:room], '\n') + 1; room-int64(lines) <= longestLine {
		return lines
	}
	return int(room)
}

// reserve sets blocks aside for the next n bytes and more, which is cheaper than finding them page by page.
func (w *Writer) reserve(n int64) {
	if end := min(w.size+reserveAhead, w.maxSize); w.size+n > w.reserved && end > w.reserved {
		w.reserved = end
		_ = unix.Fallocate(int(w.file.Fd()), unix.FALLOC_FL_KEEP_SIZE, w.size, end-w.size) // writes work without it
	}
}

// open reports whether the current file is, or could be, opened.
func (w *Writer) open() bool {
	return w.file != nil || !w.disabled && w.openCurrent() == nil
}

func (w *Writer) openCurrent() error {
	dir, err := openDir(w.allocDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	if !w.resumed {
		if err := w.resume(dir); err != nil {
			return err
		}
	}
	// The task can write to this folder, and opening a FIFO that it left there must not block.
	file, err := dir.OpenFile(w.name(w.index), os.O_WRONLY|os.O_CREATE|unix.O_NONBLOCK, 0o644)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		file.Close()
		return fmt.Errorf("%s is not a regular file", file.Name())
	}
	w.file, w.size, w.reserved = file, info.Size(), 0
	if w.size == 0 && w.index >= w.maxFiles {
		w.remove(dir, w.index-w.maxFiles)
	}
	return nil
}

// resume finds the newest file, and removes those that a lowered MaxFiles no longer allows.
func (w *Writer) resume(dir *os.Root) error {
	sizes, err := w.sizesIn(dir)
	if err != nil {
		return err
	}
	for index := range sizes {
		w.index = max(w.index, index)
	}
	for index := range sizes {
		if index <= w.index-w.maxFiles {
			w.remove(dir, index)
		}
	}
	w.resumed = true
	return nil
}

func (w *Writer) remove(dir *os.Root, index int) {
	_ = dir.Remove(w.name(index)) // the task may have removed it, and at worst one file too many stays
	logtimes.Remove(w.allocDir, w.name(index))
}

// MaxSize returns the size that no file grows past.
func (w *Writer) MaxSize() int64 { return w.maxSize }

// Sizes returns the size of each of the stream's files, by its number.
func (w *Writer) Sizes() map[int]int64 {
	dir, err := openDir(w.allocDir)
	if err != nil {
		return nil
	}
	defer dir.Close()
	sizes, _ := w.sizesIn(dir) // what cannot be listed cannot have been written either
	return sizes
}

func (w *Writer) sizesIn(dir *os.Root) (map[int]int64, error) {
	entries, err := fs.ReadDir(dir.FS(), ".")
	sizes := map[int]int64{}
	for _, entry := range entries {
		suffix, ours := strings.CutPrefix(entry.Name(), w.prefix)
		if index, err := strconv.ParseUint(suffix, 10, 30); ours && err == nil {
			if info, err := entry.Info(); err == nil {
				sizes[int(index)] = info.Size()
			}
		}
	}
	return sizes, err
}

func (w *Writer) name(index int) string { return w.prefix + strconv.Itoa(index) }

// openDir opens the log folder so that no link, on the way to it or in it, leads out of the alloc.
func openDir(allocDir string) (*os.Root, error) {
	alloc, err := os.OpenRoot(allocDir)
	if err != nil {
		return nil, err
	}
	defer alloc.Close()
	return alloc.OpenRoot(Dir)
}
