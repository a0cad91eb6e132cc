// Package logtimes notes when a task's output arrived, without touching the output itself.
//
// Each log file has an index at the root of its alloc's folder, out of the tasks' sight. An index is a row of marks.
// A mark is two little-endian 64-bit numbers, an offset in the log file and a time in Unix microseconds, and says
// that the bytes from there up to the next mark arrived at that time.
package logtimes

import (
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"time"

	"golang.org/x/sys/unix"
)

// prefix begins the name of each index, and marks it as one of Caravan's own files. The log file's name follows.
const prefix = ".caravan.times-"

const (
	markSize = 16
	// Output that comes within resolution of a mark shares it.
	resolution = time.Millisecond
	// A stream earns a mark each step, and saves up to burst of them. So a flood costs ten small writes a second and
	// its times are at most a step early, while the lines of a quiet task get exact ones.
	step  = 100 * time.Millisecond
	burst = 100
	// An index of mostMarks gets one more each slowStep. Otherwise a task that prints a dot ten times a second would
	// have an index 16 times the size of its log.
	mostMarks = 1 << 18
	slowStep  = time.Minute
)

// The open must neither follow a link nor wait for a FIFO, should a task have left one under an index's name.
const openFlags = unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC

func path(allocDir, logFile string) string { return filepath.Join(allocDir, prefix+logFile) }

// Remove deletes the index of a log file, if there is one.
func Remove(allocDir, logFile string) { _ = os.Remove(path(allocDir, logFile)) }

// Recorder writes the marks of one stream. The zero value is ready.
type Recorder struct {
	last  time.Time // of the latest mark
	spent time.Time // when the marks that have been written will have been earned
	full  bool      // the latest mark's index has mostMarks
}

// Due reports whether output that is about to be written at an offset is to get a mark.
func (r *Recorder) Due(offset int64, now time.Time) bool {
	switch {
	case offset == 0:
		return true
	case r.full:
		return now.Sub(r.last) >= slowStep
	default:
		return now.Sub(r.last) >= resolution && r.spent.Sub(now) <= (burst-1)*step
	}
}

// Mark notes the time of the output that is about to be written at an offset. It comes first, so that a reader who
// has seen the output finds its mark. If it cannot be stored, the output takes the time of the mark before.
func (r *Recorder) Mark(allocDir, logFile string, offset int64, now time.Time) {
	if r.spent.Before(now) {
		r.spent = now
	}
	r.last, r.spent = now, r.spent.Add(step)

	flags := openFlags | unix.O_WRONLY | unix.O_CREAT
	if offset == 0 { // the task may have emptied its log
		flags |= unix.O_TRUNC
	}
	fd, err := unix.Open(path(allocDir, logFile), flags, 0o600)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	var info unix.Stat_t
	if unix.Fstat(fd, &info) != nil {
		return
	}
	var mark [markSize]byte
	binary.LittleEndian.PutUint64(mark[:8], uint64(offset))
	binary.LittleEndian.PutUint64(mark[8:], uint64(now.UnixMicro()))
	count := info.Size / markSize // a mark that a crash cut short is written over
	r.full = count >= mostMarks
	_, _ = unix.Pwrite(fd, mark[:], count*markSize)
}

type mark struct{ offset, micros int64 }

// Index reads the times of one log file.
type Index struct {
	path     string
	modified time.Time
	marks    []mark
	read     int64 // how many bytes of the index are in marks
}

// Read returns the index of a log file. If that has none, as when an earlier release wrote it, all of it counts as
// written when it was last modified.
func Read(allocDir, logFile string, modified time.Time) *Index {
	x := &Index{path: path(allocDir, logFile), modified: modified}
	x.Refresh()
	return x
}

// Refresh reads the marks that have been added.
func (x *Index) Refresh() {
	file, err := os.OpenFile(x.path, os.O_RDONLY|openFlags, 0)
	if err != nil {
		return
	}
	defer file.Close()
	for buffer := make([]byte, 256*markSize); x.read < 4*mostMarks*markSize; {
		n, _ := file.ReadAt(buffer, x.read) // what cannot be read has the time of the mark before
		if n < markSize {
			return
		}
		for entry := range slices.Chunk(buffer[:n-n%markSize], markSize) {
			x.add(mark{int64(binary.LittleEndian.Uint64(entry)), int64(binary.LittleEndian.Uint64(entry[8:]))})
			x.read += markSize
		}
	}
}

// add keeps the offsets in order. A power cut may take the end of a log file and spare its marks; the output that
// is then written there has marks of its own, which take their place. It may also leave a mark that is all zeros.
func (x *Index) add(m mark) {
	if m.micros > 0 && m.offset >= 0 {
		x.marks = append(x.marks[:x.after(m.offset-1)], m)
	}
}

// after returns the position of the first mark past an offset.
func (x *Index) after(offset int64) int {
	return sort.Search(len(x.marks), func(i int) bool { return x.marks[i].offset > offset })
}

// At returns when the byte at an offset arrived, and the offset at which the next time begins.
func (x *Index) At(offset int64) (arrived time.Time, end int64) {
	if len(x.marks) == 0 {
		return x.modified, math.MaxInt64
	}
	next := max(x.after(offset), 1)
	end = math.MaxInt64
	if next < len(x.marks) {
		end = x.marks[next].offset
	}
	return time.UnixMicro(x.marks[next-1].micros), end
}

// Offset returns where the output from a moment on begins, which is past the file's end if there is none.
func (x *Index) Offset(moment time.Time) int64 {
	offset := int64(0)
	for offset < math.MaxInt64 {
		arrived, end := x.At(offset)
		if !arrived.Before(moment) {
			break
		}
		offset = end
	}
	return offset
}
