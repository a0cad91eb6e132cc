package allocdir

import (
	"bytes"
	"iter"
	"path"
	"time"

	"caravan/drivers/logtimes"
)

// longestLine is how far the end of a line is sought.
const longestLine = 32 << 10

// Piece is output that arrived at one time.
type Piece struct {
	Data    []byte
	Arrived time.Time
	End     int64 // the offset of the next byte in its file
}

// Pieces cuts what the last Read of a log returned by the times at which it arrived.
func (t *Tail) Pieces(read []byte) iter.Seq[Piece] {
	if t.times == nil {
		t.times = t.dir.timesOf(t.current)
	} else {
		t.times.Refresh()
	}
	return func(yield func(Piece) bool) {
		for rest := read; len(rest) > 0; {
			offset := t.offset - int64(len(rest))
			arrived, end := t.times.At(offset)
			end = min(end, t.offset)
			if !yield(Piece{rest[:end-offset], arrived, end}) {
				return
			}
			rest = rest[end-offset:]
		}
	}
}

func (d Dir) timesOf(p part) *logtimes.Index {
	return logtimes.Read(d.path, path.Base(p.name), p.modified)
}

// narrow cuts a log's files down to the lines that began in the span's period.
func (t *Tail) narrow(parts []part) []part {
	if t.span.Since.IsZero() && t.span.Until.IsZero() {
		return parts
	}
	if !t.span.Until.IsZero() {
		t.ends = map[int]int64{}
	}
	for i, p := range parts {
		times := t.dir.timesOf(p)
		parts[i].start = t.dir.lineStart(p, times.Offset(t.span.Since))
		if t.ends != nil {
			parts[i].end = max(parts[i].start, t.dir.lineStart(p, times.Offset(t.span.Until)))
			t.ends[p.number] = parts[i].end
		}
	}
	for len(parts) > 1 && parts[0].size() == 0 {
		parts = parts[1:]
	}
	return parts
}

// lineStart returns the first offset, from the given one on, at which a line begins. Output does not arrive in
// whole lines, so a time may well begin within one.
func (d Dir) lineStart(p part, offset int64) int64 {
	if offset == 0 || offset >= p.end {
		return min(offset, p.end)
	}
	file, err := d.Open(p.name)
	if err != nil {
		return offset // reading the file says what is wrong
	}
	defer file.Close()
	text := make([]byte, min(longestLine, p.end-offset+1))
	n, _ := file.ReadAt(text, offset-1)
	return offset + int64(max(bytes.IndexByte(text[:n], '\n'), 0))
}
